"""What Dynamo knows about the nodes of its graph."""

import copy
import operator
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node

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


def allow_other_strides(node: Node) -> None:
    """Not every view of a tensor exists once its strides have changed."""
    for user in node.users:
        value = example(user)
        if isinstance(value, Tensor) and value.untyped_storage() is example(node).untyped_storage():
            if user.target == "view" and value.dtype is example(node).dtype:
                user.target = "reshape"
            allow_other_strides(user)
