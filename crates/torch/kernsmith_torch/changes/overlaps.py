"""Puts back the copy in `queue[1:] = queue[:-1].clone()`.

Inductor drops it as needless, and then writes in place over what it has yet to read. Verification would miss that
while the rows are equal, as in a queue that is still empty.
"""

import operator
from pathlib import Path

from torch import Tensor
from torch.fx import Graph, Node, map_arg

from .formulas import add_call, aten, value_of
from .nodes import name_of

_WRITES = ("copy", "put", "scatter", "index_add", "index_reduce")


def separate(graph: Graph, _: Path) -> None:
    for node in list(graph.nodes):
        if any(word in name_of(node) for word in _WRITES) and node.args and isinstance(node.args[0], Node):
            _copy_views_of_destination(graph, node)


def _copy_views_of_destination(graph: Graph, write: Node) -> None:
    destination, *sources = write.args

    def separated(source: Node) -> Node:
        is_view = isinstance(value_of(source), Tensor) and _base(source) is _base(destination)
        return add_call(graph, value_of(source), aten.clone.default, source) if is_view else source

    with graph.inserting_before(write):
        write.args = (destination, *map_arg(sources, separated))


def _base(node: Node) -> Node:
    while _is_view(node):
        node = node.all_input_nodes[0]
    return node


def _is_view(node: Node) -> bool:
    if node.target is operator.getitem:
        return _is_view(node.all_input_nodes[0])
    return bool(getattr(node.target, "is_view", False))
