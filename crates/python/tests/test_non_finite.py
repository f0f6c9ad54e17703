"""A guard against infinities and NaNs works in compiled code, though no call that was verified had one."""

import math

import pytest
from regions import learn
from user import DEVICES, assert_same, torch

GUARDS = {
    "isinf": lambda x: x.isinf(),
    "any": lambda x: x.isinf().any(),
    "isfinite": lambda x: x.isfinite(),
    "isposinf": lambda x: x.isposinf(),
    "isneginf": lambda x: x.isneginf(),
    "widened": lambda x: x.float().isfinite(),
    "widened view": lambda x: x.float().flatten().isinf(),
    "scaled": lambda x: (x / 8).isinf(),
    "summed": lambda x: x.float().abs().sum().isfinite(),
    "in bf16": lambda x: x.bfloat16().isinf(),
    "times zero": lambda x: (x * 0).isnan(),
    "less": lambda x: x.abs() < math.inf,
    "largest": lambda x: x.max() == math.inf,
    "nan_to_num": lambda x: x.nan_to_num(),
    "in place": lambda x: x.nan_to_num_(posinf=1, neginf=-1),
}


def forward(a, b):
    return {name: guard(a + b) for name, guard in GUARDS.items()}


@pytest.mark.parametrize("device", DEVICES)
def test_a_test_for_infinities_sees_what_f16_cannot_hold(tmp_path, device):
    a, b = torch.tensor([[65504] * 3 + [1, 0, math.inf], [15, 16, 9000, 1, 0, 1]], dtype=torch.half, device=device)
    a, b = torch.cat([a, -a]), torch.cat([b, -b])
    region, call = learn(forward, torch.ones_like(a), torch.ones_like(b), folder=tmp_path)
    region.graphs.compile(channels_last=False)
    for operands in ((a, b), (a.nan_to_num(0, 0, 0), b)):
        ours, theirs = region(call(*operands)), forward(*operands)
        assert [name for name in GUARDS if not ours[name].equal(theirs[name])] == []
    assert all(graph.has_run for graph in region.graphs.loaded.values())


@pytest.mark.parametrize("device", DEVICES)
def test_a_test_for_nans_sees_a_row_of_attention_that_is_all_masked(tmp_path, device):
    def attend(q, k, v, bias):
        attended = (q @ k.transpose(-2, -1) / 8 + bias).softmax(-1) @ v
        return torch.where(attended.isnan(), v, attended)

    q, k, v, bias = (torch.randn(1, 2, 64, 64, device=device) for _ in range(4))
    region, call = learn(attend, q, k, v, bias, folder=tmp_path)
    region.graphs.compile(channels_last=False)
    bias[:, :, 3] = -math.inf
    assert_same(region(call(q, k, v, bias)), attend(q, k, v, bias))


@pytest.mark.parametrize(("dtype", "is_fused"), [(torch.half, False), (torch.bfloat16, True)])
def test_no_formula_is_fused_in_f32_if_the_graph_tests_f16(dtype, is_fused):
    from kernsmith_torch.optimize.learning import Fusions

    region, _ = learn(lambda x: (x @ x + x).abs() < math.inf, torch.ones(8, 8, dtype=dtype))
    (observed,) = region.graphs.observed.values()
    observed.traits.can_capture, unfused = True, len(region.graphs._last_pass(observed).rewrites)
    region.graphs.fusions = Fusions(thin_products=True, epilogues=True)
    assert len(region.graphs._last_pass(observed).rewrites) == unfused + 2 * is_fused
