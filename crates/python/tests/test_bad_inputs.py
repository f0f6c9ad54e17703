"""Compiled code fails where PyTorch's kernels do, with their error, and the program can go on."""

import runpy
import warnings

import pytest
from regions import learn
from user import PROGRAMS, assert_same, torch

F = torch.nn.functional
# Enough for Inductor to use several threads.
ROWS, CLASSES, PADDING = 4096, 10, 10

USES = {
    "embedding": lambda x, i: F.embedding(i, x[:CLASSES]),
    "cross_entropy": lambda x, i: F.cross_entropy(x, i, reduction="none"),
    "nll_loss": lambda x, i: F.nll_loss(x, target=i, ignore_index=PADDING),
    "gather": lambda x, i: x.gather(-1, i[:, None]),
    "index_select": lambda x, i: torch.index_select(x[:4], dim=1, index=i),
    "index_add": lambda x, i: x[:CLASSES].index_add(0, i, x),
    "index_fill": lambda x, i: x[:CLASSES].index_fill(0, i, 1.0),
    "scatter_": lambda x, i: x.clone().scatter_(1, i[:, None], 1.0),
    "take": lambda x, i: x[0].take(i),
    "take_along_dim": lambda x, i: x.take_along_dim(i[:, None], 1),
    "subscript": lambda x, i: x[None, :4][..., i],
    "two subscripts": lambda x, i: x[torch.arange(ROWS), i],
    "one_hot": lambda x, i: F.one_hot(i, CLASSES),
    "binary_cross_entropy": lambda x, i: F.binary_cross_entropy(i / 9, x[:, 0].detach().sigmoid(), reduction="none"),
    "division": lambda x, i: torch.arange(ROWS) // (i + 1),
    "remainder": lambda x, i: 100 % (i + 1),
}


def forward(x, state, indices):
    state["calls"].add_(1)
    state["average"].lerp_(x.detach(), 0.1)
    state["queue"][1:] = state["queue"][:-1].clone()
    state["cache"][:2] = state["calls"]
    state["ring"][0] = state["calls"]
    state["ring"].copy_(state["ring"].roll(1, 0))
    state["peaks"][:, 0] = state["peaks"].max(1).values + 1
    state["ages"][0] = 0
    state["ages"][1:].add_(1)
    x = F.dropout(x, 0.1)
    return sum(use(x, indices[name]).float().mean() for name, use in USES.items())


def arguments(name=None, value=None):
    indices = {name: torch.arange(ROWS) % CLASSES for name in USES}
    if name:
        indices[name][-1] = value
    x = torch.linspace(-1, 1, ROWS * CLASSES).view(ROWS, CLASSES)
    state = {"calls": torch.zeros(()), "average": -x}
    state |= {name: x.clone() for name in ("queue", "cache", "ring", "peaks", "ages")}
    return x.clone().requires_grad_(), state, indices


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    region, call = learn(forward, *arguments(), folder=tmp_path_factory.mktemp("code"))
    region(call(*arguments())).backward()
    region.graphs.compile(channels_last=False)
    region.graphs.is_strict = False
    yield lambda *args: region(call(*args))
    torch.set_num_threads(threads)


def outcome(function, x, state, indices):
    torch.manual_seed(0)
    try:
        result = torch.autograd.grad(loss := function(x, state, indices), x), loss
    except (IndexError, RuntimeError) as error:
        result = type(error), str(error)
    return result, state, torch.rand(1)


@pytest.mark.parametrize("value", [-100, -1, CLASSES])
@pytest.mark.parametrize("name", USES)
def test_a_value_out_of_range_does_what_it_does_in_pytorch(compiled, name, value):
    assert_same(outcome(compiled, *arguments(name, value)), outcome(forward, *arguments(name, value)))
    assert type(compiled(*arguments()).grad_fn).__name__ == "CompiledRegionBackward"


def test_only_a_cache_is_spared_the_copy_that_a_rewind_needs():
    from kernsmith_torch.rewind import to_copy

    (observed,) = learn(forward, *arguments())[0].graphs.observed.values()
    inputs = observed.graph.module.graph.find_nodes(op="placeholder")
    (spared,) = set(observed.traits.mutated).difference(to_copy(observed.graph))
    assert "cache" in inputs[spared].name


def test_an_assertion_on_a_tensor_raises_its_own_error():
    region, call = learn(runpy.run_path(PROGRAMS / "asserting.py")["forward"], torch.ones(4))
    with pytest.raises(AssertionError, match="not finite"):
        region(call(torch.full((4,), torch.nan)))


def test_a_filter_of_warnings_that_the_first_call_adds_stays():
    def filtering(x):
        warnings.filterwarnings("ignore", "a nuisance")
        return x.sin()

    learn(filtering, torch.ones(4))
    with warnings.catch_warnings(record=True) as seen:
        warnings.warn("a nuisance", stacklevel=1)
    assert not seen
