"""The change that reads a mixture's chosen experts in place."""

import sys
from pathlib import Path

import pytest
from user import DEVICES, torch

sys.path.insert(0, str(Path(__file__).parents[2] / "torch"))


def rewritten(function, *inputs):
    """The function's result after the change, how many products that changed, and the largest tensor in its graph."""
    from kernsmith_torch.changes import experts

    seen = []

    def backend(module, _):
        seen.append(experts.read_in_place(module))
        values = [node.meta.get("example_value") for node in module.graph.nodes if node.op != "placeholder"]
        seen.append(max(value.numel() for value in values if isinstance(value, torch.Tensor)))
        return module.forward

    torch._dynamo.reset()
    return torch.compile(function, backend=backend, fullgraph=True)(*inputs), *seen


def small(*shape, device="cpu"):
    return torch.randint(-1, 2, shape, device=device).bfloat16()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("is_transposed", [False, True])
@torch.no_grad()
def test_transformers_experts_give_the_same_results_without_a_copy(device, is_transposed):
    moe = pytest.importorskip("transformers.integrations.moe")
    layer = torch.nn.Module()
    layer.num_experts, layer.has_gate, layer.has_bias, layer.is_transposed = 5, False, False, is_transposed
    up, down = small(5, 24, 16, device=device), small(5, 16, 24, device=device)
    layer.up_proj, layer.down_proj = (down, up) if is_transposed else (up, down)
    layer.act_fn = torch.sign
    chosen = torch.tensor([[4, 1], [1, 0], [1, 4]], device=device)
    inputs = layer, small(3, 16, device=device), chosen, small(3, 2, device=device)
    result, changed, largest = rewritten(moe.batched_mm_experts_forward, *inputs)
    assert torch.equal(result, moe.batched_mm_experts_forward(*inputs)) and changed == 2 and largest == 6 * 24


def test_rows_are_sorted_into_groups_and_back():
    from kernsmith_torch.changes import experts

    weights, chosen, rows = small(5, 24, 16), torch.tensor([4, -1, 1, 0, 1, -5, 4]), small(7, 16, 1)
    result = experts._grouped(weights, experts._sorting(chosen, 5), rows, 0)
    assert torch.equal(result, torch.bmm(weights[chosen], rows))


def test_a_copy_that_matters_is_kept():
    def outlives_a_write(weights, chosen, rows):
        copy = weights[chosen]
        weights += 1
        return copy @ rows

    def is_used_twice(weights, chosen, rows):
        copy = weights[chosen]
        return copy @ rows + copy.sum()

    def is_broadcast(weights, chosen, rows):
        return weights[chosen] @ rows[:1]

    weights, chosen, rows = small(5, 8, 8), torch.tensor([4, 1, 1]), small(3, 8, 1)
    for function in (outlives_a_write, is_used_twice, is_broadcast):
        result, changed, _ = rewritten(function, weights.clone(), chosen, rows)
        assert changed == 0 and torch.equal(result, function(weights.clone(), chosen, rows))
