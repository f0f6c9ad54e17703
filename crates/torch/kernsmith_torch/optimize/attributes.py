"""The tensors that a module holds beside its weights and buffers, such as a counter or a loss that it keeps."""

from collections.abc import Callable, Iterator
from typing import Any

from torch import Tensor
from torch.nn import Module, Parameter
from torch.utils._pytree import tree_map_only

from ..calls import walk

_PYTORCHS_OWN = frozenset(vars(Module()))
# A tensor of more elements is taken for a constant, unless it has been written to.
_LARGE = 1 << 20


def containers(module: Module) -> Iterator[Any]:
    """The lists and dictionaries that a call could edit."""
    for part in module.modules():
        yield from (vars(part), part._buffers)
        yield from (value for _, value in _own(part) if type(value) in (list, dict))


def cut_off(module: Module, as_leaf: Callable[[Tensor], Tensor]) -> None:
    """Replaces its attributes and buffers that have a gradient by leaves.

    A backward pass would else run on into the program's graph, and free it.
    """
    leaves: dict[int, Tensor] = {}

    def cut(tensor: Tensor) -> Tensor:
        return leaves.setdefault(id(tensor), as_leaf(tensor)) if _has_gradient(tensor) else tensor

    for part in module.modules():
        for holder, items in ((vars(part), _own(part)), (part._buffers, part._buffers.items())):
            for name, value in list(items):
                if any(_has_gradient(item) for _, item in _items(value)):
                    holder[name] = tree_map_only(Tensor, cut, value)


class Attributes:
    """Those that it held when this was made."""

    def __init__(self, module: Module) -> None:
        self._module, self._held = module, _by_name(module)
        self.writable = {name: tensor for name, tensor in self._held.items() if _may_be_written(tensor)}
        with_buffers = self._held | {f"the buffer {name}": buffer for name, buffer in module.named_buffers()}
        self.differentiable = {name: tensor for name, tensor in with_buffers.items() if _has_gradient(tensor)}

    def assigned(self) -> dict[str, Tensor]:
        """Those that it has been given since."""
        return {name: tensor for name, tensor in _by_name(self._module).items() if tensor is not self._held.get(name)}

    def values(self) -> dict[str, Tensor]:
        """Of all that may have changed."""
        copies = {name: tensor.detach().clone() for name, tensor in self.writable.items()}
        return copies | {name: tensor.detach() for name, tensor in self.assigned().items()}


def _may_be_written(tensor: Tensor) -> bool:
    # Neither an inference tensor nor `data` counts its writes.
    return bool(tensor.numel() <= _LARGE or tensor.is_inference() or tensor._version > 0)


def _has_gradient(tensor: Tensor) -> bool:
    return tensor.requires_grad and _is_plain(tensor)


def _own(part: Module) -> Iterator[tuple[str, Any]]:
    return ((name, value) for name, value in vars(part).items() if name not in _PYTORCHS_OWN)


def _by_name(module: Module) -> dict[str, Tensor]:
    held = {}
    for path, part in module.named_modules():
        for name, value in _own(part):
            for key, item in _items(value):
                if _is_plain(item):
                    held[f"the attribute {path}{'.' * bool(path)}{name}{key}"] = item
    return held


def _items(value: Any) -> Iterator[tuple[str, Tensor]]:
    if isinstance(value, Tensor):
        yield "", value
    elif isinstance(value, (list, tuple, dict)):
        # From the end, so that the latest item of a list that grows keeps its name.
        items = value.items() if isinstance(value, dict) else enumerate(value, -len(value))
        yield from ((f"[{key!r}]", item) for key, item in items if isinstance(item, Tensor))


def _is_plain(tensor: Tensor) -> bool:
    plain: list[Tensor] = []
    walk(tensor, plain)
    return bool(plain) and not (isinstance(tensor, Parameter) or tensor.is_meta or tensor.is_quantized)
