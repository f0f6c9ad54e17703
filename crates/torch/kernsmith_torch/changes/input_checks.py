"""Puts back the checks of values that PyTorch's kernels make, and that Inductor's code leaves out or dies of.

Inductor counts every negative index from the end, so a label of -1 would pass for the last class. On the CPU, an index
that is too large ends the process if several threads are at work, and so does an integer division by zero.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_leaves

from . import loss
from .nodes import example, name_of, with_subgraphs

_INDEX_TYPES = (torch.int32, torch.int64)
_CLASS_LOSSES = (loss.CROSS_ENTROPY, torch.nn.functional.nll_loss)
# These take a tensor, a dimension and an index.
_FROM_THE_START = ("gather", "index_select", "index_add", "scatter", "scatter_add", "scatter_reduce")
_DIVISIONS = ("floordiv", "ifloordiv", "floor_divide", "mod", "imod", "remainder", "fmod", "div", "divide")

_library = torch.library.Library("kernsmith", "FRAGMENT")
_library.define("checked(Tensor values, Tensor is_valid) -> Tensor")


def _checked(values: Tensor, is_valid: Tensor) -> Tensor:
    """Whatever reads the result runs after the check."""
    if not is_valid:
        raise ValueError("an index or a divisor is out of range")
    return values.clone()


_library.impl("checked", _checked, "CompositeExplicitAutograd")
torch.library.register_fake("kernsmith::checked", lambda values, _: values.clone(), lib=_library)
CHECKED = torch.ops.kernsmith.checked.default


def add(module: GraphModule) -> None:
    """Edits the graph. On the CPU a failed check raises, and on a GPU it is a device-side assertion, as PyTorch's is."""
    for part in with_subgraphs(module):
        for node in list(part.graph.nodes):
            if node.op in ("call_function", "call_method") and isinstance(example(node), Tensor | None):
                _check(node)
        part.recompile()


def _check(node: Node) -> None:
    def argument(position: int, name: str, default: Any = None) -> Any:
        return node.args[position] if position < len(node.args) else node.kwargs.get(name, default)

    def replace(position: int, name: str, check: Callable[..., Any], *others: Any) -> None:
        with node.graph.inserting_before(node):
            checked = node.graph.call_function(check, (argument(position, name), *others))
        node.update_arg(position, checked) if position < len(node.args) else node.update_kwarg(name, checked)

    name, first = name_of(node).removesuffix("_"), argument(0, "input")
    tensors = [value for value in map(example, (first, node)) if isinstance(value, Tensor)]
    is_on_cpu = bool(tensors) and all(tensor.is_cpu for tensor in tensors)
    if node.target is torch.nn.functional.embedding:
        replace(0, "input", _index, argument(1, "weight"), 0)
    elif node.target is torch.embedding:
        replace(1, "indices", _index, argument(0, "weight"), 0)
    elif node.target in _CLASS_LOSSES:
        replace(1, "target", _target, first, argument(4, "ignore_index", -100))
    elif node.target is torch.nn.functional.one_hot:
        replace(0, "input", _hot, argument(1, "num_classes", -1))
    elif node.target is torch.nn.functional.binary_cross_entropy:
        replace(0, "input", _probability)
        replace(1, "target", _probability)
    elif not _is_pytorchs(node):
        return
    # On a GPU, `index_copy` is left for the thin products to find, which write to a cache with it.
    elif name in _FROM_THE_START or (is_on_cpu and name == "index_copy"):
        replace(2, "index", _index, first, argument(1, "dim"))
    elif not is_on_cpu:
        return
    elif name == "index_fill":
        replace(2, "index", _index, first, argument(1, "dim"), True)
    elif name == "take":
        replace(1, "index", _index, first, None, True)
    elif name in ("getitem", "setitem", "index_put"):
        if any(_is_index(example(part)) for part in tree_leaves(argument(1, "indices"))):
            replace(1, "indices", _subscripts, first)
    elif name in _DIVISIONS and _is_integer(example(node)) and _is_integer(example(argument(1, "other"))):
        replace(1, "other", _divisor)


def _is_pytorchs(node: Node) -> bool:
    """A program's own operator may have the name of one of PyTorch's."""
    return node.op == "call_method" or getattr(node.target, "__module__", None) in ("torch", "_operator")


def _is_index(value: Any) -> bool:
    return isinstance(value, Tensor) and value.dtype in _INDEX_TYPES


def _is_integer(value: Any) -> bool:
    return isinstance(value, Tensor) and not (value.is_floating_point() or value.is_complex())


def _required(values: Tensor, are_valid: Tensor) -> Tensor:
    result: Tensor = CHECKED(values, are_valid.all())
    return result


def _index(index: Any, indexed: Tensor, dim: int | None, may_be_negative: bool = False) -> Any:
    if not _is_index(index):
        return index
    length = indexed.numel() if dim is None or not indexed.dim() else indexed.size(dim)
    if index.is_cpu:
        return _required(index, (index >= (-length if may_be_negative else 0)) & (index < length))
    # Inductor's own assertion then fails.
    return index.masked_fill(index < 0, length)


def _target(target: Tensor, logits: Tensor, ignored: int) -> Tensor:
    if not _is_index(target):
        return target
    classes = logits.size(min(1, logits.dim() - 1))
    if target.is_cpu:
        return _required(target, (target >= 0) & (target < classes) | (target == ignored))
    return target.masked_fill((target < 0) & (target != ignored), classes + abs(ignored))


def _subscripts(subscripts: Any, indexed: Tensor) -> tuple[Any, ...]:
    parts = list(subscripts) if isinstance(subscripts, (tuple, list)) else [subscripts]

    def dims_of(part: Any) -> int:
        is_mask = isinstance(part, Tensor) and part.dtype in (torch.bool, torch.uint8)
        return part.dim() if is_mask else int(not (part is None or part is Ellipsis or isinstance(part, bool)))

    dim = 0
    for position, part in enumerate(parts):
        if part is Ellipsis:
            dim = indexed.dim() - sum(map(dims_of, parts[position:]))
        elif _is_index(part) and part.dim():
            parts[position] = _index(part, indexed, dim, may_be_negative=True)
        dim += dims_of(part)
    return tuple(parts)


def _divisor(divisor: Tensor) -> Tensor:
    return _required(divisor, divisor != 0)


def _hot(index: Tensor, classes: int) -> Tensor:
    torch._assert_async(((index >= 0) & ((index < classes) | (classes < 0))).all(), "a class is out of range")
    return index


def _probability(values: Tensor) -> Tensor:
    torch._assert_async(((values >= 0) & (values <= 1)).all(), "a probability is not between 0 and 1")
    return values
