"""Runs a step of Adam, AdamW or SGD as one fused kernel.

Only the arithmetic is replaced. The optimizer's hooks, groups and state stay PyTorch's own, with the step counts on the
host, so checkpoints are the same.
"""

import functools
import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch._C._dynamo.eval_frame import get_eval_frame_callback

from ..calls import digest, is_watched
from ..storages import is_dense

_SWITCHES = ("amsgrad", "maximize", "decoupled_weight_decay", "nesterov")
_MUST_BE_OFF = ("has_complex", "capturable", "differentiable", "has_sparse_grad")


@dataclass
class Step:
    """One call of PyTorch's functional step, for one group of parameters."""

    kind: str
    function: Callable[..., None]
    # The parameters, their gradients, and the lists of state.
    lists: tuple[list[Any], ...]
    options: dict[str, Any]

    def plain(self) -> None:
        self.function(*self.lists, **self.options)

    def can_fuse(self) -> bool:
        """A tensor among the options is a learning rate on the device, or a gradient scale."""
        options = self.options
        if (
            not self.lists[0]
            or any(map(options.get, _MUST_BE_OFF))
            or any(isinstance(v, Tensor) for v in options.values())
        ):
            return False
        return self.kind == "adam" or not options["momentum"] or all(state is not None for state in self.lists[2])

    def key(self) -> str:
        params = [(type(param).__name__, tuple(param.shape), param.dtype, param.device.type) for param in self.lists[0]]
        switches = [bool(self.options.get(name)) for name in (*_SWITCHES, "momentum")]
        return digest((self.kind, switches, params))

    def fused(self) -> bool:
        """Does the step and returns true, unless the tensors are not of a kind that the kernel takes."""
        params, grads, *state = self.lists
        state = state[:3] if self.kind == "adam" else state if self.options["momentum"] else []
        # The kernel walks memory, so a parameter, its gradient and its state must be laid out alike, with no gaps.
        layouts = _layouts(params)
        if any(tensors and _layouts(tensors) != layouts for tensors in (grads, *state)):
            return False
        # PyTorch steps a parameter that is listed twice with two different counts.
        if not all(map(is_dense, params)) or len(set(map(id, params))) < len(params):
            return False
        groups = torch._C._group_tensors_by_device_and_dtype([params, grads, *state], True)
        steps = self._counted_steps() if self.kind == "adam" else []
        for (device, _), (lists, indices) in groups.items():
            if self.kind == "adam":
                # The kernel only reads the counts, so parameters with equal counts share one.
                counts = {n: torch.full((), n, dtype=torch.float32, device=device) for n in {steps[i] for i in indices}}
                self._adam(lists, [counts[steps[index]] for index in indices])
            else:
                self._sgd(lists)
        torch.autograd.graph.increment_version(params)
        return True

    def _counted_steps(self) -> list[float]:
        torch._foreach_add_(self.lists[5], torch.tensor(1.0, device="cpu"), alpha=1.0)
        steps: list[float] = torch.stack(self.lists[5]).tolist()
        return steps

    def _adam(self, lists: list[list[Tensor]], steps: list[Tensor]) -> None:
        kernel = torch._fused_adamw_ if self.options["decoupled_weight_decay"] else torch._fused_adam_
        names = ("amsgrad", "lr", "beta1", "beta2", "weight_decay", "eps", "maximize")
        kernel(*lists, steps, **{name: self.options[name] for name in names})

    def _sgd(self, lists: list[list[Tensor]]) -> None:
        names = ("weight_decay", "momentum", "lr", "dampening", "nesterov", "maximize")
        momenta = lists[2] if self.options["momentum"] else []
        torch._fused_sgd_(
            lists[0], lists[1], momenta, is_first_step=False, **{name: self.options[name] for name in names}
        )


def _layouts(tensors: list[Tensor]) -> list[Any]:
    return [*map(Tensor.stride, tensors), *map(Tensor.numel, tensors)]


def handle_steps(handler: Callable[[Step], None]) -> None:
    """Gives `handler` the steps that could be fused. A program that asks for `fused=True` never comes here."""

    def replacement(kind: str, function: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(function)
        def step(*lists: list[Any], **options: Any) -> None:
            if torch.compiler.is_compiling() or get_eval_frame_callback() is not None or is_watched():
                return function(*lists, **options)
            call = Step(kind, function, lists, options)
            return handler(call) if call.can_fuse() else call.plain()

        # TorchScript compiles the source of the functions that it meets.
        step.__prepare_scriptable__ = lambda: function  # type: ignore[attr-defined]
        return step

    for kind in ("adam", "sgd"):
        module = importlib.import_module(f"torch.optim.{kind}")
        for name in (f"_single_tensor_{kind}", f"_multi_tensor_{kind}"):
            setattr(module, name, replacement(kind, getattr(module, name)))
