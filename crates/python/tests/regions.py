"""Regions of plain functions, for tests that need no `optimize` and no installed package."""

import sys
from pathlib import Path

from user import torch

sys.path.insert(0, str(Path(__file__).parents[2] / "torch"))


def learner(folder):
    from kernsmith_torch.optimize.learning import Fusions, Learner

    return Learner(folder, Fusions())


def learn(forward, *args, folder=None, up_to=None):
    """A region that has seen one call of a module with this `forward`, and a function that makes such calls."""
    from kernsmith_torch.calls import Call
    from kernsmith_torch.region import Region, Scope

    torch._dynamo.reset()
    model = type("Model", (torch.nn.Module,), {"forward": staticmethod(forward)})()
    region = Region(Scope.of(Call(model, args, {})), learner(folder or Path.cwd()))
    region.scope.widen(Call(model, tuple(up_to or args), {}).sizes)
    region(Call(model, args, {}))
    return region, lambda *args: Call(model, args, {})
