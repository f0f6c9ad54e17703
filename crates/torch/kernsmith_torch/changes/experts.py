"""Reads the weights of a mixture's chosen experts where they are.

When it decodes, Transformers computes `bmm(weights[chosen], rows)`, which copies a matrix for each row and then reads the
copy. That becomes a sum that Inductor fuses with the indexing. If many rows share an expert, it becomes a grouped product
instead, which reads each expert once and which kernsmith's kernels can serve.
"""

import operator

import torch
from torch import Tensor
from torch.fx import GraphModule, Node

from .nodes import example, name_of, traced_size

_PRODUCTS = (torch.bmm, torch.matmul, operator.matmul)
# What PyTorch's grouped kernel asks for. On other GPUs it loops over the groups on the host.
_GROUPED_CAPABILITIES, _MOST_EXPERTS, _ALIGNMENT = (9, 10), 1023, 8


def read_in_place(module: GraphModule) -> int:
    """Edits the graph, and returns the number of products changed."""
    graph, changed = module.graph, 0
    sortings: dict[tuple[Node, int], Node] = {}
    for node in list(graph.nodes):
        side = _side_of_weights(node)
        if side is None:
            continue
        copy, rows = node.args[side], node.args[1 - side]
        weights, chosen = copy.args
        # They are read where they were copied, in case the program then writes to either.
        if any(map(_may_write, _between(copy, node))):
            continue
        with graph.inserting_before(node):
            if _can_group(example(weights)) and _repays_sorting(example(chosen), len(example(weights))):
                key = chosen, len(example(weights))
                if key not in sortings or any(map(_may_write, _between(sortings[key], node))):
                    sortings[key] = graph.call_function(_sorting, key)
                result = graph.call_function(_grouped, (weights, sortings[key], rows, side))
            else:
                result = graph.call_function(_summed, (weights, chosen, rows, side))
        result.meta = node.meta
        node.replace_all_uses_with(result)
        graph.erase_node(node)
        graph.erase_node(copy)
        changed += 1
    module.recompile()
    return changed


def _side_of_weights(node: Node) -> int | None:
    """Which factor is `weights[chosen]`, if the other has one vector for each of those matrices."""
    if node.target not in _PRODUCTS or node.kwargs or len(node.args) != 2 or example(node).requires_grad:
        return None
    for side, copy in enumerate(node.args):
        if not isinstance(copy, Node) or copy.target is not operator.getitem or len(copy.users) > 1:
            continue
        weights, chosen, rows = tensors = [example(part) for part in (*copy.args, node.args[1 - side])]
        if [tensor.dim() if isinstance(tensor, Tensor) else None for tensor in tensors] != [3, 1, 3]:
            continue
        is_fixed = all(isinstance(size, int) for size in (*weights.shape, *rows.shape[1:]))
        is_paired = str(rows.shape[0]) == str(chosen.shape[0]) and chosen.dtype in (torch.int32, torch.int64)
        is_alike = weights.dtype == example(node).dtype == rows.dtype and weights.device == chosen.device
        if is_fixed and is_paired and is_alike and weights.is_floating_point() and rows.shape[2 - side] == 1:
            return side
    return None


def _between(first: Node, last: Node) -> list[Node]:
    nodes = [first.next]
    while nodes[-1] is not last:
        nodes.append(nodes[-1].next)
    return nodes[:-1]


def _may_write(node: Node) -> bool:
    name = name_of(node).removesuffix(".default")
    is_augmented = name.startswith("i") and node.target is getattr(operator, name, None) and hasattr(operator, name[1:])
    return name.endswith("_") or name == "setitem" or is_augmented or "out" in node.kwargs


def _can_group(weights: Tensor) -> bool:
    if not weights.is_cuda or torch.cuda.get_device_capability(weights.device)[0] not in _GROUPED_CAPABILITIES:
        return False
    is_aligned = weights.storage_offset() == 0 and all(size % _ALIGNMENT == 0 for size in weights.shape[1:])
    return weights.dtype == torch.bfloat16 and weights.is_contiguous() and is_aligned and len(weights) <= _MOST_EXPERTS


def _repays_sorting(chosen: Tensor, experts: int) -> bool:
    """With half as many rows as experts, about a fifth of the rows meet an expert that another has read."""
    return 2 * traced_size(chosen.shape[0]) >= experts


def _sorting(chosen: Tensor, experts: int) -> tuple[Tensor, Tensor, Tensor]:
    """The rows in the order of their experts, each row's place in that order, and the groups' ends."""
    chosen = chosen % experts
    order = chosen.argsort(stable=True)
    ends = (chosen <= torch.arange(experts, device=chosen.device)[:, None]).sum(1, dtype=torch.int32)
    return order, order.argsort(stable=True), ends


def _grouped(weights: Tensor, sorting: tuple[Tensor, Tensor, Tensor], rows: Tensor, side: int) -> Tensor:
    order, places, ends = sorting
    products = torch._grouped_mm(rows.squeeze(2 - side)[order].contiguous(), weights if side else weights.mT, ends)
    return products[places].unsqueeze(2 - side)


def _summed(weights: Tensor, chosen: Tensor, rows: Tensor, side: int) -> Tensor:
    wide = torch.promote_types(weights.dtype, torch.float32)
    return (weights[chosen].to(wide) * rows.mT.to(wide)).sum(2 - side, keepdim=True).to(weights.dtype)
