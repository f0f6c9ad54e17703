"""Works on the CPU, forks a child, and only then turns to the GPU, if there is one."""

import multiprocessing
import sys
import traceback

import torch
from torch import nn

is_compiled = torch.cuda._is_compiled
questions = []


def noting_questions():
    """`is_available` starts CUDA if it gets past this, which shows without a GPU too."""
    stack = traceback.extract_stack(limit=8)
    if any(frame.name == "is_available" for frame in stack[-3:]):
        questions.append("".join(stack.format()))
    return is_compiled()


class Asking(nn.Linear):
    def forward(self, x):
        return super().forward(x).relu() * 0 + torch.cuda.is_available()


def use_any_device():
    torch.ones(1, device="cuda" if torch.cuda.is_available() else "cpu").item()


def call_often(model):
    with torch.no_grad():
        return [model(torch.ones(64, 64)).max().item() for _ in range(40)]


torch.cuda._is_compiled = noting_questions
call_often(nn.Sequential(nn.Linear(64, 64), nn.ReLU()))
assert not questions, questions[0]
child = multiprocessing.get_context("fork").Process(target=use_any_device)
child.start()
child.join()
assert child.exitcode == 0

answers = call_often(Asking(64, 64))
assert questions and set(answers) == {torch.cuda.is_available()}
if sys.argv[1:] == ["cuda"]:
    assert torch.compile(lambda x: x.exp() + 1)(torch.zeros(1, device="cuda")).item() == 2
