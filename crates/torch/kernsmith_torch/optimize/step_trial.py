"""Tries the fused step on copies of an optimizer's real parameters, gradients and state."""

import dataclasses

import torch
from torch import Tensor

from .. import records
from ..changes.fused_step import Step
from . import verify
from .journal import Journal
from .race import now, race
from .replay import Outcome

# How far a step's update may be from the plain one. Rounding is judged apart, by the parameters and the state.
_UPDATE_ERROR = 0.05


def _copy(step: Step, widen: bool = False) -> Step:
    def copied(tensor: Tensor | None) -> Tensor | None:
        if tensor is None:
            return None
        wide = torch.float32 if tensor.element_size() == 2 else torch.float64
        return tensor.detach().to(wide if widen else tensor.dtype, copy=True)

    lists = [list(map(copied, tensors)) for tensors in step.lists[:5]]
    counts = [[count.clone() for count in tensors] for tensors in step.lists[5:]]
    return dataclasses.replace(step, lists=(*lists, *counts))


def _with_f32_options(step: Step) -> Step:
    """PyTorch's kernels hold the betas as f32, some before taking them from 1 and some after. Both are rounding."""
    options = {
        name: torch.tensor(v, device="cpu").float().item() for name, v in step.options.items() if type(v) is float
    }
    return dataclasses.replace(step, options=step.options | options)


def _outcome(step: Step) -> Outcome:
    names = ("parameter", "gradient", "first moment", "second moment", "greatest second moment", "step count")
    lists = zip(names, step.lists, strict=False)
    return Outcome({f"{name} {index}": tensor for name, tensors in lists for index, tensor in enumerate(tensors)})


def _verify_rounding(step: Step) -> None:
    eager, precise, ours = _copy(step), _with_f32_options(_copy(step, widen=True)), _copy(step)
    eager.plain()
    precise.plain()
    if not ours.fused():
        raise verify.Rejected("its parameters and their gradients are laid out differently")
    epsilon = max(torch.finfo(param.dtype).eps for param in step.lists[0])
    verify.compare(_outcome(ours), _outcome(eager), verify.tolerances(_outcome(eager), _outcome(precise), epsilon))


def _verify_update(step: Step) -> None:
    """A real step can be smaller than a parameter's rounding, so this one starts from zero, at a rate of one.

    On the CPU, some versions of PyTorch's kernel for SGD leave most of a 16-bit parameter as it was.
    """
    eager, ours = (_copy(dataclasses.replace(step, options=step.options | {"lr": 1.0})) for _ in range(2))
    torch._foreach_zero_([*eager.lists[0], *ours.lists[0]])
    eager.plain()
    ours.fused()
    error = max(map(verify.distance, ours.lists[0], eager.lists[0]))
    if error > _UPDATE_ERROR:
        raise verify.Rejected(f"wrong: its update is off by {error:.0%}")


def verify_step(step: Step) -> None:
    # A few parameters at a time, so that the copies fit into memory.
    for start in range(0, len(step.lists[0]), 32):
        part = dataclasses.replace(step, lists=tuple(tensors[start : start + 32] for tensors in step.lists))
        _verify_rounding(part)
        _verify_update(part)


def try_fused_step(journal: Journal, step: Step) -> None:
    with journal.attempt(records.FUSED_STEP) as may_try:
        if not may_try:
            return
        verify_step(step)
        scratch, device = _copy(step), step.lists[0][0].device

        def timed(is_fused: bool) -> float:
            start = now(device)
            scratch.fused() if is_fused else scratch.plain()
            return now(device) - start

        result = race(lambda: timed(False), lambda: timed(True))
        journal.record.recipe = {"step": step.key()}
        journal.decide(
            records.Verdict(records.FUSED_STEP, result.describe(), True, result.is_won, result.before_s, result.after_s)
        )
