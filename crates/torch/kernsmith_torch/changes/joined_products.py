"""Joins the layers that share an input, such as Q, K and V, into one product.

A low-rank addend, as LoRA's `B(A(x))`, joins it too: `A(x)` is appended to the input and `B` to the weight, so that the
addend is never written out.
"""

import operator
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node

from .nodes import allow_other_strides, example, is_unedited, needs_its_strides, traced_size, with_gradients

_linear = torch._C._nn.linear
_MOST_RANK = 128
# The weights are copied at every call, which must cost little beside the product. One whose result is too small to fill
# a GPU gains more, and need only have as many rows as its depth.
_LEAST_ROWS_PER_DEPTH, _SMALL_RESULT = 8, 1 << 21


@dataclass
class _Layer:
    product: Node
    # The product, or its sum with `scale * linear(thin, up)`.
    result: Node
    thin: Node | None = None
    up: Node | None = None
    scale: float = 1.0


class _GradientOfUps(torch.autograd.Function):
    """The weight that they are part of is frozen, and its whole gradient would cost as much as the product."""

    @staticmethod
    def forward(ctx: Any, result: Tensor, thin: Tensor, _: Tensor) -> Tensor:
        ctx.save_for_backward(thin)
        return result.view_as(result)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, Tensor]:
        return gradient, None, gradient.flatten(0, -2).t() @ ctx.saved_tensors[0].flatten(0, -2)


def joined(rows: Tensor, layers: list[Any], dtype: torch.dtype) -> Any:
    """Each layer is its weight, bias, thin input, second weight and scale, of which all but the first may be `None`."""
    rows, widths = rows.to(dtype), [len(weight) for weight, *_ in layers]
    weight, bias = torch.cat([weight.to(dtype) for weight, *_ in layers]), None
    if any(layer[1] is not None for layer in layers):
        parts = zip(layers, widths, strict=True)
        bias = torch.cat([rows.new_zeros(width) if layer[1] is None else layer[1].to(dtype) for layer, width in parts])
    thins, ups = [], []
    for index, (_, _, thin, up, scale) in enumerate(layers):
        if thin is not None:
            thins.append(thin.to(dtype) * scale)
            ups.append(torch.constant_pad_nd(up.to(dtype), (0, 0, sum(widths[:index]), sum(widths[index + 1 :]))))
    if not thins:
        return _linear(rows, weight, bias).split(widths, -1)
    thin, up = torch.cat(thins, -1), torch.cat(ups, 1)
    result = _linear(torch.cat([rows, thin], -1), torch.cat([weight, up.detach()], 1), bias)
    return _GradientOfUps.apply(result, thin, up).split(widths, -1)


def join(module: GraphModule, idle: Collection[int] = ()) -> int:
    """Edits the graph, and returns the number of joined products. The outputs at `idle` get no gradient."""
    trained = with_gradients(module, idle)
    # Thin layers come first, since the others need them.
    count = _join(module, trained, are_thin=True) + _join(module, trained, are_thin=False)
    module.recompile()
    return count


def _is_layer(node: Any) -> bool:
    if not isinstance(node, Node) or node.target is not _linear or node.kwargs:
        return False
    has_weights = all(part is None or part.op == "placeholder" for part in node.args[1:])
    shape = example(node.args[1]).shape if has_weights else ()
    is_aligned = len(shape) == 2 and all(isinstance(size, int) and size % 8 == 0 for size in shape)
    return is_aligned and example(node).dim() > 1 and all(map(is_unedited, (node, *node.all_input_nodes)))


def _input(product: Node) -> Node:
    """Before casts that the product undoes."""
    node = product.args[0]
    while node.target in ("to", "float") and example(node.args[0]).dtype is example(product).dtype:
        if (
            example(node).dtype not in (torch.float32, example(product).dtype)
            or example(node).device != example(node.args[0]).device
            or not is_unedited(node.args[0])
        ):
            break
        node = node.args[0]
    source: Node = node
    return source


def _layer(product: Node) -> _Layer:
    total = next(iter(product.users), product)
    if len(product.users) > 1 or total.target is not operator.add or example(product.args[1]).requires_grad:
        return _Layer(product, product)
    addend, scale = total.args[total.args[0] is product], 1.0
    is_scaled = getattr(addend, "target", None) is operator.mul and isinstance(addend.args[1], (int, float))
    if is_scaled and isinstance(example(addend), Tensor) and is_unedited(addend):
        addend, scale = addend.args
    if not _is_layer(addend) or any(addend.args[2:]) or example(addend.args[1]).shape[1] > _MOST_RANK:
        return _Layer(product, product)
    kinds = {(example(node).dtype, str(example(node).shape), example(node).requires_grad) for node in (addend, total)}
    is_alike = len(kinds) == 1 and (example(product).dtype, str(example(product).shape)) == kinds.pop()[:2]
    return (
        _Layer(product, total, addend.args[0], addend.args[1], scale)
        if is_alike and is_unedited(total)
        else _Layer(product, product)
    )


def _join(module: GraphModule, trained: set[Node], are_thin: bool) -> int:
    graph = module.graph
    # What the program gets must keep its strides.
    returned = {
        value.untyped_storage() for value in map(example, graph.output_node().args[0]) if isinstance(value, Tensor)
    }
    groups: dict[Any, list[list[_Layer]]] = {}
    for product in (node for node in graph.nodes if node.users and _is_layer(node)):
        layer, result, weight = _layer(product), example(product), example(product.args[1])
        elements = traced_size(result.numel())
        is_thin = len(weight) <= _MOST_RANK and all(user.target is _linear for user in product.users)
        is_worth_it = is_thin == are_thin and elements >= weight.numel() * (
            1 if elements <= _SMALL_RESULT else _LEAST_ROWS_PER_DEPTH
        )
        is_returned = example(layer.result).untyped_storage() in returned
        if is_worth_it and not is_returned and not needs_its_strides(layer.result):
            # A weight that eager gives no gradient would get zeros from a shared product, and an optimizer would decay it.
            gradients = result.requires_grad, weight.requires_grad, product in trained
            kind = groups.setdefault((_input(product), result.dtype, gradients), [[]])
            # An addend that is made later, as after a dropout of its own, starts another product.
            if kind[-1] and (layer.result < kind[-1][0].result or (layer.thin and layer.thin > kind[-1][0].result)):
                kind.append([])
            kind[-1].append(layer)
    count = 0
    for layers in (layers for kind in groups.values() for layers in kind):
        first = layers[0]
        width, depth = example(first.product.args[1]).shape
        # Appending to the input copies it, which for one layer pays only if its result is the larger.
        if len(layers) == 1 and not (first.thin and width > depth):
            continue
        with graph.inserting_before(first.result):
            parts = [(*(*each.product.args[1:], None)[:2], each.thin, each.up, each.scale) for each in layers]
            results = graph.call_function(joined, (_input(first.product), parts, example(first.product).dtype))
            nodes = [graph.call_function(operator.getitem, (results, index)) for index in range(len(layers))]
        for layer, node in zip(layers, nodes, strict=True):
            node.meta = layer.result.meta
            layer.result.replace_all_uses_with(node)
            allow_other_strides(node)
        count += 1
    return count
