"""The simpler passes that take a mixture's tokens to their experts and back."""

import pytest
from regions import learn
from user import DEVICES, assert_same, torch

EXPERTS, CHOSEN = 6, 3


def sorted_choices(scores):
    return scores.topk(CHOSEN).indices.flatten().sort(stable=True)


def inverse_of(order, edit=lambda places: places):
    inverse = torch.zeros_like(order)
    inverse[order] = edit(torch.arange(len(order), device=order.device))
    return inverse


def there_and_back(x, scores):
    experts, order = sorted_choices(scores)
    rows = x[order // CHOSEN].masked_fill((experts >= EXPERTS)[:, None], 0) * experts[:, None]
    return rows[inverse_of(order)].view(len(x), CHOSEN, -1).sum(1)


def added_back(x, scores):
    experts, order = sorted_choices(scores)
    return x.index_add(0, order // CHOSEN, x.index_select(0, order // CHOSEN) * experts[:, None])


def shuffled(x, scores):
    order = scores[:, 0].argsort(descending=True)
    return x[order.masked_fill(order < 0, 1)]


def by_expert(x, scores):
    return x[sorted_choices(scores).values]


def too_few_copies(x, scores):
    return x[sorted_choices(scores).indices // (CHOSEN + 1)]


def edited(x, scores):
    order = scores[:, 0].argsort()
    order[1] = order[0]
    return x[order]


def sorted_by_row(x, scores):
    return x[scores.argsort()]


def no_inverse(x, scores):
    return x[inverse_of(scores[:, 0].argsort(), lambda places: places // 2)]


def without_the_last_expert(x, scores):
    return x.repeat(CHOSEN, 1).masked_fill((sorted_choices(scores).values >= EXPERTS - 1)[:, None], 0)


def across_tokens(x, scores):
    return x[:, :EXPERTS].masked_fill(scores.topk(len(x), 0).indices >= EXPERTS, 0)


def outcomes(functions, device, folder, monkeypatch, sizes):
    """Checks each function against eager, and returns how many scattered sums and masks are left."""
    from kernsmith_torch.changes import routing
    from kernsmith_torch.optimize.learning import Fusions

    aten, left, simplify = torch.ops.aten, [], routing.simplify

    def counting(graph, folder):
        simplify(graph, folder)
        sums = [node for node in graph.find_nodes(op="call_function", target=aten.index_put.default) if node.args[3:]]
        wheres = graph.find_nodes(op="call_function", target=aten.where.self)
        left.append((len(sums), sum(node.meta["val"].is_floating_point() for node in wheres)))

    def forward(*tensors):
        results = [function(x, x.detach()[:, :EXPERTS].cos()) for function, x in zip(functions, tensors, strict=True)]
        return torch.stack([(it.flatten() * torch.arange(it.numel(), device=device).cos()).mean() for it in results])

    def inputs(tokens):
        torch.manual_seed(tokens)
        return [torch.randn(tokens, 16, device=device, requires_grad=True) for _ in functions]

    def outcome(function, tokens):
        output = function(*(tensors := inputs(tokens)))
        return output, torch.autograd.grad(output.sum() * 1000, tensors)

    monkeypatch.setattr(routing, "simplify", counting)
    region, call = learn(forward, *inputs(sizes[0]), folder=folder, up_to=inputs(sizes[-1]))
    outcome(lambda *tensors: region(call(*tensors)), sizes[0])
    region.graphs.fusions = Fusions(routing=True)
    region.graphs.compile(channels_last=False)
    for tokens in sizes:
        ours = outcome(lambda *tensors: region(call(*tensors)), tokens)
        assert type(ours[0].grad_fn).__name__ == "CompiledRegionBackward"
        assert_same(ours, outcome(forward, tokens))
    return left


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("sizes", [[20], [20, 29]], ids=["fixed", "varying"])
def test_sorted_rows_need_no_scattered_sum_and_no_mask(tmp_path, monkeypatch, device, sizes):
    assert outcomes([there_and_back, added_back, shuffled], device, tmp_path, monkeypatch, sizes) == [(0, 0)]


@pytest.mark.parametrize("device", DEVICES)
def test_rows_that_may_repeat_and_masks_that_may_hide_some_are_kept(tmp_path, monkeypatch, device):
    summed, masked = (
        [by_expert, too_few_copies, edited, sorted_by_row, no_inverse],
        [without_the_last_expert, across_tokens],
    )
    assert outcomes(summed + masked, device, tmp_path, monkeypatch, [20]) == [(len(summed), 2 * len(masked))]
