"""Calling a module again and again on one real input, forward and backward, without the program noticing."""

import contextlib
import copy
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch.utils import _pytree as pytree

from .. import intercept, structure
from ..calls import Modes, walk
from ..changes import static_cache
from ..eager_pass import RandomState
from ..storages import is_dense
from .attributes import Attributes, containers, cut_off


@dataclass
class Outcome:
    """All that the program could see of a call, by name: outputs, gradients, and what the call wrote to."""

    tensors: dict[str, Tensor | None]
    # The outputs' containers, types and strides, and the state of the random generators afterwards.
    form: Any = None


def outputs_by_name(output: Any) -> dict[str, Tensor]:
    tensors: list[Tensor] = []
    walk(output, tensors)
    return {f"output {index}": tensor for index, tensor in enumerate(tensors)}


def detached(value: Any, with_objects: bool) -> Any:
    """Arguments cut off from the program's autograd graph, and safe from what it writes to them later."""
    copies: dict[int, Any] = {}

    def cut(leaf: Any) -> Any:
        if id(leaf) in copies:
            return copies[id(leaf)]
        if isinstance(leaf, Tensor):
            plain = leaf.detach()
            copies[id(leaf)] = (plain.clone() if is_dense(plain) else plain).requires_grad_(leaf.requires_grad)
            return copies[id(leaf)]
        holder = copies[id(leaf)] = _shallow_copy(leaf) if with_objects else leaf
        if holder is not leaf:
            vars(holder).update(pytree.tree_map(cut, vars(leaf)))
        return holder

    return pytree.tree_map(cut, value)


def _shallow_copy(value: Any) -> Any:
    """Of an object whose attributes are part of a call, such as a cache. Anything else is shared with the program."""
    is_more_than_attributes = (
        callable(value) or isinstance(value, (dict, list, tuple)) or hasattr(type(value), "__del__")
    )
    if is_more_than_attributes or not getattr(value, "__dict__", None):
        return value
    try:
        other = copy.copy(value)
    except Exception:
        return value
    return value if vars(other) is vars(value) else other


def _as_leaf(tensor: Tensor) -> Tensor:
    return tensor.detach().requires_grad_()


class Replay:
    def __init__(
        self,
        module: Module,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        gradients: dict[str, float],
        is_kept: bool = False,
    ) -> None:
        """`gradients` has the size of the gradient that the program sends to each output, and to each kept tensor.

        A call that `is_kept` while the program runs on needs its own copies of objects such as caches.
        """
        self.module, self.gradients, self.modes = module, gradients, Modes.current()
        self.args, self.kwargs = detached((args, kwargs), with_objects=is_kept)
        self.inputs: list[Tensor] = []
        walk((self.args, self.kwargs), self.inputs)
        self.device = structure.device_of(module, self.inputs)
        self._seeds: dict[Any, Tensor] = {}

    @contextlib.contextmanager
    def undone(self, as_leaf: Callable[[Tensor], Tensor] = _as_leaf) -> Iterator[Attributes]:
        """Puts back the module's attributes and buffers, the arguments, and the random generators."""
        holders = list(containers(self.module))
        walk((self.args, self.kwargs), [], holders)
        holders = [holder for holder in holders if type(holder) in (list, dict)]
        contents = [holder.copy() for holder in holders]
        cut_off(self.module, as_leaf)
        attributes = Attributes(self.module)
        tensors = [*self.inputs, *self.module.buffers(), *attributes.writable.values()]
        tensors = [tensor for tensor in tensors if 0 not in tensor.stride()]
        values, generators = [tensor.detach().clone() for tensor in tensors], RandomState(self.device)
        try:
            yield attributes
        finally:
            for holder, content in zip(holders, contents, strict=True):
                holder.clear()
                (holder.extend if isinstance(holder, list) else holder.update)(content)
            for tensor, value in zip(tensors, values, strict=True):
                # Its memory may be a file's that is mapped for reading.
                if not torch.equal(tensor, value):
                    # Through `data`, so that an earlier operator which saved this tensor still accepts it.
                    with torch.inference_mode(tensor.is_inference()):
                        tensor.data.copy_(value)
            generators.restore()

    def run(self, handler: intercept.Handler | None, attributes: Attributes) -> tuple[Any, dict[str, Tensor | None]]:
        """The output and the gradients, inside `undone`. With no handler it is the plain module."""
        with self.modes.restored(), intercept.inside(handler):
            output = self.module(*self.args, **self.kwargs)
            torch.clear_autocast_cache()
            return output, self.backward(output, attributes, self.inputs)

    def backward(self, output: Any, attributes: Attributes, inputs: list[Tensor]) -> dict[str, Tensor | None]:
        if not self.gradients:
            return {}
        results = outputs_by_name(output)
        if not results.keys() >= self.gradients.keys():
            results |= attributes.assigned()
        named = dict(self.module.named_parameters()) | attributes.differentiable
        named |= {f"input {index}": tensor for index, tensor in enumerate(inputs)}
        leaves = {name: tensor for name, tensor in named.items() if tensor.requires_grad}
        roots = {name: results[name] for name in self.gradients if name in results}
        seeds = list(map(self._seed, roots, roots.values()))
        del results
        with self.modes.without_autocast().restored():
            gradients = torch.autograd.grad(list(roots.values()), list(leaves.values()), seeds, allow_unused=True)
        return {f"the gradient of {name}": gradient for name, gradient in zip(leaves, gradients, strict=True)}

    def _seed(self, name: str, output: Tensor) -> Tensor:
        """Random, of the real gradient's size, and exact in every type so that all precisions get the same."""
        key = (name, output.shape, output.dtype)
        if key not in self._seeds:
            generator = torch.Generator(output.device).manual_seed(zlib.crc32(name.encode()))
            steps = torch.randint(-4, 4, output.shape, generator=generator, device=output.device, dtype=torch.int8)
            scale = 2.0 ** round(float(torch.tensor(self.gradients[name]).log2()) - 1)
            self._seeds[key] = (steps.to(output.dtype) + 0.5) * scale
        return self._seeds[key]

    def outcome(self, handler: intercept.Handler | None) -> Outcome:
        with self.undone() as attributes:
            with static_cache.generating():
                output, gradients = self.run(handler, attributes)
            return self.collect(output, gradients, attributes, (self.args, self.kwargs))

    def collect(
        self, output: Any, gradients: dict[str, Tensor | None], attributes: Attributes, arguments: Any
    ) -> Outcome:
        outputs = outputs_by_name(output)
        inputs: list[Tensor] = []
        forms = [walk(output, []), walk(arguments, inputs)]
        tensors: dict[str, Tensor | None] = {name: tensor.detach() for name, tensor in outputs.items()}
        tensors |= {f"the buffer {name}": tensor.detach().clone() for name, tensor in self.module.named_buffers()}
        tensors |= attributes.values()
        tensors |= {f"input {index} afterwards": tensor.detach().clone() for index, tensor in enumerate(inputs)}
        strides = [[step for step, size in zip(t.stride(), t.shape, strict=True) if size > 1] for t in outputs.values()]
        generators = [bytes(state.tolist()) for state in RandomState(self.device).states]
        form = {"kinds of outputs": forms, "strides": strides, "random numbers": generators}
        return Outcome(tensors | gradients, form)
