"""The graphs that Dynamo captures in a region. Each runs compiled if it was verified, and eagerly if not."""

import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule

from . import gradients, hidden_code, returned_inputs, shortcut, side_effects, turns, warm_up
from .calls import Modes, digest
from .changes import attention, checkpoints, inductor, loss
from .changes.cuda_graphs import Replayer
from .rewind import Rewind, to_copy
from .settings import first_line, note_applied, warn_once
from .storages import shares_memory
from .written_inputs import WrittenInputs

Function = Callable[..., Sequence[Any]]


@dataclass
class Traits:
    """What running a graph showed about it. Numbers are positions among its inputs, outputs or nodes."""

    # The inputs that it writes to, and the outputs that are differentiable.
    mutated: list[int] = field(default_factory=list)
    differentiable: list[int] = field(default_factory=list)
    # The outputs to which the program sends a gradient. The compiled backward pass starts from these alone.
    flowing: list[int] = field(default_factory=list)
    is_random: bool = False
    can_capture: bool = False
    # The attention masks that hid nothing, or only the future, on every call.
    masks: dict[str, str] = field(default_factory=dict)
    # What the compiled code assumes about the sizes that vary, as a Python expression.
    guard: str | None = None
    # The outputs that are logits, of which the compiled code returns only the makings.
    deferred: list[int] = field(default_factory=list)
    # Pairs of differentiable outputs, of which the first is a view of the second.
    views: list[list[int]] = field(default_factory=list)
    # Such pairs, of which the second is computed from the first.
    descents: list[list[int]] = field(default_factory=list)


def _as_captured(module: GraphModule) -> Function:
    function: Function = checkpoints.for_eager(module).forward
    return function


class Graph:
    def __init__(self, owner: "Graphs", key: str, module: GraphModule, traits: Traits) -> None:
        self.owner, self.key, self.module, self.traits = owner, key, module, traits
        inputs = module.graph.find_nodes(op="placeholder")
        examples = [node.meta["example_value"] for node in inputs]
        self.sizes = [index for index, value in enumerate(examples) if not isinstance(value, Tensor)]
        self.wanting = [index for index, value in enumerate(examples) if getattr(value, "requires_grad", False)]
        # Dynamo marks weights, buffers and whatever else keeps its address from call to call.
        self.resident = [
            index
            for index, node in enumerate(inputs)
            if isinstance(examples[index], torch.nn.Parameter)
            or node.meta.get("tensor_dict", {}).get("_dynamo_static_input_type")
        ]
        self.arguments = set(range(len(inputs))).difference(self.resident, self.sizes)
        self._is_on_cpu = all(value.is_cpu for value in examples if isinstance(value, Tensor))
        self.compiled: Function | None = None
        self.replayer: Replayer | None = None
        self.has_run = False
        self._verdicts: dict[tuple[int, ...], bool] = {}

    def load(self, folder: Path) -> None:
        self.masks = attention.MaskCheck(self.module, self.traits.masks)
        results = self.module.graph.output_node().args[0]
        self.deferred = {index: results[index].meta["example_value"].dtype for index in self.traits.deferred}
        self.computed_from: dict[int, list[int]] = {}
        for earlier, later in self.traits.descents:
            self.computed_from.setdefault(earlier, []).append(later)
        self._may_share = not self.arguments.isdisjoint(self.traits.mutated)
        self._written: set[int] = set()
        self._updated = to_copy(self) if self._is_on_cpu else []
        self.compiled = inductor.load(folder, self.key)
        self.replayer = Replayer(self) if self.traits.can_capture else None

    @functools.cached_property
    def written_inputs(self) -> WrittenInputs:
        return WrittenInputs(self.module)

    @functools.cached_property
    def states(self) -> list[int]:
        """The inputs that it reads and then writes to."""
        return [index for index in self.traits.mutated if self.written_inputs.is_state(index)]

    @functools.cached_property
    def as_captured(self) -> Function:
        return _as_captured(self.module)

    @functools.cached_property
    def eager(self) -> Function:
        """The graph with the kernels that the plain program runs, so that dropout draws the same numbers."""
        return _as_captured(attention.without_masks(self.module, self.traits.masks))

    def __call__(self, *inputs: Any) -> Sequence[Any]:
        turns.take()
        owner = self.owner
        owner.calls += 1
        sizes = tuple([inputs[index] for index in self.sizes])
        is_new = sizes not in self._verdicts
        if is_new:
            warm_up.note()
            self._verdicts[sizes] = inductor.guard_holds(self.traits.guard, sizes)
        fits = self._verdicts[sizes] and not (self.traits.mutated and self._writes_shared_memory(inputs, is_new))
        if fits and not owner.is_off and self.masks.holds(inputs, sizes):
            rewind = Rewind(inputs, self._updated, self.traits.is_random) if self._is_on_cpu else None
            try:
                outputs = gradients.differentiable(self, inputs) if self.traits.differentiable else self._infer(inputs)
                self.has_run = True
                if shortcut.thread.calls is not None:
                    shortcut.thread.calls.append((self, inputs, outputs))
            except Exception as error:
                if owner.is_strict:
                    raise
                # If the input is at fault, PyTorch now raises its own error.
                owner.release_memory()
                if rewind:
                    rewind()
                outputs = self.as_captured(*inputs)
                warn_once(f"a compiled region failed, and runs eagerly from now on: {first_line(error)}")
                owner.is_off = True
        else:
            owner.release_memory()
            outputs = self.as_captured(*inputs)
        return outputs

    def _writes_shared_memory(self, inputs: Sequence[Any], is_new: bool) -> bool:
        """Compiled code takes it that a write to one input changes no other, and Dynamo's guards do not check that.

        Looking at every weight is slow, so if only buffers are written, later calls look just at their arguments.
        """
        storages = (inputs[index].untyped_storage().data_ptr() for index in self.arguments)
        if not is_new and not self._may_share and self._written.isdisjoint(storages):
            return False
        self._written = {inputs[index].untyped_storage().data_ptr() for index in self.traits.mutated}
        is_shared = shares_memory(inputs, self.traits.mutated)
        self._may_share |= is_shared
        return is_shared

    def _infer(self, inputs: Sequence[Any]) -> Sequence[Any]:
        assert self.compiled
        outputs = self.replayer.infer(inputs) if self.replayer and self.owner.uses_cuda_graphs else None
        return self.compiled(*inputs) if outputs is None else outputs


class Unverified(Exception):
    """Stops a call before it runs a graph that was not verified."""


def _refuse(*_: Any) -> Sequence[Any]:
    raise Unverified


class Graphs:
    """The graphs of one record, and the back end that Dynamo hands them to."""

    def __init__(self, folder: Path, verified: dict[str, Traits | None], uses_cuda_graphs: bool = False) -> None:
        """A graph that is verified with no traits is one that could not be compiled, and runs eagerly."""
        self.folder, self.verified, self.uses_cuda_graphs = folder, verified, uses_cuda_graphs
        self.loaded: dict[str, Graph] = {}
        self.calls = self.unknown = 0
        self.is_off = False
        self.target = ""
        # Whether calls have other arguments than the program's, which code that was not verified must not see.
        self.has_other_arguments = False
        # Why the program's code would have seen those arguments all the same.
        self.obstacle: str | None = None
        # In a trial, a failure must be seen, and the way round the compiled backward pass must be verified too.
        self.is_strict = self.recomputes = False

    def backend(self, module: GraphModule, _: Sequence[Any]) -> Function:
        if torch.is_grad_enabled() and checkpoints.has_reentrant(module):
            raise torch._dynamo.exc.SkipFrame("only the program's own code has a reentrant checkpoint's gradients")
        taken = returned_inputs.take_out(module)
        try:
            if self.has_other_arguments and side_effects.changes_python_objects():
                self.note_obstacle("its step changes Python objects, through which the program would see that cache")
                return _refuse
            loss.call_directly(module)
            function = self.function(graph_key(module), module)
        except Exception as error:
            if self.is_strict:
                raise
            warn_once(f"compiled code could not be loaded, so the program runs without it: {first_line(error)}")
            self.is_off, function = True, _refuse if self.has_other_arguments else _as_captured(module)
        return returned_inputs.put_back(taken, _passing_on_varying_sizes(module, function))

    def note_obstacle(self, obstacle: str) -> None:
        self.obstacle = obstacle
        self.unknown += 1

    def function(self, key: str, module: GraphModule) -> Function:
        self.unknown += key not in self.verified
        if key not in self.verified and self.has_other_arguments:
            return _refuse
        traits = self.verified.get(key)
        if traits is None or self.is_off:
            turns.take()
            return _as_captured(module)
        if key not in self.loaded:
            graph = Graph(self, key, module, traits)
            graph.load(self.folder)
            self.loaded[key] = graph
            note_applied(self.target)
        return self.loaded[key]

    def release_memory(self) -> None:
        """Eager code is about to run, and needs the memory that CUDA graphs hold."""
        for graph in self.loaded.values():
            if graph.replayer:
                graph.replayer.release_if_large()


def mark_varying(tensor: Tensor, varies: Sequence[bool]) -> None:
    for dim, is_varying in enumerate(varies):
        if is_varying:
            torch._dynamo.maybe_mark_dynamic(tensor, dim)


def _passing_on_varying_sizes(module: GraphModule, function: Function) -> Function:
    """After a graph break, Dynamo takes the sizes of this graph's outputs as fixed unless they are marked."""
    results = [node.meta.get("example_value") for node in module.graph.output_node().args[0]]
    varying = {
        index: [isinstance(size, torch.SymInt) for size in value.shape]
        for index, value in enumerate(results)
        if isinstance(value, Tensor)
    }
    if not module.compile_subgraph_reason.graph_break:
        varying.clear()

    def call(*inputs: Any) -> Sequence[Any]:
        outputs = function(*inputs)
        while varying:
            index, varies = varying.popitem()
            mark_varying(outputs[index], varies)
        return outputs

    return call


def graph_key(module: GraphModule) -> str:
    """Equal for graphs that compute the same from inputs of the same kinds, whatever their nodes are called."""
    symbols: dict[str, str] = {}

    def describe(value: Any) -> Any:
        if isinstance(value, Tensor):
            value = (value.dtype, value.device, value.requires_grad, tuple(value.shape), value.stride())
        return re.sub(r"\bs\d+\b", lambda name: symbols.setdefault(name[0], f"s{len(symbols)}"), repr(value))

    def content(module: GraphModule) -> list[Any]:
        numbers = {node: f"%{number}" for number, node in enumerate(module.graph.nodes)}
        rows: list[Any] = []
        for node in module.graph.nodes:
            if node.op == "placeholder":
                what = describe(node.meta.get("example_value"))
            elif node.op in ("get_attr", "call_module"):
                held = torch.fx.graph_module._get_attr(module, node.target)
                what = (
                    content(held)
                    if isinstance(held, GraphModule)
                    else held.tolist()
                    if isinstance(held, Tensor)
                    else repr(held)
                )
            else:
                what = node._pretty_print_target(node.target), hidden_code.version_of(node.target)
            rows.append((node.op, what, describe(torch.fx.map_arg((node.args, node.kwargs), numbers.__getitem__))))
        return rows

    return digest((Modes.current(), content(module)))
