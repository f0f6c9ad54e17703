"""Gradient checkpointing inside a region."""

import pytest
from regions import learn
from user import DEVICES, PROGRAMS, PYTHON, User, assert_same, torch

checkpoint = pytest.importorskip("torch.utils.checkpoint").checkpoint


def kept_bytes(call):
    """What autograd holds for the backward pass, the result, and the next random number."""
    sizes = []
    torch.manual_seed(0)
    with torch.autograd.graph.saved_tensors_hooks(lambda it: sizes.append(it.nbytes) or it, lambda it: it):
        result = call()
    return sum(sizes), result, torch.rand(1)


@pytest.mark.parametrize("is_nested", [False, True])
def test_a_graph_that_runs_eagerly_keeps_no_more_activations_than_the_program(tmp_path, is_nested):
    def block(x):
        for _ in range(8):
            x = torch.nn.functional.dropout(x.sin(), 0.1)
        return x

    def forward(x):
        inner = (lambda x: checkpoint(block, x, use_reentrant=False).cos()) if is_nested else block
        return checkpoint(inner, x, use_reentrant=False).sum()

    x = torch.randn(1000, requires_grad=True)
    region, _ = learn(forward, x, folder=tmp_path)
    (observed,) = region.graphs.observed.values()
    plain, result, drawn = kept_bytes(lambda: forward(x))
    expected = result, drawn, torch.autograd.grad(result, x)
    for function in (observed, observed.graph.as_captured, observed.graph.eager):
        kept, (result,), drawn = kept_bytes(lambda function=function: function(x))
        assert kept <= plain
        assert_same((result, drawn, torch.autograd.grad(result, x)), expected)


MODES = {
    "autocast": lambda: torch.autocast("cpu", torch.bfloat16),
    "attention": lambda: torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH),
}


@pytest.mark.parametrize("mode", MODES)
def test_a_checkpoint_that_runs_eagerly_leaves_its_modes_and_writes_its_buffers_as_the_program_does(tmp_path, mode):
    def train(is_captured):
        torch.manual_seed(0)
        linear, norm, tail, enter = torch.nn.Linear(4, 4), torch.nn.BatchNorm1d(4), torch.zeros(()), MODES[mode]
        with torch.inference_mode():
            table = torch.randn(4)

        def block(x):
            with enter():
                x = linear(norm(x + table)).sin()
            tail.add_(1)
            return x

        def forward(x):
            return checkpoint(block, x, use_reentrant=False).sum()

        x, losses = torch.randn(5, 4), []
        if is_captured:
            region, call = learn(forward, x, folder=tmp_path)
        else:
            forward(x)
        for _ in range(3):
            losses.append(region(call(x)) if is_captured else forward(x))
            losses[-1].backward()
            linear.weight.data -= linear.weight.grad
        assert not is_captured or any("checkpoint" in it.graph.module.code for it in region.graphs.observed.values())
        return losses, tail, list(norm.buffers()), torch.backends.cuda.flash_sdp_enabled()

    expected = train(False)
    assert_same(train(True), expected)


@pytest.mark.filterwarnings("ignore:None of the inputs")
def test_a_reentrant_checkpoint_of_a_constant_gives_its_weights_no_gradient(tmp_path):
    inner, outer = torch.nn.Linear(4, 4), torch.nn.Linear(4, 4)
    region, call = learn(
        lambda x: outer(checkpoint(inner, x, use_reentrant=True)).sum(), torch.ones(4), folder=tmp_path
    )
    region(call(torch.ones(4))).backward()
    assert inner.weight.grad is None and outer.weight.grad is not None


@pytest.mark.parametrize("edit", [None, "data"])
def test_a_mask_is_dropped_in_a_checkpoint_unless_it_is_edited(tmp_path, edit):
    from kernsmith_torch.changes import attention

    def forward(x, padding):
        mask = torch.zeros(4, 4).masked_fill(torch.ones(4, 4, dtype=torch.bool).triu(1), -torch.inf)

        def block(x):
            if edit:
                mask.data.masked_fill_(padding, -torch.inf)
            return torch.nn.functional.scaled_dot_product_attention(x, x, x, mask)

        return checkpoint(block, x, use_reentrant=False)

    inputs = torch.randn(1, 1, 4, 8, requires_grad=True), torch.zeros(4, 4, dtype=torch.bool)
    (observed,) = learn(forward, *inputs, folder=tmp_path)[0].graphs.observed.values()
    graph = observed.graph
    assert list(graph.traits.masks.values()) == ([] if edit else ["causal"])
    if not edit:
        (changed,), (captured,) = (
            attention.without_masks(graph.module, graph.traits.masks).children(),
            graph.module.children(),
        )
        assert "is_causal = True" in changed.code and "is_causal" not in captured.code
        assert_same(graph.eager(inputs[0])[0], forward(*inputs))


@pytest.mark.parametrize("device", DEVICES)
def test_transformers_checkpointed_training_is_compiled_and_gives_the_plain_gradients(tmp_path, device):
    pytest.importorskip("transformers")
    user, program = User(tmp_path, device), PROGRAMS / "checkpointing.py"
    user.optimize(program)
    user.call(PYTHON, program, "plain.pt")
    said = user.run(program, "changed.pt").stderr
    assert "GPT2LMHeadModel, training" in said and "warning: " not in said, said
    assert_same(torch.load(tmp_path / "changed.pt"), torch.load(tmp_path / "plain.pt"))
