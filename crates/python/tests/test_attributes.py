"""Modules that keep tensors in attributes, and results that the program differentiates beside the last one."""

import gc
import weakref

import pytest
from regions import learner
from user import DEVICES, assert_same, torch


class Keeping(torch.nn.Linear):
    def __init__(self, device="cpu"):
        torch.manual_seed(0)
        super().__init__(8, 8, device=device)
        self.register_buffer("rows", torch.zeros((), device=device))
        self.calls, self.sums = torch.zeros((), device=device), {"all": torch.zeros(8, device=device)}
        self.constant, self.penalties = torch.zeros(1 << 21), []

    def forward(self, x):
        hidden = super().forward(x).tanh()
        self.calls += 1
        self.rows += len(x)
        self.sums["all"] += hidden.detach().sum(0)
        self.sums["last"] = hidden.detach().sum(0)
        self.penalty = hidden.square().mean()
        return hidden.sin() / self.calls


@pytest.mark.parametrize("device", DEVICES)
def test_a_module_that_counts_and_keeps_a_loss_trains_compiled(tmp_path, device):
    from kernsmith_torch.calls import Call
    from kernsmith_torch.optimize.replay import Replay
    from kernsmith_torch.region import Region, Scope

    def step(model, call):
        calls, output = model.calls, call(x)
        (output.sum() + model.penalty).backward()
        assert model.calls is calls
        return output, model.weight.grad, model.calls, model.rows, model.sums, model.penalty

    torch._dynamo.reset()
    ours, theirs, x = Keeping(device), Keeping(device), torch.ones(4, 8, device=device)
    step(ours, ours), step(theirs, theirs)
    region = Region(Scope.of(Call(ours, (x,), {})), learner(tmp_path))
    replay = Replay(ours, (x,), {}, {"output 0": 1.0, "the attribute penalty": 1.0})
    with replay.undone() as attributes:
        replay.backward(region(Call(ours, (x,), {})), attributes, [])
    region.graphs.compile(channels_last=False)
    region.graphs.uses_cuda_graphs = device == "cuda"
    for _ in range(6):
        assert_same(step(ours, lambda x: region(Call(ours, (x,), {}))), step(theirs, theirs))
    assert type(ours.penalty.grad_fn).__name__ == "CompiledRegionBackward" and not region.graphs.is_off
    assert device == "cpu" or all(graph.replayer._replays for graph in region.graphs.loaded.values())


@pytest.mark.parametrize("is_inference", [False, True])
def test_a_replay_takes_back_what_it_writes_to_attributes_and_compares_it(is_inference):
    from kernsmith_torch.optimize.replay import Replay

    with torch.inference_mode(is_inference):
        model = Keeping()
        replay = Replay(model, (torch.ones(4, 8),), {}, {})
    first, second = replay.outcome(None).tensors, replay.outcome(None).tensors
    assert_same(first, second)
    names = {name.removeprefix("the attribute ") for name in first if "attribute" in name}
    assert names == {"calls", "sums['all']", "sums['last']", "penalty", *["constant"] * is_inference}
    assert first["the attribute calls"] == 1 and first["the attribute sums['all']"].any()
    assert model.calls == 0 and list(model.sums) == ["all"] and not model.sums["all"].any()


@pytest.mark.parametrize("is_buffer", [False, True])
def test_a_replay_stops_at_a_tensor_that_the_program_has_computed_and_compares_its_gradient(is_buffer):
    from kernsmith_torch.optimize.replay import Replay
    from kernsmith_torch.optimize.verify import measure_tolerances

    class Conditioned(torch.nn.Linear):
        def forward(self, x):
            return super().forward(x) * self.scale[0]

    model = Conditioned(8, 8)
    scale = model.weight.exp()
    if is_buffer:
        model.register_buffer("scale", scale)
    else:
        model.scale = (scale, None)
    allowed = measure_tolerances(Replay(model, (torch.ones(8, 8),), {}, {"output 0": 1.0}))
    name = "the buffer scale" if is_buffer else "the attribute scale[-2]"
    assert 0 < allowed[f"the gradient of {name}"] < 1e-5
    assert (model.scale if is_buffer else model.scale[0]) is scale
    scale.sum().backward()


def test_a_kept_loss_has_one_name_while_its_list_grows():
    from kernsmith_torch.optimize.attributes import Attributes

    model = Keeping()
    for _ in range(3):
        before = Attributes(model)
        model.penalties.append(model.weight.sum())
        assert before.assigned()["the attribute penalties[-1]"] is model.penalties[-1]


@pytest.mark.parametrize(
    ("roots", "is_differentiated"),
    [
        (lambda mean, last: [last.sum()], False),
        (lambda mean, last: [last.sum() + mean.detach().sum()], False),
        (lambda mean, last: [last.sum() + 1e-6 * mean.square().sum()], True),
        (lambda mean, last: [last.sum() + 0 * mean.square().sum()], True),
        (lambda mean, last: [last.sum(), mean], True),
    ],
    ids=["unused", "detached", "a tiny weight", "no weight yet", "a root"],
)
def test_the_survey_tells_which_results_the_program_differentiates(roots, is_differentiated):
    from kernsmith_torch.optimize import gradient_sizes

    mean = torch.ones((), requires_grad=True).exp()
    last, sizes = mean.sin() * mean, {}
    gradient_sizes.watch({"mean": mean, "last": last}, sizes)
    torch.autograd.backward(roots(mean, last))
    assert set(sizes) == {"last", *["mean"] * is_differentiated} and sizes["last"] == 1


def test_the_survey_keeps_no_graph_alive():
    from kernsmith_torch.optimize import gradient_sizes

    gc.disable()
    try:
        mean = torch.ones(4, requires_grad=True).exp()
        gradient_sizes.watch({"mean": mean, "last": mean.sin()}, {})
        memory = weakref.ref(mean.untyped_storage())
        del mean
        assert memory() is None
    finally:
        gc.enable()
