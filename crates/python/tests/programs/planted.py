"""Models, each of whose compiled code is replaced by something that must not be kept."""

import itertools
import os
import sys
import time

import torch
from torch import nn

NEARLY_ONE = itertools.cycle([1, 1 - 2**-24])


class Base(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.linear, self.norm = nn.Linear(width, width), nn.BatchNorm1d(width)

    def forward(self, x):
        return self.linear(self.norm(x)).tanh()


def wrong_output(function, inputs):
    return [output.bfloat16().float() for output in function(*inputs)]


def wrong_gradient(function, inputs):
    return [output + 1e-3 * (output - output.detach()) for output in function(*inputs)]


def wrong_buffer(function, inputs):
    return function(*[value if value.requires_grad else value.clone() for value in inputs])


def unrepeatable(function, inputs):
    return [output * next(NEARLY_ONE) for output in function(*inputs)]


def crashes(function, inputs):
    os.abort()


def slower(function, inputs):
    time.sleep(0.01)
    return function(*inputs)


FAULTS = {20: wrong_output, 21: wrong_gradient, 22: wrong_buffer, 23: unrepeatable, 24: crashes, 25: slower}

if inductor := sys.modules.get("kernsmith_torch.changes.inductor"):
    graphs = {}
    inductor.build = lambda module, folder, key, *_, **__: (
        graphs.update({key: module}) or folder.mkdir(parents=True, exist_ok=True)
    )
    inductor.load = lambda _, key: (
        lambda *inputs: FAULTS[inputs[0].shape[-1] if inputs[0].dim() else inputs[-1].shape[-1]](graphs[key], inputs)
    )

models = {width: type(fault.__name__, (Base,), {})(width) for width, fault in FAULTS.items()}
for _ in range(6):
    for width, model in models.items():
        model(torch.randn(64, width)).square().mean().backward()
        # Equal shares of the time, so that each is tried.
        time.sleep(0.02)
