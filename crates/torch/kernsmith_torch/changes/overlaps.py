"""Puts back the copy in `queue[1:] = queue[:-1].clone()`.

Inductor drops it as needless, and then writes in place over what it has yet to read. Verification would miss that
while the rows are equal, as in a queue that is still empty.
"""

import operator
from pathlib import Path

import torch
from torch import Tensor
from torch.fx import Graph, Node

from .nodes import name_of

_WRITES = ("copy", "put", "scatter", "index_add", "index_reduce")


def separate(graph: Graph, _: Path) -> None:
    """Gives each write a copy of any operand that is a view of its destination."""
    for node in list(graph.nodes):
        destination, *sources = node.args or (None,)
        if not isinstance(destination, Node) or not any(word in name_of(node) for word in _WRITES):
            continue

        def separated(source: Node, node: Node = node, destination: Node = destination) -> Node:
            value = source.meta.get("val")
            if not isinstance(value, Tensor) or _base(source) is not _base(destination):
                return source
            with graph.inserting_before(node), value.fake_mode:
                copy = graph.call_function(torch.ops.aten.clone.default, (source,))
                copy.meta["val"] = value.clone()
            return copy

        node.args = (destination, *torch.fx.map_arg(sources, separated))


def _base(node: Node) -> Node:
    while _is_view(node):
        node = node.all_input_nodes[0]
    return node


def _is_view(node: Node) -> bool:
    if node.target is operator.getitem:
        return _is_view(node.all_input_nodes[0])
    return bool(getattr(node.target, "is_view", False))
