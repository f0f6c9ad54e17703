"""The kinds of input that a graph writes to, told by their uses in Dynamo's graph."""

import torch
from torch import Tensor
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_leaves

from .changes.nodes import all_nodes, example, inputs_on, name_of

_OVERWRITES = ("setitem", "copy_", "index_copy_")
_AUGMENTED = ("iadd", "isub", "imul", "itruediv", "ifloordiv", "imod", "ipow", "iand", "ior", "ixor")
_SWAPS = ("set_", "shallow_copy_data_")
_NORMS = ("batch_norm", "instance_norm")


class WrittenInputs:
    """Numbers are positions among the graph's inputs."""

    def __init__(self, module: GraphModule) -> None:
        self._inputs = module.graph.find_nodes(op="placeholder")
        self._writes: dict[torch.UntypedStorage, list[Node]] = {}
        nodes = list(all_nodes(module))
        for node in nodes:
            for tensor in _written(node):
                self._writes.setdefault(tensor.untyped_storage(), []).append(node)
        taken = {example(node).untyped_storage() for node in nodes if node.target is torch._C._autograd._get_data_attr}
        # No version counts these writes.
        self.through_data = inputs_on(module, taken.intersection(self._writes))
        # As `weight.data = ...` does. That is the host's work, which no kernel orders and no CUDA graph replays.
        self.swaps_memory = any(_is_write(node) and name_of(node) in _SWAPS for node in nodes)

    def is_cache(self, index: int) -> bool:
        """Whether it is written once, before it is read. A second run then fills it with the same values."""
        placeholder = self._inputs[index]
        first = min(_uses(placeholder), default=None)
        if first is None or name_of(first) not in _OVERWRITES or first.args[0] is not placeholder:
            return False
        return self._writes[example(placeholder).untyped_storage()] == [first]

    def is_state(self, index: int) -> bool:
        """Whether its old value can reach a result. That of a cache, a norm's statistics or a counter cannot."""
        placeholder = self._inputs[index]
        uses = _uses(placeholder)
        is_counter = len(uses) == 1 and not uses[0].users and uses[0].args[:1] == (placeholder,) and _is_write(uses[0])
        return not (is_counter or all(name_of(use) in _NORMS for use in uses) or self.is_cache(index))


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
