"""Writes the pointwise operators of one of Inductor's graphs as CUDA statements."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import Graph, Node

aten = torch.ops.aten
CONVERT = torch.ops.prims.convert_element_type.default
PRODUCTS = (aten.mm.default, aten.addmm.default)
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
    aten.add.Scalar: "{} + {}",
    aten.mul.Scalar: "{} * {}",
    aten.div.Scalar: "{} / {}",
    aten.clamp_min.default: "{0} < {1} ? {1} : {0}",
    aten.clamp_max.default: "{0} > {1} ? {1} : {0}",
    aten.where.self: "{} ? {} : {}",
    CONVERT: "{}",
}
# Their results are 0 or 1.
_COMPARISONS = {
    aten.lt.Scalar: "{} < {}",
    aten.le.Scalar: "{} <= {}",
    aten.gt.Scalar: "{} > {}",
    aten.ge.Scalar: "{} >= {}",
}
_FORMULAS = _POINTWISE | _COMPARISONS
# See `quick_functions.cuh`.
_QUICK = {
    aten.exp.default: "quick_exp({})",
    aten.erf.default: "quick_erf({})",
    aten.tanh.default: "quick_tanh({})",
    aten.sigmoid.default: "quick_inverse(1 + quick_exp(-{}))",
}
_QUICK_LOGISTIC = _QUICK | {aten.div.Tensor: "{} * quick_inverse({})", aten.reciprocal.default: "quick_inverse({})"}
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


def add_call(graph: Graph, like: Tensor, target: Any, *args: Any, **constants: Any) -> Node:
    """`like` is any of the graph's fake tensors."""
    node = graph.call_function(target, args, constants)
    with like.fake_mode:
        node.meta["val"] = target(*torch.fx.map_arg(args, value_of), **constants)
    return node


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


def is_number(value: Any) -> bool:
    return isinstance(value, (int, float)) and abs(value) < 1e38


def literal(number: float) -> str:
    return f"({float(number)!r}f)"


def is_formula(node: Node, dtypes: Sequence[torch.dtype], device: torch.device) -> bool:
    """Whether it can be written, in a kernel for that device which reads and writes those types."""

    def fits(operand: Any) -> bool:
        value = value_of(operand)
        return (value.dtype in dtypes and value.device == device) if isinstance(value, Tensor) else is_number(operand)

    if node.target not in _FORMULAS or node.kwargs or not all(map(fits, (node, *_operands(node)))):
        return False
    return (value_of(node).dtype is torch.bool) == (node.target in _COMPARISONS)


def is_pointwise(node: Node, like: Tensor) -> bool:
    """Whether it is a formula of fixed size, in f32 and the 16-bit type of `like`."""
    fits = is_formula(node, (like.dtype, torch.float32), like.device)
    return fits and all(map(has_fixed_size, (node, *node.all_input_nodes)))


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


def _divides_by_logistic(node: Node) -> bool:
    """Whether its last operand is `exp(x) + 1`."""
    total = node.args[-1]
    is_sum = getattr(total, "target", None) is aten.add.Tensor and not total.kwargs
    return is_sum and total.args[1] == 1 and total.args[0].target is aten.exp.default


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
        names = [operand(part) if isinstance(part, Node) else literal(part) for part in _operands(node)]
        return self.name(self._template(node).format(*names), value_of(node).dtype)

    def _template(self, node: Node) -> str:
        is_small_power = node.target is aten.pow.Tensor_Scalar and node.args[1] in (2, 3)
        return " * ".join(["{0}"] * int(node.args[1])) if is_small_power else _FORMULAS[node.target]


class QuickStatements(Statements):
    """Values stay in f32, as in Inductor's kernels."""

    def name(self, expression: str, dtype: torch.dtype = torch.float32) -> str:
        return super().name(expression)

    def _template(self, node: Node) -> str:
        quick = _QUICK_LOGISTIC if _divides_by_logistic(node) else _QUICK
        return quick.get(node.target) or super()._template(node)
