"""Works on the CPU, forks a child, and only then turns to the GPU, if there is one."""

import multiprocessing
import sys
import traceback

import torch
from torch import nn

starts = []


def noted(function):
    """Each of these starts CUDA if it gets as far as the function, which shows without a GPU too."""

    def noting():
        stack = traceback.extract_stack(limit=8)
        if any(frame.name in ("is_available", "device_count", "current_device") for frame in stack[-3:]):
            starts.append("".join(stack.format()))
        return function()

    return noting


class Asking(nn.Linear):
    def forward(self, x):
        return super().forward(x).relu() * 0 + torch.cuda.is_available()


def use_any_device():
    torch.ones(1, device="cuda" if torch.cuda.is_available() else "cpu").item()


def call_often(model):
    with torch.no_grad():
        return [model(torch.ones(64, 64)).max().item() for _ in range(40)]


torch.cuda._is_compiled, torch.cuda._lazy_init = noted(torch.cuda._is_compiled), noted(torch.cuda._lazy_init)
call_often(nn.Sequential(nn.Linear(64, 64), nn.ReLU()))
assert not starts, starts[0]
child = multiprocessing.get_context("fork").Process(target=use_any_device)
child.start()
child.join()
assert child.exitcode == 0

answers = call_often(Asking(64, 64))
assert starts and set(answers) == {torch.cuda.is_available()}
if sys.argv[1:] == ["cuda"]:
    assert torch.compile(lambda x: x.exp() + 1)(torch.zeros(1, device="cuda")).item() == 2
