"""The kinds of input that a graph writes to, told by their uses in Dynamo's graph."""

import torch
from torch import Tensor
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_leaves

from .changes.nodes import example, name_of, with_subgraphs

_OVERWRITES = ("setitem", "copy_", "index_copy_")
_AUGMENTED = ("iadd", "isub", "imul", "itruediv", "ifloordiv", "imod", "ipow", "iand", "ior", "ixor")
_SWAPS = ("set_", "shallow_copy_data_")
_NORMS = ("batch_norm", "instance_norm")


def through_data(module: GraphModule) -> set[int]:
    """The positions of those that are written through `data`, which no version counts."""
    nodes = [node for part in with_subgraphs(module) for node in part.graph.nodes]
    taken = {example(node).untyped_storage() for node in nodes if node.target is torch._C._autograd._get_data_attr}
    written = taken.intersection(tensor.untyped_storage() for node in nodes for tensor in _written(node))
    inputs = enumerate(map(example, module.graph.find_nodes(op="placeholder")))
    return {index for index, value in inputs if isinstance(value, Tensor) and value.untyped_storage() in written}


def swaps_memory(module: GraphModule) -> bool:
    """As `weight.data = ...` does. That is the host's work, which no kernel orders and no CUDA graph replays."""
    nodes = (node for part in with_subgraphs(module) for node in part.graph.nodes)
    return any(_is_write(node) and name_of(node) in _SWAPS for node in nodes)


def is_cache(placeholder: Node) -> bool:
    """Whether it is written once, before it is read. A second run then fills it with the same values."""
    first = min(_uses(placeholder), default=None)
    if first is None or name_of(first) not in _OVERWRITES or first.args[0] is not placeholder:
        return False
    storage = example(placeholder).untyped_storage()
    writes = (node for node in placeholder.graph.nodes for it in _written(node) if it.untyped_storage() is storage)
    return list(writes) == [first]


def is_state(placeholder: Node) -> bool:
    """Whether its old value can reach a result. That of a cache, a norm's statistics or a counter cannot."""
    uses = _uses(placeholder)
    is_counter = len(uses) == 1 and not uses[0].users and uses[0].args[:1] == (placeholder,) and _is_write(uses[0])
    return not (is_counter or all(name_of(use) in _NORMS for use in uses) or is_cache(placeholder))


def _uses(placeholder: Node) -> list[Node]:
    """Of its values, and not only of its sizes."""
    return [use for use in placeholder.users if _is_write(use) or _tensors(use) or use.op == "output"]


def _tensors(nodes: object) -> list[Tensor]:
    values = tree_leaves([example(node) for node in tree_leaves(nodes)])
    return [value for value in values if isinstance(value, Tensor)]


def _is_write(node: Node) -> bool:
    name = name_of(node)
    is_in_place = name.endswith("_") and not name.endswith("__") and name not in ("and_", "or_")
    return node.op.startswith("call") and (is_in_place or name.strip("_") in ("setitem", *_AUGMENTED))


def _written(node: Node) -> list[Tensor]:
    return _tensors(node.args[:1] if _is_write(node) else node.kwargs.get("out"))
