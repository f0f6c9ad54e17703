"""Puts back the copies that Inductor drops as needless, and without which it reads what has been overwritten.

Verification would miss that while the old and the new values are equal, as in a queue that is still empty.
"""

import operator
from collections.abc import Collection
from pathlib import Path

from torch import Tensor
from torch.fx import Graph, Node, map_arg

from .formulas import add_call, aten, value_of
from .nodes import name_of

_WRITES = ("copy", "put", "scatter", "index_add", "index_reduce")


def restore(graph: Graph, _: Path, states: Collection[int], saved: Collection[int] | None) -> None:
    """The inputs at `states` are read and written. In training, those at `saved` are read by eager's backward pass."""
    inputs = graph.find_nodes(op="placeholder")
    positions = {node: getattr(node.meta.get("desc"), "idx", None) for node in inputs}
    is_backward = any(node.name.startswith("tangents") for node in inputs)
    if not is_backward:
        # AOTAutograd takes the place of a view that is returned from its strides and its offset.
        returned = set(map(_base, graph.output_node().all_input_nodes)) if saved is None else set()
        for node in inputs:
            if positions[node] in states and node not in returned:
                _read_from_a_copy(graph, node)
        if saved is not None:
            _save_copies(graph, {node for node in inputs if positions[node] not in saved})
    for node in list(graph.nodes):
        if any(word in name_of(node) for word in _WRITES) and node.args and isinstance(node.args[0], Node):
            _copy_views_of_destination(graph, node)


def _read_from_a_copy(graph: Graph, state: Node) -> None:
    """As for `before_last.copy_(last); last.copy_(x)`, whose writes Inductor makes in the order of the inputs."""
    with graph.inserting_before(min(state.users, default=graph.output_node())):
        copy = _copy(graph, state)
    for user in [user for user in state.users if user is not copy]:
        user.replace_input_with(state, copy)
        if name_of(user).partition(".")[0].endswith("_") and user.args[0] is copy:
            user.update_arg(0, state)


def _save_copies(graph: Graph, editable: set[Node]) -> None:
    """As for `x @ queue.clone()` or `(x - centre) ** 2`, if the program updates that buffer before `backward`."""
    output = graph.output_node()
    for result in output.all_input_nodes:
        if _base(result) in editable and isinstance(value_of(result), Tensor):
            with graph.inserting_before(output if result.op == "placeholder" else result.next):
                output.replace_input_with(result, _copy(graph, result))


def _copy_views_of_destination(graph: Graph, write: Node) -> None:
    """As for `queue[1:] = queue[:-1].clone()`."""
    destination, *sources = write.args

    def separated(source: Node) -> Node:
        is_view = isinstance(value_of(source), Tensor) and _base(source) is _base(destination)
        return _copy(graph, source) if is_view else source

    with graph.inserting_before(write):
        write.args = (destination, *map_arg(sources, separated))


def _copy(graph: Graph, node: Node) -> Node:
    return add_call(graph, value_of(node), aten.clone.default, node)


def _base(node: Node) -> Node:
    while _is_view(node):
        node = node.all_input_nodes[0]
    return node


def _is_view(node: Node) -> bool:
    if node.target is operator.getitem:
        return _is_view(node.all_input_nodes[0])
    return bool(getattr(node.target, "is_view", False))
