"""Logits that are computed only if the program reads them.

Until then they are a tensor of a subclass with no memory. Its first use turns that same object into a plain tensor.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from .calls import Modes, StandIn

_PROPERTIES = (
    "shape ndim dtype device layout is_cuda is_nested requires_grad grad_fn output_nr retains_grad _backward_hooks"
)
# These need no values.
_DESCRIBING = {
    *(getattr(Tensor, name).__get__ for name in _PROPERTIES.split()),
    *(Tensor.size, Tensor.dim, Tensor.numel, Tensor.stride, Tensor.is_floating_point, Tensor.__len__),
}


class _Lazy(StandIn):
    def on_use(self) -> None:
        """Must leave it a plain tensor."""
        raise NotImplementedError

    @classmethod
    def __torch_function__(cls, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        with torch._C.DisableTorchFunctionSubclass():
            if function in _DESCRIBING:
                return function(*args, **(kwargs or {}))
            used = [value for value in pytree.tree_leaves((args, kwargs)) if isinstance(value, _Lazy)]
            if not used:
                # It is in a container of the program's own kind.
                return function(*args, **(kwargs or {}))
            for tensor in {id(tensor): tensor for tensor in used}.values():
                tensor.on_use()
        return function(*args, **(kwargs or {}))


class _Deferred(_Lazy):
    compute: Callable[[], Tensor]

    def on_use(self) -> None:
        value = self.compute()
        with Modes((False, True, False, False)).restored():
            plain = _InPlaceOf.apply(self, lambda: value)
        del self.compute
        torch._C._swap_tensor_impl(self, plain)
        self.__class__, plain.__class__ = Tensor, _Deferred

    @classmethod
    def __torch_dispatch__(cls, operator: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        """For callers in C++, such as TorchScript."""
        args, kwargs = pytree.tree_map_only(_Deferred, lambda tensor: tensor.compute(), (args, kwargs or {}))
        return operator(*args, **kwargs)


class _InPlaceOf(torch.autograd.Function):
    @staticmethod
    def forward(_: Any, __: Tensor, value: Callable[[], Tensor]) -> Tensor:
        return value().detach()

    @staticmethod
    def backward(_: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient, None


def put_logits(outputs: list[Any], dtypes: dict[int, torch.dtype]) -> list[Any]:
    """The outputs that the program expects. Each position in `dtypes` has rows, whose weight and bias are at the end."""
    count = len(outputs) - 2 * len(dtypes)
    outputs, layers = outputs[:count], outputs[count:]
    for (position, dtype), weight, bias in zip(dtypes.items(), layers[::2], layers[1::2], strict=True):
        rows = outputs[position]
        shape = (*rows.shape[:-1], len(weight))
        outputs[position] = Tensor._make_wrapper_subclass(_Deferred, shape, dtype=dtype, device=rows.device)
        outputs[position].compute = functools.cache(functools.partial(_logits, (rows, weight, bias), dtype))
    return outputs


def _logits(operands: Sequence[Any], dtype: torch.dtype) -> Tensor:
    for operand in operands:
        if operand is not None and operand.is_cuda:
            operand.record_stream(torch.cuda.current_stream(operand.device))
    with Modes((False, False, False, False)).restored():
        return torch.nn.functional.linear(*operands).to(dtype)


class _Watched(_Lazy):
    notify: Callable[[], None]

    def on_use(self) -> None:
        self.__class__ = Tensor
        self.notify()
        del self.notify


def watch(tensor: Tensor, notify: Callable[[], None]) -> None:
    """Calls `notify` at the first use of a plain tensor that would have computed it, had it been deferred."""
    tensor.__class__, tensor.notify = _Watched, notify
