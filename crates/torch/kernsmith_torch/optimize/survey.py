"""Watches a program: which modules it calls, with what, and how long each step takes."""

import atexit
import collections
import time
from collections.abc import Collection
from dataclasses import asdict, dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch.optim.optimizer import register_optimizer_step_post_hook

from .. import deferred, intercept, structure, turns, warm_up
from ..calls import Call, digest, is_watched
from ..changes import fused_step, loss, static_cache, vocabulary_loss
from ..records import write_json
from ..serving import Server
from ..settings import Settings
from . import gradient_sizes
from .attributes import Attributes
from .leader import Leader
from .replay import outputs_by_name

# A program has shown enough after this many calls of one kind, and this many seconds with no new kind.
_ENOUGH = ((50, 10.0), (8, 40.0))
# Gradients are watched on the first calls only, whose times are not used.
_CALLS_WITH_HOOKS = 2


@dataclass
class Group:
    """Calls that differ only in their sizes."""

    target: str
    is_loss: bool
    # For each set of sizes, as text: the number of calls.
    sizes: dict[str, int] = field(default_factory=dict)
    # For each output or attribute that gets a gradient: that gradient's root mean square.
    gradients: dict[str, float] = field(default_factory=dict)
    # Whether the program uses the values of an output that is as wide as a vocabulary.
    reads_logits: bool = False
    longest_cache: int | None = None
    calls: int = 0
    seconds: float = 0.0


@dataclass
class _Event:
    group: str
    sizes: tuple[int, ...]
    host_s: float
    on_device: Any
    waited_s: float
    warm_ups: int


class Survey:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.leader = settings, Leader(settings)
        self.server = Server(settings)
        self.groups: dict[str, Group] = {}
        self.steps: collections.Counter[str] = collections.Counter()
        self.events: list[_Event] = []
        self.optimizers: collections.Counter[int] = collections.Counter()
        self.last_news = time.perf_counter()
        self.device: torch.device | None = None
        self.is_cut_short = False

    def install(self) -> None:
        intercept.handle_calls(self.handle)
        static_cache.watch_generate()
        loss.handle_losses()
        fused_step.handle_steps(self.step)
        register_optimizer_step_post_hook(lambda optimizer, *_: self.optimizers.update([id(optimizer)]))
        atexit.register(self.report)

    def step(self, step: fused_step.Step) -> None:
        if self.leader.leads() and self.optimizers.total() < 8:
            self.steps[step.key()] += 1
        self.server.step(step)

    def handle(self, module: Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if not self.leader.is_target(module) or is_watched():
            return module._call_impl(*args, **kwargs)
        key, call, length = self.leader.identify(module, args, kwargs)
        if self.device is None:
            self.device = structure.device_of(module, call.tensors)
        group = self._note(key, call, length) if self.leader.leads(self.device) else None
        regions = self.server.regions
        gets_hooks = group and group.calls <= _CALLS_WITH_HOOKS and not self.settings.records
        attributes = Attributes(module) if gets_hooks else None
        with intercept.inside(regions.handle if regions.classes else None):
            output = regions.handle(module, args, kwargs)
        if group and attributes:
            results = outputs_by_name(output) | attributes.assigned()
            gradient_sizes.watch(results, group.gradients)
            if group.calls == _CALLS_WITH_HOOKS:
                _watch_logits(results.values(), group)
        return output

    def _note(self, key: str, call: Call, length: int | None) -> Group:
        if key not in self.groups:
            self.groups[key] = Group(_describe(call, length), isinstance(call.module, loss.CrossEntropy))
            self.last_news = time.perf_counter()
        group, sizes = self.groups[key], ",".join(map(str, call.sizes))
        if not group.is_loss:
            self._mark(key, call.sizes)
            if self._has_seen_enough(group):
                self.report(was_stopped=True)
                self.leader.stop()
        group.calls += 1
        group.sizes[sizes] = group.sizes.get(sizes, 0) + 1
        group.longest_cache = length and max(length, group.longest_cache or 0)
        return group

    def _mark(self, key: str, sizes: tuple[int, ...]) -> None:
        """A GPU's events give the time from step to step without making the host wait."""
        assert self.device is not None
        on_device = None
        if self.device.type == "cuda":
            on_device = torch.cuda.Event(enable_timing=True)
            on_device.record(torch.cuda.current_stream(self.device))
        self.events.append(_Event(key, sizes, time.perf_counter(), on_device, turns.waited_s, warm_up.count))

    def _has_seen_enough(self, group: Group) -> bool:
        if self.settings.call_limit is not None:
            return len(self.events) >= self.settings.call_limit
        quiet_s = time.perf_counter() - self.last_news
        if any(group.calls >= calls and quiet_s >= seconds for calls, seconds in _ENOUGH):
            return True
        self.is_cut_short = not turns.has_time_for(0, self.settings.deadline) and group.calls >= 4
        return self.is_cut_short

    def report(self, was_stopped: bool = False) -> None:
        if not self.leader.leads() or self.device is None:
            return
        is_cuda = self.device.type == "cuda"
        if is_cuda:
            torch.cuda.synchronize(self.device)
        intervals, seen = [], set()
        for event, following in zip(self.events, self.events[1:], strict=False):
            elapsed = (
                event.on_device.elapsed_time(following.on_device) / 1e3 if is_cuda else following.host_s - event.host_s
            )
            seconds = max(elapsed - (following.waited_s - event.waited_s), 0.0)
            # What comes before a new kind of call, such as building the next model, is no part of a step.
            is_first = event.group not in seen
            seen.add(event.group)
            is_steady = not is_first and following.group in seen and following.warm_ups == event.warm_ups
            self.groups[event.group].seconds += seconds * is_steady
            intervals.append({"call": digest((event.group, event.sizes)), "seconds": seconds, "is_steady": is_steady})
        calls = max((group.calls for group in self.groups.values() if not group.is_loss), default=0)
        report = {
            "intervals": intervals,
            "steps": max(self.optimizers.values(), default=0) or static_cache.generations or calls,
            "trains": any(group.gradients for group in self.groups.values()),
            "stopped_after": len(self.events) if was_stopped else None,
            "is_cut_short": self.is_cut_short,
            "peak_bytes": torch.cuda.max_memory_reserved(self.device) if is_cuda else None,
            "groups": {key: asdict(group) for key, group in self.groups.items()},
            "optimizer_steps": self.steps,
        }
        write_json(self.leader.folder / "survey.json", report)


def _describe(call: Call, length: int | None) -> str:
    mode = "decoding" if length else "training" if torch.is_grad_enabled() else "inference"
    return f"{type(call.module).__name__}, {mode}"


def _watch_logits(tensors: Collection[Tensor], group: Group) -> None:
    for tensor in tensors:
        is_wide = tensor.dim() > 1 and tensor.shape[-1] >= vocabulary_loss.FEWEST_CLASSES
        if is_wide and tensor.grad_fn is not None and type(tensor) is Tensor and len(tensors) > 1:
            deferred.watch(tensor, lambda: setattr(group, "reads_logits", True))
