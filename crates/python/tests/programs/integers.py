"""Seeded int8 products on the CPU. Usage: integers.py RESULTS"""

import sys

import torch

torch.manual_seed(0)
results, errors = [], []
for m, n, k in 2 * [(1, 50, 64), (33, 7, 1001), (130, 96, 4200)]:
    a, b = (torch.randint(-128, 128, (rows, k), dtype=torch.int8) for rows in (m, n))
    a[0], b[0] = 127, -128
    zeros = torch.zeros(m, n, dtype=torch.int32)
    given = torch._int_mm(a, b.T, out=torch._lazy_clone(zeros))
    assert not zeros.any()
    # The last has a layout that is left to PyTorch.
    results += [given, torch._int_mm(a, b.T), torch._int_mm(a, b.T.contiguous())]
    assert all(torch.equal(result, (a.long() @ b.long().T).int()) for result in results[-3:-1])
try:
    torch._int_mm(a, b)
except RuntimeError as error:
    errors.append(str(error).splitlines()[0])
torch.save({"results": [(result, result.stride()) for result in results], "errors": errors}, sys.argv[1])
