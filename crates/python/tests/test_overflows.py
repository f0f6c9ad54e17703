"""A guard against the overflow of f16 works in compiled code, though no call that was verified overflowed."""

import math

import pytest
from regions import learn
from user import DEVICES, torch

GUARDS = {
    "isinf": lambda x: x.isinf(),
    "any": lambda x: x.isinf().any(),
    "isfinite": lambda x: x.isfinite(),
    "isposinf": lambda x: x.isposinf(),
    "isneginf": lambda x: x.isneginf(),
    "widened": lambda x: x.float().isfinite(),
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
