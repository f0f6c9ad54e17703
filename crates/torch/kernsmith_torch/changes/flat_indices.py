"""Flattens what `argmax` or `argmin` searches as a whole. Inductor would count in the order of memory."""

from pathlib import Path

from torch.fx import Graph

from .formulas import add_call, aten, value_of


def flatten(graph: Graph, _: Path) -> None:
    for target in (aten.argmax.default, aten.argmin.default):
        for node in graph.find_nodes(op="call_function", target=target):
            searched, dim, keeps_dims = (*node.args, None, None)[:3]
            if dim is None and value_of(searched).dim() > 1:
                with graph.inserting_before(node):
                    flat = add_call(graph, value_of(node), aten.reshape.default, searched, [-1])
                    index = add_call(graph, value_of(node), target, flat)
                    shape = [1] * value_of(searched).dim() * bool(keeps_dims)
                    node.replace_all_uses_with(add_call(graph, value_of(node), aten.reshape.default, index, shape))
                graph.erase_node(node)
