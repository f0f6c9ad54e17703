"""Runs one of a region's graphs eagerly, to find what it does and whether it may be compiled."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule

from .. import hidden_code, inner_outputs, turns
from ..calls import Modes
from ..changes import attention, checkpoints, static_cache
from ..changes.nodes import example
from ..eager_pass import RandomState
from ..gradients import with_views
from ..graph import Function, Graph
from ..saved_inputs import SavedInputs
from ..storages import is_dense, on_storage, overlap, shares_memory
from .verify import distance


class Observed:
    """One graph, while it is watched."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.traits = graph, graph.traits
        self.modes: Modes | None = None
        self.obstacle = hidden_code.why_not_compiled(graph.module)
        self._suits_cuda_graphs = _is_on_one_gpu(graph.module) and hidden_code.can_capture(graph.module)
        # For each output without gaps, its axes from the outermost in memory to the innermost.
        self.orders: dict[int, list[int]] = {}
        # The inputs that eager's backward pass reads.
        self.saved = checkpoints.inputs_read_again(graph.module)
        self._masks = attention.candidates(graph.module)
        self._check = attention.MaskCheck(graph.module, dict.fromkeys(self._masks, ""))

    def __call__(self, *inputs: Any) -> Sequence[Any]:
        owner = self.graph.owner
        if self.graph.key in owner.loaded:
            return self.graph(*inputs)
        turns.take()
        owner.calls += 1
        if self.graph.key in owner.verified:
            return self.graph.as_captured(*inputs)
        kinds = dict(zip(self._masks, self._check.kinds(inputs), strict=True))
        earlier = self.traits.masks if self.modes else kinds
        self.traits.masks = {mask: kind for mask, kind in kinds.items() if kind and earlier.get(mask) == kind}
        self.modes = Modes.current()
        tensors = {index: value for index, value in enumerate(inputs) if isinstance(value, Tensor)}
        devices = {tensor.device for tensor in tensors.values()}
        # Batch norm writes to its statistics without counting a version, so values are compared too.
        before = {i: t.detach().clone() for i, t in tensors.items() if not isinstance(t, torch.nn.Parameter)}
        random = RandomState(max(devices, key=lambda device: device.type, default=torch.device("cpu")))

        outputs, mutated = _run_counting_writes(self.graph.as_captured, inputs)

        mutated |= {
            i for i, value in before.items() if not torch.equal(value, tensors[i]) and distance(value, tensors[i])
        }
        mutated |= self.graph.written_inputs.through_data
        self.traits.mutated = sorted(mutated.union(self.traits.mutated))
        self.traits.is_random |= random.has_moved()
        self.traits.differentiable = [i for i, value in enumerate(outputs) if getattr(value, "requires_grad", False)]
        if owner.has_other_arguments and not static_cache.holds_all(self.graph.module, mutated):
            owner.obstacle = "its step writes to a tensor, through which the program would see that cache"
        returns_an_input = _views_any(outputs, inputs)
        self._check_aliases(inputs, returns_an_input)
        self.traits.can_capture = self._suits_cuda_graphs and not returns_an_input
        self.orders = {
            i: _order(value) for i, value in enumerate(outputs) if isinstance(value, Tensor) and is_dense(value)
        }
        self.traits.views, are_all_linked = _views_among(outputs, self.traits.differentiable)
        if not are_all_linked:
            self.obstacle = "its outputs overlap in memory, and autograd would miss an edit to one through another"
        self.traits.descents = inner_outputs.find(outputs, self.traits.differentiable, inputs)
        copies, saved = outputs[:], SavedInputs(inputs)
        for index in self.traits.differentiable:
            # A copy, which gets only the gradients that come from outside the graph.
            copies[index] = outputs[index].clone()
            copies[index].register_hook(functools.partial(self._flows, index, saved, outputs[index].grad_fn))
        return with_views(copies, outputs, self.traits.views)

    def _flows(self, index: int, saved: SavedInputs, node: Any, gradient: Tensor | None) -> None:
        if gradient is not None:
            self.traits.flowing = sorted({*self.traits.flowing, index})
            self.saved |= saved.behind(node)

    def _check_aliases(self, inputs: Sequence[Any], returns_an_input: bool) -> None:
        written = [inputs[index] for index in self.traits.mutated]
        if shares_memory(inputs, self.traits.mutated):
            self.obstacle = "it writes to an input that shares memory with another"
        elif self.graph.written_inputs.swaps_memory:
            self.obstacle = "it gives a tensor other memory, as `data = ...` does"
        elif any(isinstance(tensor, torch.nn.Parameter) for tensor in written):
            self.obstacle = "it writes to its own weights, so no call can be repeated"
        elif torch.is_grad_enabled() and any(tensor.requires_grad for tensor in written):
            self.obstacle = "it writes to a tensor that has a gradient"
        elif self.traits.differentiable and returns_an_input:
            self.obstacle = "it returns a view of an input in training"


def _is_on_one_gpu(module: GraphModule) -> bool:
    devices = {value.device for value in map(example, module.graph.nodes) if isinstance(value, Tensor)}
    return len(devices) == 1 and devices.pop().type == "cuda"


def _views_any(outputs: Sequence[Any], inputs: Sequence[Any]) -> bool:
    viewed = {value.untyped_storage().data_ptr() for value in outputs if isinstance(value, Tensor)} - {0}
    return any(value.untyped_storage().data_ptr() in viewed for value in inputs if isinstance(value, Tensor))


def _run_counting_writes(function: Function, inputs: Sequence[Any]) -> tuple[list[Any], set[int]]:
    """The outputs, and the inputs that were written to. An inference tensor has no version, so a twin counts for it."""
    with torch.inference_mode(False):
        twins = {i: _twin(v) for i, v in enumerate(inputs) if isinstance(v, Tensor) and v.is_inference()}
    inputs = [twins.get(index, value) for index, value in enumerate(inputs)]
    versions = {index: value._version for index, value in enumerate(inputs) if isinstance(value, Tensor)}
    outputs = list(function(*inputs))
    # The next graph's guards must meet inference tensors again.
    storages = {twin.untyped_storage().data_ptr() for twin in twins.values()}
    for index, value in enumerate(outputs):
        if isinstance(value, Tensor) and value.numel() and value.untyped_storage().data_ptr() in storages:
            with torch.inference_mode():
                outputs[index] = _twin(value)
    return outputs, {index for index, version in versions.items() if inputs[index]._version != version}


def _twin(tensor: Tensor) -> Tensor:
    return on_storage(tensor.untyped_storage(), tensor)


def _views_among(outputs: list[Any], indices: list[int]) -> tuple[list[list[int]], bool]:
    """Each of these outputs that is a view of what another one fills, with that other; and whether no others overlap."""

    def fills_storage(index: int) -> bool:
        tensor = outputs[index]
        return is_dense(tensor) and 0 < tensor.nbytes == tensor.untyped_storage().nbytes()

    groups: dict[int, list[int]] = {}
    for index in indices:
        groups.setdefault(id(_viewed(outputs[index])), []).append(index)
    views, are_all_linked = [], True
    for group in groups.values():
        base = next(filter(fills_storage, group), None)
        if base is not None and all(outputs[index].dtype is outputs[base].dtype for index in group):
            views += [[index, base] for index in group if index != base]
        elif len(group) > 1:
            are_all_linked &= not overlap([outputs[index] for index in group])
    return views, are_all_linked


def _viewed(tensor: Tensor) -> Tensor:
    """Its base, unless a function of the program's stands between them, as one does that reverses a gradient."""
    base, node = tensor._base, tensor.grad_fn
    while base is not None and node is not base.grad_fn:
        if node is None or not node.next_functions or isinstance(node, torch.autograd.function.BackwardCFunction):
            return tensor
        node = node.next_functions[0][0]
    return tensor if base is None else base


def _order(tensor: Tensor) -> list[int]:
    return sorted(range(tensor.dim()), key=lambda dim: -tensor.stride(dim))
