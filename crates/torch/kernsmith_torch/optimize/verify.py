"""Whether a change computes what eager computes, to within eager's own rounding."""

import math
import statistics
import sys
import time

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from . import precision
from .replay import Outcome, Replay

# Two runs that are each as far from the truth as eager differ by up to twice that. The rest allows for chance.
_MARGIN = 4.0
# The error of fewer numbers than this can be small by luck.
_FEW = 256
# If eager's outputs are further than this from the precise ones, a wrong answer could not be told from a right one.
_MEANINGLESS = 0.2
_CHUNK = 1 << 25
_MOST_REPEATS, _REPEATS_S = 64, 20


class Rejected(Exception):
    """Why a change is not kept."""


def distance(actual: Tensor, expected: Tensor) -> float:
    """The norm of the difference over that of `expected`. For integers, the root of the share that differs."""
    if actual.shape != expected.shape:
        return math.inf
    if actual.numel() == 0:
        return 0.0
    if actual.is_sparse:
        actual, expected = actual.to_dense(), expected.to_dense()
    if not (expected.is_floating_point() or expected.is_complex()):
        return math.sqrt(int((actual != expected).sum()) / actual.numel())
    sums = torch.zeros(2, dtype=torch.float64, device=expected.device)
    wide = torch.complex128 if expected.is_complex() else torch.float64
    for ours, theirs in zip(actual.reshape(-1).split(_CHUNK), expected.reshape(-1).split(_CHUNK), strict=True):
        ours, theirs = ours.to(wide), theirs.to(wide)
        # Equal infinities and NaNs agree, and neither they nor a mask's huge constants count towards the norm.
        is_ordinary = theirs.abs() < 1e30
        agrees = (ours == theirs) | (ours.isnan() & theirs.isnan())
        sums[0] += torch.where(agrees, 0, ours - theirs).abs().square().sum()
        sums[1] += torch.where(is_ordinary, theirs, 0).abs().square().sum()
    error, norm = sums.sqrt().tolist()
    return 0.0 if error == 0 else error / norm if norm > 0 and math.isfinite(error) else math.inf


def tolerances(eager: Outcome, precise: Outcome, epsilon: float) -> dict[str, float]:
    """For each tensor, how far from eager's a change's may be. `epsilon` is that of the narrowest type in use."""
    tensors = {name: tensor for name, tensor in eager.tensors.items() if tensor is not None}
    errors = {}
    for name, tensor in tensors.items():
        truth = precise.tensors.get(name)
        error = math.inf if truth is None else distance(truth, tensor)
        if truth is None or (name.startswith("output") and error > _MEANINGLESS):
            raise Rejected(f"it cannot be verified: eager's {name} is itself {error:.0%} from a more precise run's")
        errors[name] = min(error, 1.0)
    rounded = [error for name, error in errors.items() if error > 0 and tensors[name].numel() >= _FEW]
    typical = statistics.median(rounded) if rounded else epsilon

    def tolerance(name: str, tensor: Tensor) -> float:
        if not (tensor.is_floating_point() or tensor.is_complex()):
            return _MARGIN * errors[name]
        by_luck = max(min(typical, 8 * epsilon), epsilon) if tensor.numel() < _FEW else 0.0
        return max(_MARGIN * max(errors[name], by_luck), torch.finfo(tensor.dtype).eps)

    return {name: tolerance(name, tensor) for name, tensor in tensors.items()}


def compare(actual: Outcome, expected: Outcome, allowed: dict[str, float]) -> None:
    for what, form in (expected.form or {}).items():
        if actual.form[what] != form:
            print(f"kernsmith: the {what} are {actual.form[what]!r:.2000}, and eager's {form!r:.2000}", file=sys.stderr)
            raise Rejected(f"wrong: its {what} differ from eager's")
    for name, theirs in expected.tensors.items():
        ours = actual.tensors.get(name)
        if (ours is None) != (theirs is None):
            raise Rejected(f"wrong: {name} is {'missing' if ours is None else 'there, where eager has none'}")
        if ours is not None and not (error := distance(ours, theirs)) <= allowed.get(name, 0.0):
            raise Rejected(f"wrong: {name} is off by {error:.1e}, where rounding explains {allowed.get(name, 0):.1e}")


def first_difference(first: Outcome, second: Outcome) -> str | None:
    """The name of a tensor whose bits differ."""
    for (name, a), b in zip(first.tensors.items(), second.tensors.values(), strict=True):
        if not (a is None or b is None or a.is_sparse or torch.equal(a, b) or distance(a, b) == 0):
            return name
    return None


def eager_varies(replay: Replay, expected: Outcome) -> bool:
    """Sums by atomics, as in cuDNN's attention, can give the same bits many times in a row."""
    deadline = time.monotonic() + _REPEATS_S
    for repeat in range(_MOST_REPEATS):
        if first_difference(expected, replay.outcome(None)):
            return True
        if repeat and time.monotonic() > deadline:
            break
    return False


def measure_tolerances(replay: Replay) -> dict[str, float]:
    """On the whole batch if the precise run fits into memory, else on a part of it."""
    epsilon = torch.finfo(precision.narrowest_type(replay)).eps
    while True:
        try:
            return tolerances(*precision.eager_and_precise(replay), epsilon)
        except torch.OutOfMemoryError:
            pass
        replay = _part_of_batch(replay)


def _part_of_batch(replay: Replay) -> Replay:
    batch = next((len(tensor) for tensor in replay.inputs if tensor.dim()), 1)
    if batch < 2:
        raise Rejected("it cannot be verified: a more precise run does not fit into memory")

    def part(tensor: Tensor) -> Tensor:
        return tensor[: max(batch // 4, 1)] if tensor.dim() and len(tensor) == batch else tensor

    with replay.modes.restored():
        args, kwargs = pytree.tree_map_only(Tensor, part, (replay.args, replay.kwargs))
        return Replay(replay.module, args, kwargs, replay.gradients)
