"""A tensor that is written from a copy of itself gets what the copy held."""

import pytest
from regions import learn
from user import DEVICES, assert_same, torch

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
