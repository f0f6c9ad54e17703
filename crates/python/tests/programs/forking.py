"""Forks beside convolutions that PyTorch computes on one thread. With GNU's OpenMP, as from PyPI, a child could hang."""

import os
import signal
import sys

import torch

torch.set_num_threads(2)
x, w = (torch.ones(shape, dtype=torch.float64) for shape in [(1, 120, 16, 16), (30, 4, 1, 1)])
wide = torch.empty(1 << 20)


def convolve():
    for _ in range(3):
        torch.conv2d(x, w, groups=30)


first, second = (convolve, wide.zero_) if sys.argv[1] == "convolve" else (wide.zero_, convolve)
first()
if not os.fork():
    signal.alarm(20)
    second()
    os._exit(0)
sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
