"""Compiled code reads the values that eager reads, whatever is overwritten afterwards."""

import pytest
from regions import learn
from user import DEVICES, assert_same, torch

checkpoint = pytest.importorskip("torch.utils.checkpoint").checkpoint

ROWS = 256


def shift(x):
    x[1:] = x[:-1].clone()


def shift_a_piece(x):
    x[1:] = x.split([ROWS - 1, 1])[0].clone()


def shift_times_one(x):
    x[1:] = x[:-1] * torch.ones_like(x[1:])


def row_from_column(x):
    x[3] = x[:, 0].clone()


def transpose(x):
    x.copy_(x.t().clone())


def permute(x):
    x[torch.arange(ROWS, device=x.device).flip(0)] = x.clone()


def permute_a_product(x):
    y = x @ x
    permute(y)
    return y


def scatter(x):
    x.scatter_(0, torch.arange(ROWS, device=x.device).flip(0)[:, None].expand(-1, ROWS), x.clone())


def add_to_others(x):
    x.index_add_(0, torch.arange(ROWS, device=x.device).roll(-1), x.clone())


WRITES = [
    shift,
    shift_a_piece,
    shift_times_one,
    row_from_column,
    transpose,
    permute,
    permute_a_product,
    scatter,
    add_to_others,
]


def forward(*tensors):
    return [write(x) for write, x in zip(WRITES, tensors, strict=True)]


@pytest.mark.parametrize("device", DEVICES)
def test_a_write_from_a_copy_of_its_destination_gives_eagers_values(tmp_path, device):
    def tensors():
        torch.manual_seed(0)
        return [torch.randint(9, (ROWS, ROWS), device=device).float() for _ in WRITES]

    region, call = learn(forward, *tensors(), folder=tmp_path)
    region.graphs.compile(channels_last=False)
    ours, theirs = tensors(), tensors()
    assert_same(region(call(*ours)), forward(*theirs))
    assert [write.__name__ for write, a, b in zip(WRITES, ours, theirs, strict=True) if not a.equal(b)] == []
    assert all(graph.has_run for graph in region.graphs.loaded.values())


def history(last, before, x):
    before.copy_(last)
    last.copy_(x)


def history_through_data(last, before, x):
    before.data.copy_(last.data)
    last.data[:].add_(x)


def swap(a, b, _):
    old = a.clone()
    a.copy_(b)
    b.copy_(old)


def row_of_history(last, before, x):
    before.copy_(last)
    last[torch.arange(4, device=x.device)] = x[:4]


def add_each(a, b, x):
    torch._foreach_add_([a, b], [x, a.clone()])


def add_transposed(a, *_):
    torch._foreach_add_([a], [a.t().clone()])


UPDATES = [history, history_through_data, swap, row_of_history, add_each, add_transposed]


@pytest.mark.parametrize("device", DEVICES)
def test_a_buffer_that_is_written_from_another_gets_its_old_values(tmp_path, device):
    def update_all(groups):
        return [update(*group) for update, group in zip(UPDATES, groups, strict=True)]

    def groups():
        torch.manual_seed(0)
        return [[torch.randn(64, 64, device=device) for _ in range(3)] for _ in UPDATES]

    region, call = learn(update_all, [[x.zero_() for x in group] for group in groups()], folder=tmp_path)
    region.graphs.compile(channels_last=False)
    ours, theirs = groups(), groups()
    region(call(ours)), update_all(theirs)
    assert_same(ours, theirs)
    assert all(graph.has_run for graph in region.graphs.loaded.values())


def assign(weight, buffer):
    buffer.data = buffer.data * 0.9 + weight


def average(weight, buffer):
    weight.data.lerp_(buffer, 0.1)


@pytest.mark.parametrize(("update", "reason"), [(assign, "other memory"), (average, "its own weights")])
def test_a_graph_whose_writes_cannot_be_verified_is_left_alone(update, reason):
    weight = torch.nn.Parameter(torch.ones(4), requires_grad=False)
    region, _ = learn(lambda weight, buffer: update(weight, buffer) or weight + buffer, weight, torch.ones(4))
    (observed,) = region.graphs.observed.values()
    assert reason in observed.obstacle


def enqueue(weight, queue, x):
    logits = weight @ queue.clone().detach()
    queue[:, :4] = x[:, :4]
    return logits


def decay(weight, scale, x):
    scaled = weight * scale.clone()
    scale.mul_(0.9).add_(x)
    return scaled


LOSSES = {
    "enqueue": enqueue,
    "decay": decay,
    "clone": lambda weight, queue, _: weight @ queue.clone().detach(),
    "clone of a part": lambda weight, queue, _: weight @ queue[:, 8:40].clone(),
    "centre": lambda weight, centre, _: (weight - centre) ** 2,
    "mask": lambda weight, scores, x: weight * (scores > 0) * (x + 1),
}


@pytest.mark.parametrize("device", DEVICES)
def test_gradients_are_those_of_the_forward_pass_if_its_inputs_are_then_updated(tmp_path, device):
    def loss_of(groups):
        return sum((loss(*group) / 8).tanh().sum() for loss, group in zip(LOSSES.values(), groups, strict=True))

    def groups():
        torch.manual_seed(0)
        tensors = [[torch.randn(64, 128, device=device)[:, :64] for _ in range(3)] for _ in LOSSES]
        return [[weight.clone().requires_grad_(), buffer.clone(), x] for weight, buffer, x in tensors]

    def outcome(function, edits=False, twice=False):
        loss = function(inputs := groups())
        for _, *others in inputs * edits:
            torch._foreach_mul_(others, -2)
        gradients = torch.autograd.grad(loss, [weight for weight, *_ in inputs], create_graph=twice)
        return loss, dict(zip(LOSSES, gradients, strict=True)), inputs

    region, call = learn(loss_of, groups(), folder=tmp_path)
    region(call(groups())).backward()
    region.graphs.compile(channels_last=False)
    for habit in ({}, {"edits": True}, {"twice": True}):
        ours = outcome(lambda inputs: region(call(inputs)), **habit)
        assert type(ours[0].grad_fn).__name__ == "CompiledRegionBackward"
        assert_same(ours, outcome(loss_of, **habit))


@pytest.mark.parametrize("checkpoints", [False, True])
def test_nothing_is_copied_that_eager_reads_again_or_whose_old_value_is_not_read(tmp_path, monkeypatch, checkpoints):
    from kernsmith_torch.changes import copies

    def layers(x, weight):
        return torch.nn.functional.linear(x, weight).relu() @ weight

    def forward(x, weight, mean, variance, count, cache):
        count.add_(1)
        cache[:4] = x[:4].detach()
        y = checkpoint(layers, x, weight, use_reentrant=False) if checkpoints else layers(x, weight)
        return torch.nn.functional.batch_norm(y, mean, variance, training=True).sum() + cache.sum()

    args = *(torch.randn(16, 16, requires_grad=True) for _ in range(2)), *(torch.ones(16) for _ in range(2))
    args += torch.zeros(()), torch.zeros(16, 16)
    copied, copy = [], copies._copy
    monkeypatch.setattr(copies, "_copy", lambda graph, node: copied.append(node) or copy(graph, node))
    region, call = learn(forward, *args, folder=tmp_path)
    region(call(*args)).backward()
    region.graphs.compile(channels_last=False)
    assert not copied
