"""The parts of `optimize` that judge a change: the run in a wider type, the distance, and the race."""

import itertools
import sys
from pathlib import Path

import pytest
from user import DEVICES, torch

sys.path.insert(0, str(Path(__file__).parents[2] / "torch"))


@pytest.mark.parametrize("device", DEVICES)
def test_fp8_products_have_a_wider_form_with_every_kind_of_scale(device):
    from kernsmith_torch.optimize.precision import _Precision

    with torch.device(device):
        a, b, bias = (torch.randint(-2, 3, shape).float() for shape in ((4, 512), (256, 512), (256,)))
        by_tensor, by_row = (torch.rand(()), torch.rand(())), (torch.rand(4, 1), torch.rand(1, 256))
        by_block = torch.rand(4, 4).T, torch.rand(2, 4).T
    spread = by_block[0].repeat_interleave(128, 1), torch.kron(by_block[1].contiguous(), a.new_ones(128, 128))
    factors = a.to(torch.float8_e4m3fn), b.to(torch.float8_e4m3fn).T
    for scales, (of_a, of_b) in ((by_tensor, by_tensor), (by_row, by_row), (by_block, spread)):
        with _Precision(torch.float64):
            result = torch._scaled_mm(*factors, *scales, bias=bias.bfloat16(), out_dtype=torch.bfloat16)
        torch.testing.assert_close(result, (a.double() * of_a) @ (b.T.double() * of_b) + bias)


def test_tensors_of_every_floating_type_have_a_distance():
    from kernsmith_torch.optimize.verify import distance

    for dtype in (torch.float8_e4m3fn, torch.float8_e5m2, torch.bfloat16, torch.complex64):
        assert distance(torch.tensor([3.0, 5.0]).to(dtype), torch.tensor([3.0, 0.0]).to(dtype)) == pytest.approx(5 / 3)


@pytest.mark.parametrize(
    ("seconds", "is_won"),
    [([0.7, 0.7, 3.0, 0.7, 3.0, *[0.7] * 10], True), ([0.7, 0.7, 1.3, 1.3, 0.7], False), ([0.99], False)],
    ids=["disturbed at first", "often slower", "level"],
)
def test_a_race_needs_a_lead_that_chance_does_not_explain(seconds, is_won):
    from kernsmith_torch.optimize.race import race

    times = itertools.chain([1.0], itertools.cycle(seconds))
    assert race(lambda: 1.0, lambda: next(times)).is_won == is_won
