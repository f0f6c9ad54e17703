"""How far eager is from a run in a higher precision. That distance is the measure of a change's error."""

import contextlib
import copy
import itertools
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch.nn.utils.stateless import _reparametrize_module
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from .. import intercept
from ..calls import walk
from .replay import Outcome, Replay

_FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
_SCALED_BLOCK = 128
# Where each function takes its probability of dropping, by position and by name.
_DROPOUT = {
    torch.nn.functional.dropout: (1, "p"),
    torch.nn.functional.scaled_dot_product_attention: (4, "dropout_p"),
    torch.nn.functional.multi_head_attention_forward: (10, "dropout_p"),
}


class _WithoutDropout(TorchFunctionMode):
    """These kernels draw other masks for other types, which would drown the rounding errors."""

    def __torch_function__(self, function: Callable[..., Any], _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function in _DROPOUT:
            position, name = _DROPOUT[function]
            if position < len(args):
                args = (*args[:position], 0.0, *args[position + 1 :])
            else:
                kwargs = {**kwargs, name: 0.0}
        return function(*args, **kwargs)


@contextlib.contextmanager
def _without_dropout() -> Iterator[None]:
    """If `autograd.grad` went through the mode, that would be off while a checkpoint is computed again."""
    with _WithoutDropout(), mock.patch.object(torch.autograd, "has_torch_function", lambda _: False):
        yield


class _Precision(TorchDispatchMode):
    """Draws random numbers as f32 whatever their type, and with a `dtype`, turns every narrower type into that."""

    def __init__(self, dtype: torch.dtype | None) -> None:
        super().__init__()
        self.dtype = dtype

    def __torch_dispatch__(self, operator: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if self.dtype and operator is torch.ops.aten._weight_int4pack_mm.default:
            # It has no wider form. Its inputs are a little different here, so it rounds differently all the same.
            return operator(*_cast(args, torch.bfloat16, 64)).to(self.dtype)
        if self.dtype and operator is torch.ops.aten._scaled_mm.default and args[2].dtype in _FLOATS:
            return _scaled_product(self.dtype, *args, **kwargs)
        if self.dtype and operator is not torch.ops.aten.view.dtype and not operator.is_view:
            kept = 1 if operator._schema.is_mutable else 0
            widened, kwargs = _cast((args[kept:], kwargs), self.dtype, torch.finfo(self.dtype).bits - 1)
            args = (*args[:kept], *widened)
        if self.dtype is torch.float64 and operator is torch.ops.aten._grouped_mm.default:
            return _grouped_product(*args[:3])
        if torch.Tag.nondeterministic_seeded not in operator.tags or "attention" in operator.name():
            return operator(*args, **kwargs)
        tensors = [value for value in args if isinstance(value, Tensor)]
        dtype = kwargs.get("dtype") or (tensors[0].dtype if tensors else torch.float32)
        if dtype not in _FLOATS:
            return operator(*args, **kwargs)
        as_f32, kwargs = _cast((args, kwargs), torch.float32, 64)
        result = operator(*as_f32, **kwargs)
        return args[0].copy_(result) if operator._schema.is_mutable else _cast(result, self.dtype or dtype, 64)


def _scaled_product(dtype: torch.dtype, a: Tensor, b: Tensor, scale_a: Tensor, scale_b: Tensor, *rest: Any) -> Tensor:
    """`_scaled_mm` in `dtype`. With a bias, or with scales by row, PyTorch has only 16-bit results."""
    bias, _, result_type, *_ = (*rest, None, None, None)

    def scaled(values: Tensor, scales: Tensor) -> Tensor:
        scales = torch.atleast_2d(scales)
        for axis, size in enumerate(values.shape):
            if scales.shape[axis] not in (1, size):
                scales = scales.repeat_interleave(_SCALED_BLOCK, axis).narrow(axis, 0, size)
        return values.to(dtype) * scales.to(dtype)

    result = scaled(a, scale_a) @ scaled(b, scale_b) + (0 if bias is None else bias.to(dtype))
    return result if result_type in _FLOATS else result.to(result_type or a.dtype)


def _grouped_product(a: Tensor, b: Tensor, ends: Tensor | None = None) -> Tensor:
    """`_grouped_mm`, which PyTorch does not have in f64."""
    if ends is None:
        return a @ b
    groups = list(itertools.starmap(slice, itertools.pairwise([0, *ends.tolist()])))
    if a.dim() == b.dim():
        return torch.stack([a[:, group] @ b[group] for group in groups])
    if a.dim() > b.dim():
        return _grouped_product(b.mT, a.mT, ends).mT.contiguous()
    result = a.new_zeros(len(a), b.shape[-1])
    for group, matrix in zip(groups, b, strict=True):
        result[group] = a[group] @ matrix
    return result


def _cast(values: Any, dtype: torch.dtype, up_to_bits: int) -> Any:
    def cast(value: Any) -> Any:
        kind = value.dtype if isinstance(value, Tensor) else value
        if not isinstance(kind, torch.dtype) or kind not in _FLOATS or torch.finfo(kind).bits > up_to_bits:
            return value
        return value.to(dtype) if isinstance(value, Tensor) else dtype

    return pytree.tree_map(cast, values)


def narrowest_type(replay: Replay) -> torch.dtype:
    cast = replay.modes[3 if replay.device.type == "cuda" else 2]
    types = [tensor.dtype for tensor in (*replay.module.parameters(), *replay.inputs)] + [cast, torch.float64]
    return max((dtype for dtype in types if dtype in _FLOATS), key=lambda dtype: torch.finfo(dtype).eps)


def eager_and_precise(replay: Replay) -> tuple[Outcome, Outcome]:
    """The same call as the program makes it and in the next wider type, both with the same random numbers."""
    with _without_dropout(), _Precision(None):
        eager = replay.outcome(None)
    dtype = torch.float32 if torch.finfo(narrowest_type(replay)).bits == 16 else torch.float64

    def widened(tensor: Tensor) -> Tensor:
        is_narrow = tensor.dtype in _FLOATS and tensor.element_size() < dtype.itemsize
        is_weight = isinstance(tensor, torch.nn.Parameter)
        wide = tensor.detach().to(dtype if is_narrow else tensor.dtype, copy=not is_weight)
        return wide.requires_grad_(tensor.requires_grad)

    module = replay.module
    weights = {name: widened(weight) for name, weight in module.named_parameters()}
    buffers = {name: widened(buffer) for name, buffer in module.named_buffers()}
    args, kwargs = copy.deepcopy((replay.args, replay.kwargs), {id(t): widened(t) for t in replay.inputs})
    inputs: list[Tensor] = []
    walk((args, kwargs), inputs)
    with (
        _reparametrize_module(module, weights | buffers, tie_weights=True),
        replay.undone(as_leaf=widened) as attributes,
        replay.modes.without_autocast().restored(),
        intercept.inside(),
        _exact_products(),
        _without_dropout(),
        _Precision(dtype),
    ):
        output = module(*args, **kwargs)
        gradients = replay.backward(output, attributes, inputs)
        return eager, replay.collect(output, gradients, attributes, (args, kwargs))


@contextlib.contextmanager
def _exact_products() -> Iterator[None]:
    switches = [("cuda", "matmul"), ("cuda", "conv"), ("cuda", "rnn"), ("mkldnn", "matmul")]
    before = [torch._C._get_fp32_precision_getter(*switch) for switch in switches]
    try:
        for switch in switches:
            torch._C._set_fp32_precision_setter(*switch, "ieee")
        yield
    finally:
        for switch, value in zip(switches, before, strict=True):
            torch._C._set_fp32_precision_setter(*switch, value)
