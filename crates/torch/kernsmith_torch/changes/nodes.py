"""What Dynamo knows about the nodes of its graph."""

import copy
import operator
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_leaves

# A fake's version misses writes through `data`, and in PyTorch 2.10 the assignment of a number.
_UNCOUNTED = (torch._C._autograd._get_data_attr, operator.setitem)


def with_subgraphs(module: GraphModule) -> Iterator[GraphModule]:
    return (part for part in module.modules() if isinstance(part, GraphModule))


def all_nodes(module: GraphModule) -> Iterator[Node]:
    """Those of its subgraphs too."""
    return (node for part in with_subgraphs(module) for node in part.graph.nodes)


def copy_of(module: GraphModule) -> GraphModule:
    """With copies of its subgraphs."""
    copied = GraphModule(module, copy.deepcopy(module.graph))
    for name, part in list(copied.named_children()):
        if isinstance(part, GraphModule):
            setattr(copied, name, copy_of(part))
            getattr(copied, name).meta.update(part.meta)
    return copied


def example(node: Any) -> Any:
    """A fake of its value, or `None` for an argument that is a constant."""
    return node.meta.get("example_value") if isinstance(node, Node) else None


def inputs_on(module: GraphModule, storages: Iterable[torch.UntypedStorage]) -> set[int]:
    """The positions of the graph's inputs whose fakes have one of these storages."""
    wanted, inputs = set(storages), enumerate(map(example, module.graph.find_nodes(op="placeholder")))
    return {index for index, value in inputs if isinstance(value, Tensor) and value.untyped_storage() in wanted}


def name_of(node: Node) -> str:
    """The same for a function and for the method of its name."""
    return str(getattr(node.target, "__name__", node.target))


def traced_size(size: Any) -> int:
    """A size that varies, as it was in the traced call, or 0. Comparing the size itself would add to Dynamo's guards."""
    return size if isinstance(size, int) else size.node.hint or 0


def is_unedited(node: Node) -> bool:
    value = example(node)
    graphs = [part.graph for part in with_subgraphs(node.graph.owning_module)]
    uncounted = (
        use for it in graphs for target in _UNCOUNTED for use in it.find_nodes(op="call_function", target=target)
    )
    edited = (example(use.args[0]) for use in uncounted)
    if any(isinstance(other, Tensor) and other.untyped_storage() is value.untyped_storage() for other in edited):
        return False
    return bool(value.is_inference() or value._version == 0)


def _views(node: Node, storage: torch.UntypedStorage) -> Iterator[Node]:
    """Its views and theirs, with the tuples that hold some, as a `split` does."""
    for user in node.users:
        values = tree_leaves(example(user))
        if any(isinstance(value, Tensor) and value.untyped_storage() is storage for value in values):
            yield user
            yield from _views(user, storage)


def needs_its_strides(node: Node) -> bool:
    return any(name_of(view).startswith("as_strided") for view in _views(node, example(node).untyped_storage()))


def allow_other_strides(node: Node) -> None:
    """Not every view of a tensor exists once its strides have changed."""
    for view in _views(node, example(node).untyped_storage()):
        if view.target == "view" and example(view).dtype is example(view.args[0]).dtype:
            view.target = "reshape"


def with_gradients(module: GraphModule, idle: Collection[int]) -> set[Node]:
    """The nodes that a gradient reaches, if none comes from the outputs at `idle`."""
    results = enumerate(module.graph.output_node().args[0])
    wanted, reached = {node for index, node in results if index not in idle}, set()
    for node in reversed(module.graph.nodes):
        values = tree_leaves(example(node))
        # The node of an earlier rewrite may have no example.
        if node in wanted and any(value is None or getattr(value, "requires_grad", False) for value in values):
            reached.add(node)
            wanted.update(node.all_input_nodes)
    return reached
