"""The gradients of outputs that a compiled region computes its other outputs from."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
from regions import learn
from user import DEVICES, assert_same, torch

grad = torch.autograd.grad
HABITS = {}


def habit(function):
    HABITS[function.__name__] = function


def forward(x):
    hidden = (x * 2).sin()
    logits = hidden.cumsum(1) * x
    table = logits.cos() + 1
    row = table[0]
    loss = logits.square().mean() + row.exp().sum()
    aside = x.tanh()
    outputs = {"loss": loss, "hidden": hidden.float(), "logits": logits, "table": table, "row": row, "aside": aside}
    return {**outputs, "choice": aside.argmax()}


def usual(output):
    """As in distillation, `hidden` gets a gradient from both sides."""
    return output["loss"] + output["hidden"].square().sum()


@habit
def asks_for_one(output, x):
    return grad(output["loss"], output["logits"])


@habit
def asks_for_one_that_it_also_uses(output, x):
    return grad(usual(output), output["hidden"])


@habit
def asks_for_several_and_an_input(output, x):
    seen = []
    output["logits"].register_hook(seen.append)
    return grad(usual(output), [output["hidden"], x, output["logits"], output["loss"]]), seen


@habit
def asks_by_an_edge(output, x):
    return grad(output["logits"][0, 2], torch.autograd.graph.get_gradient_edge(output["hidden"]))


@habit
def asks_for_a_view(output, x):
    return grad(output["loss"] + output["row"].square().sum(), [output["row"], output["table"]])


@habit
def asks_for_an_unused_one(output, x):
    with pytest.raises(RuntimeError, match="allow_unused"):
        grad(output["loss"], output["aside"], retain_graph=True)
    return grad(output["loss"], [output["aside"], output["hidden"]], allow_unused=True)


@habit
def penalizes_a_gradient(output, x):
    (gradient,) = grad(usual(output), output["hidden"], create_graph=True)
    (output["loss"] + gradient.square().sum()).backward()


@habit
def asks_for_a_second_derivative(output, x):
    output["logits"].retain_grad()
    (gradient,) = grad(usual(output), output["hidden"], create_graph=True)
    return grad(gradient.square().sum() + output["loss"], output["hidden"]), output["logits"].grad


@habit
def asks_for_a_later_one_than_it_watches(output, x):
    seen = []
    output["hidden"].register_hook(seen.append)
    output["hidden"].retain_grad()
    gradient = grad(output["loss"] + output["aside"].sum(), output["logits"], retain_graph=True)
    output["loss"].backward(inputs=[output["logits"]])
    return gradient, seen, output["hidden"].grad


@habit
def asks_after_the_graph_is_freed(output, x):
    usual(output).backward()
    with pytest.raises(RuntimeError, match="a second time"):
        grad(output["loss"], output["logits"])
    return grad(output["logits"].sum() + output["aside"].sum(), output["logits"])


@habit
def retains_an_overflow(output, x):
    output["hidden"].retain_grad()
    (output["loss"] + output["hidden"].sum() * torch.inf).backward(inputs=[output["hidden"]])
    return output["hidden"].grad


@habit
def asks_in_two_threads(output, x):
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(lambda n: grad(output["loss"] * n, output["logits"], retain_graph=True), range(100)))


@habit
def makes_one_a_leaf(output, x):
    hidden = output["hidden"].detach_().requires_grad_()
    return grad(usual(output), hidden)


@habit
def asks_and_then_trains(output, x):
    gradient = grad(output["loss"], output["hidden"], retain_graph=True)
    usual(output).backward()
    return gradient


@habit
def asks_in_a_function_that_it_compiles(output, x):
    @torch.compile(backend="aot_eager")
    def step():
        loss = usual(output)
        gradient = grad(loss, output["hidden"], retain_graph=True)
        return gradient, loss.backward()

    return step()


@habit
def accumulates_into_one(output, x):
    usual(output).backward(inputs=[output["hidden"]])
    return output["hidden"].grad


@habit
def retains_over_two_passes(output, x):
    for name in ("hidden", "logits", "row"):
        output[name].retain_grad()
    usual(output).backward(retain_graph=True)
    (usual(output) + output["row"].sum()).backward()
    return [output[name].grad for name in ("hidden", "logits", "row")]


@habit
def hooks_outputs_and_drops_them(output, x):
    seen = {}
    loss = usual(output)
    for name in ("hidden", "logits", "aside", "row"):
        output.pop(name).register_hook(lambda gradient, name=name: seen.setdefault(name, []).append(gradient.clone()))
    loss.backward()
    return sorted(seen.items())


@habit
def clips_by_a_hook(output, x):
    output["hidden"].register_hook(lambda gradient: gradient.clamp(-0.5, 0.5))
    output["logits"].register_hook(lambda gradient: 1 / 0).remove()
    usual(output).backward()


@habit
def edits_one_in_place(output, x):
    seen, hidden = [], output["hidden"]
    hidden.register_hook(seen.append)
    hidden *= 3
    hidden.register_hook(seen.append)
    hidden.retain_grad()
    usual(output).backward()
    return seen, hidden.grad


def start(device):
    return torch.linspace(-1, 1, 12, device=device).view(3, 4).clone().requires_grad_()


@pytest.fixture(scope="module", params=DEVICES)
def learned(request, tmp_path_factory):
    region, call = learn(forward, start(request.param), folder=tmp_path_factory.mktemp("code"))
    usual(region(call(start(request.param)))).backward()
    region.graphs.compile(channels_last=False)
    return region, call, request.param


@pytest.fixture
def compiled(learned):
    """The output of a compiled call, its input, and the graphs."""
    region, call, device = learned
    region.graphs.is_off, x = False, start(device)
    output = region(call(x))
    assert type(output["loss"].grad_fn).__name__ == "CompiledRegionBackward"
    return output, x, region.graphs


@pytest.mark.parametrize("name", HABITS)
def test_a_program_gets_eagers_gradients_when_it(compiled, name):
    output, x, _ = compiled
    plain = start(x.device)
    assert_same((HABITS[name](output, x), x.grad), (HABITS[name](forward(plain), plain), plain.grad))


def test_the_compiled_backward_pass_stays_for_gradients_that_come_from_outside_alone(compiled):
    output, _, graphs = compiled
    seen = []
    for name in ("loss", "aside"):
        output[name].register_hook(seen.append)
    assert grad(output["logits"].sum(), output["logits"])[0].eq(1).all()
    usual(output).backward()
    assert seen == [1] and not graphs.is_off


def test_a_call_is_freed_without_the_garbage_collector(compiled):
    output, *_ = compiled
    node = weakref.ref(output["loss"].grad_fn)
    gc.disable()
    output.clear()
    is_freed = node() is None
    gc.enable()
    assert is_freed
