"""The code that is compiled for a CPU."""

import pytest
from regions import learner
from user import torch


class Layers(torch.nn.Linear):
    def forward(self, x):
        return super().forward(x).sigmoid().mean(1), super().forward(x).exp()


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    """A replay with 4,096 rows, and its outcome when it is compiled."""
    from kernsmith_torch.calls import Call
    from kernsmith_torch.optimize.replay import Replay
    from kernsmith_torch.region import Region, Scope

    torch._dynamo.reset()
    torch.manual_seed(0)
    replay = Replay(Layers(8, 256), (torch.randn(2, 2048, 8),), {}, {"output 0": 1.0, "output 1": 1.0})
    call = Call(replay.module, replay.args, {})
    region = Region(Scope.of(call), learner(tmp_path_factory.mktemp("code")))

    def outcome():
        with replay.undone() as attributes:
            output = region(call)
            return replay.collect(output, replay.backward(output, attributes, []), attributes, call.args)

    outcome()
    region.graphs.compile(channels_last=False)
    return replay, outcome(), region.graphs


def test_sums_down_long_columns_pass_verification(compiled):
    from kernsmith_torch.optimize import verify

    replay, outcome, graphs = compiled
    assert all(graph.has_run for graph in graphs.loaded.values())
    expected, allowed = replay.outcome(None), verify.measure_tolerances(replay)
    for name in ("output 0", "the gradient of bias"):
        assert verify.distance(outcome.tensors[name], expected.tensors[name]) <= allowed[name], name


@pytest.mark.skipif(torch.backends.cpu.get_cpu_capability() == "DEFAULT", reason="PyTorch uses no vectors on this CPU")
def test_it_uses_vectors(compiled):
    kernels = [path.read_text() for path in compiled[2].folder.rglob("*.main.cpp")]
    assert kernels and all("at::vec::" in kernel for kernel in kernels)
