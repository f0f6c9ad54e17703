"""What Dynamo knows about the nodes of its graph."""

from typing import Any

from torch import Tensor
from torch.fx import Node


def example(node: Any) -> Any:
    """A fake of its value, or `None` for an argument that is a constant."""
    return node.meta.get("example_value") if isinstance(node, Node) else None


def traced_size(size: Any) -> int:
    """A size that varies, as it was in the traced call, or 0. Comparing the size itself would add to Dynamo's guards."""
    return size if isinstance(size, int) else size.node.hint or 0


def is_unedited(node: Node) -> bool:
    return bool(example(node).is_inference() or example(node)._version == 0)


def allow_other_strides(node: Node) -> None:
    """Not every view of a tensor exists once its strides have changed."""
    for user in node.users:
        value = example(user)
        if isinstance(value, Tensor) and value.untyped_storage() is example(node).untyped_storage():
            if user.target == "view" and value.dtype is example(node).dtype:
                user.target = "reshape"
            allow_other_strides(user)
