"""Seeded quantised and grouped products on a GPU, of small integers whose sums are exact. Usage: products.py RESULTS"""

import sys

import torch

torch.set_default_device("cuda")
torch.manual_seed(0)
BF16, E4M3, E5M2 = torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2


def small(*shape, dtype=BF16):
    return torch.randint(-2, 3, shape).to(dtype)


def scales(*shape):
    return 2.0 ** torch.randint(-1, 2, shape)


def scaled(m, n, k):
    a, b = small(m, k, dtype=E4M3), small(n, k, dtype=E4M3).T
    yield torch._scaled_mm(a, b, scales(), scales(), out_dtype=torch.float32)
    yield torch._scaled_mm(small(m, k, dtype=E5M2), b, scales(), scales(), out_dtype=torch.float16, use_fast_accum=True)
    yield torch._scaled_mm(a, b, scales(m, 1), scales(1, n), small(n), out_dtype=BF16)
    yield torch._scaled_mm(a, b, scales(m, 1), scales(1, n), out_dtype=BF16, out=small(m, n))
    if m % 4 == 0:
        yield torch._scaled_mm(a, b, scales(k // 128, m).T, scales(n // 128, k // 128).T, out_dtype=BF16)


def integers(m, n, k):
    a, b = (torch.randint(-128, 128, (rows, k), dtype=torch.int8) for rows in (max(m, 17), n))
    yield torch._int_mm(a, b.T)
    given = torch.zeros(len(a), n, dtype=torch.int32)
    torch._int_mm(a, b.T, out=given)
    yield given
    yield torch._weight_int8pack_mm(small(m, k), b, scales(n).to(BF16))
    for group, inner_tiles in ((32, 2), (64, 4), (256, 8)):
        packed = torch._convert_weight_to_int4pack(torch.randint(0, 256, (n, k // 2), dtype=torch.uint8), inner_tiles)
        yield torch._weight_int4pack_mm(small(m, k), packed, group, small(k // group, n, 2))


def experts():
    """One plan must be right for any groups."""
    for counts in ([70, 0, 1, 200, 29], [0, 0, 0, 0, 300], [60] * 5):
        ends, a = torch.tensor(counts).cumsum(0).int(), small(300, 136).requires_grad_()
        weights = small(5, 72, 136).requires_grad_()
        result = torch._grouped_mm(a, weights.mT, ends)
        yield from (result.detach(), *torch.autograd.grad(result, [a, weights], small(300, 72)))


def everything():
    return [
        *(
            result
            for sizes in ((3, 256, 512), (132, 384, 1024))
            for kind in (scaled, integers)
            for result in kind(*sizes)
        ),
        *experts(),
    ]


def error_of(call):
    try:
        call()
    except RuntimeError as error:
        return str(error).splitlines()[0]


# The first call of each kind is special.
results = everything() + everything()
wrong = [lambda: torch._int_mm(small(32, 8), small(8, 8)), lambda: torch._grouped_mm(small(8, 8), small(2, 8, 8))]
torch.save({"results": [(it.cpu(), it.stride()) for it in results], "errors": list(map(error_of, wrong))}, sys.argv[1])
