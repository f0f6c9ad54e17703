"""Each request has a thread of its own. With an argument, a second request comes while the first is traced."""

import sys
import threading
from unittest import mock

import torch
from torch import nn


class Chain(nn.Linear):
    def forward(self, x):
        x = super().forward(x)
        for _ in range(30):
            x = x * 0.999 + 0.001
        return x


@torch.no_grad()
def answer(model):
    for _ in range(20):
        model(torch.ones(64, model.in_features))


def request(model):
    thread = threading.Thread(target=answer, args=(model,))
    thread.start()
    return thread


def compile_in_order(*args, compile=torch.compile, **kwargs):
    """The thread that starts to trace first also ends first."""
    if not first_traces.is_set():
        first_traces.set()
        second_traces.wait(2)
    else:
        second_traces.set()
        first.join()
    return compile(*args, **kwargs)


models = Chain(16, 16), Chain(24, 24)
if len(sys.argv) > 1:
    first_traces, second_traces = threading.Event(), threading.Event()
    with mock.patch.object(torch, "compile", compile_in_order):
        first = request(models[0])
        assert first_traces.wait(60)
        request(models[1]).join()
        first.join()
    assert not torch._dynamo.config.suppress_errors
for model in 2 * models:
    request(model).join()
# Autograd asks each kind of device how many there are.
torch.ones(1, requires_grad=True).sum().backward()
