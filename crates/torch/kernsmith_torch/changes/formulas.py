"""Writes the pointwise operators of one of Inductor's graphs as CUDA statements."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node

aten = torch.ops.aten
CONVERT = torch.ops.prims.convert_element_type.default
_POINTWISE = {
    aten.add.Tensor: "{} + {}",
    aten.sub.Tensor: "{} - {}",
    aten.mul.Tensor: "{} * {}",
    aten.div.Tensor: "{} / {}",
    aten.neg.default: "-{}",
    aten.reciprocal.default: "1 / {}",
    aten.exp.default: "expf({})",
    aten.erf.default: "erff({})",
    aten.tanh.default: "tanhf({})",
    aten.sqrt.default: "sqrtf({})",
    aten.rsqrt.default: "rsqrtf({})",
    aten.sigmoid.default: "1 / (1 + expf(-{}))",
    aten.relu.default: "{0} < 0 ? 0 : {0}",
    aten.pow.Tensor_Scalar: "powf({}, {})",
    CONVERT: "{}",
}
_RESHAPES = (
    aten.reshape.default,
    aten.view.default,
    aten.unsqueeze.default,
    aten.squeeze.dim,
    aten.squeeze.dims,
    aten.clone.default,
    aten.alias.default,
)


def value_of(node: Any) -> Any:
    return node.meta.get("val") if isinstance(node, Node) else None


def has_fixed_size(node: Any) -> bool:
    value = value_of(node)
    return isinstance(value, Tensor) and all(isinstance(size, int) for size in value.shape)


def is_reshape(node: Node) -> bool:
    """Whether its elements are those of its first argument, in the same order."""
    if not has_fixed_size(node) or not node.args or not has_fixed_size(node.args[0]):
        return False
    before = value_of(node.args[0])
    if node.target is aten.permute.default:
        moved = [axis % before.dim() for axis in node.args[1] if before.shape[axis] > 1]
        return moved == sorted(moved)
    return node.target in _RESHAPES or (
        node.target in (aten.expand.default, aten.slice.Tensor) and before.numel() == value_of(node).numel()
    )


def before_reshapes(node: Node) -> Node:
    while is_reshape(node):
        node = node.args[0]
    return node


def is_pointwise(node: Node, like: Tensor) -> bool:
    """Whether it can be written, in a kernel for the 16-bit type and the device of `like`."""

    def fits(operand: Any) -> bool:
        if not isinstance(operand, Node):
            return isinstance(operand, (int, float)) and abs(operand) < 1e38
        value = value_of(operand)
        return has_fixed_size(operand) and value.dtype in (like.dtype, torch.float32) and value.device == like.device

    return node.target in _POINTWISE and not node.kwargs and all(map(fits, (node, *_operands(node))))


def _operands(node: Node) -> Any:
    return node.args[:1] if node.target is CONVERT else node.args


def offset(position: str, shape: Sequence[int], strides: Sequence[int]) -> str:
    """Where the element is in memory that is at `position` in the row-major order of `shape`."""
    terms = [
        f"{position} / {math.prod(shape[axis + 1 :])} % {size} * {stride}ll"
        for axis, (size, stride) in enumerate(zip(shape, strides, strict=True))
        if size > 1 and stride
    ]
    return " + ".join(terms) or "0"


class Statements:
    """Each value is rounded to its node's type, as eager rounds it."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._names: dict[str, str] = {}

    def name(self, expression: str, dtype: torch.dtype = torch.float32) -> str:
        expression = expression if dtype is torch.float32 else f"rounded({expression})"
        if expression not in self._names:
            self._names[expression] = f"v{len(self._names)}"
            self.lines.append(f"const float {self._names[expression]} = {expression};")
        return self._names[expression]

    def pointwise(self, node: Node, operand: Callable[[Node], str]) -> str:
        names = [operand(part) if isinstance(part, Node) else f"({float(part)!r}f)" for part in _operands(node)]
        is_small_power = node.target is aten.pow.Tensor_Scalar and node.args[1] in (2, 3)
        text = " * ".join(names[:1] * int(node.args[1])) if is_small_power else _POINTWISE[node.target].format(*names)
        return self.name(text, value_of(node).dtype)
