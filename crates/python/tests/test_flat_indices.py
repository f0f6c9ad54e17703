"""`argmax` of a whole tensor counts by rows, whatever its strides."""

import pytest
from regions import learn
from user import DEVICES, assert_same, torch


def forward(x):
    return x.round().t().argmax(), (x.t() * 2 + 1).argmin(keepdim=True), x.t().argmax(1)


@pytest.mark.parametrize("device", DEVICES)
def test_the_index_in_a_transposed_tensor_is_eagers(tmp_path, device):
    torch.manual_seed(0)
    x = torch.randn(64, 48, device=device).clamp(max=2)
    region, call = learn(forward, x, folder=tmp_path)
    region.graphs.compile(channels_last=False)
    assert_same(region(call(x)), forward(x))
