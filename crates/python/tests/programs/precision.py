"""Seeded f32 products on a GPU, of values that are hard to cut into pieces. Usage: precision.py RESULTS"""

import sys

import torch

torch.set_default_device("cuda")
torch.manual_seed(0)


def with_specials(x):
    for value in (torch.inf, -torch.inf, torch.nan, 0.0):
        x.view(-1)[torch.randint(x.numel(), (8,))] = value
    return x


def operands(m, n, k):
    a, b = torch.randn(m, k), torch.randn(k, n)
    yield "normal", a, b
    yield "positive", a.abs(), b.abs()
    yield "any exponent", a * 2.0 ** torch.randint(-50, 50, a.shape), b * 2.0 ** torch.randint(-50, 50, b.shape)
    yield "subnormal", a * 1e-39, b * 1e25
    yield "subnormal results", a * 1e-20, b * 1e-21
    yield "huge", a * 1e-10, b.clamp(-3, 3) * 1e38
    yield "huge results", a * 1e15, b * 1e20
    yield "special", with_specials(a.clone()), with_specials(b.clone())
    yield "all NaN", a * torch.nan, b
    yield "identity", a * 2.0 ** torch.randint(-140, 80, a.shape), torch.eye(k, n)


results = {}
for m, n, k in [(2048, 1536, 1024), (131, 77, 3001)]:
    for name, a, b in operands(m, n, k):
        exact = a.double() @ b.double()
        for layout, product in enumerate([a @ b, a.T.contiguous().T @ b.T.contiguous().T]):
            is_finite = exact.isfinite()
            torch.testing.assert_close(product[~is_finite].double(), exact[~is_finite], equal_nan=True)
            error = (product - exact)[is_finite].norm() / exact[is_finite].norm().clamp(min=1e-300)
            results[f"{name}, {m}x{n}x{k}, layout {layout}"] = error.item()
torch.save(results, sys.argv[1])
