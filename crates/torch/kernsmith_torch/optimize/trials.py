"""Lets the program run until it makes a call that the survey found worth changing, and tries changes on that call."""

import itertools
import json
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch.nn import Module

from .. import intercept, records, structure, unused_gpu
from ..calls import Call, digest, is_watched
from ..changes import fused_step, loss, static_cache
from ..records import Record, write_json
from ..region import Scope
from ..settings import Settings, first_line
from .journal import Journal, is_done
from .leader import Leader
from .learning import Fusions
from .module_trial import ModuleTrial
from .replay import Replay
from .step_trial import try_fused_step

Sizes = tuple[int, ...]

_LEAST_SHARE = 0.02
# About what is left of decoding once it is served, beside which a prompt's share is larger.
_LEFT_OF_DECODING = 1 / 3
_MOST_SAMPLES = 8
# Sizes that take this share of a group's calls are compiled as fixed, and the rest, such as a last batch, run eagerly.
_DOMINANT = 0.8


@dataclass
class _Target:
    """Calls that one compiled region is to serve."""

    group: dict[str, Any]
    sizes: list[Sizes]
    calls: int
    samples: dict[Sizes, Replay] = field(default_factory=dict)
    seen: int = 0

    def wanted(self) -> list[Sizes]:
        """The largest, the smallest and some between."""
        ordered = sorted(self.sizes, key=math.prod, reverse=True)
        count = min(len(ordered), _MOST_SAMPLES)
        return [ordered[index * (len(ordered) - 1) // max(count - 1, 1)] for index in range(count)]


def _general(all_sizes: list[Sizes]) -> list[Sizes]:
    """Dynamo's code for a size that varies never takes 0 or 1, as in a last batch or a cache's first step."""
    varies = [len(set(axis)) > 1 for axis in zip(*all_sizes, strict=True)]
    return [sizes for sizes in all_sizes if all(size > 1 for size in itertools.compress(sizes, varies))]


def worth_trying(groups: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    total_s = sum(group["seconds"] * (_LEFT_OF_DECODING if group["longest_cache"] else 1) for group in groups.values())
    return {
        key: group
        for key, group in groups.items()
        if group["calls"] >= 3 and (group["is_loss"] or group["seconds"] >= _LEAST_SHARE * total_s)
    }


def _targets(group: dict[str, Any]) -> list[_Target]:
    counts = {tuple(map(int, filter(None, text.split(",")))): calls for text, calls in group["sizes"].items()}
    ordered = sorted(counts, key=counts.__getitem__, reverse=True)
    if len(counts) > 2 and not group["longest_cache"] and counts[ordered[0]] < _DOMINANT * group["calls"]:
        general = _general(ordered)
        if len(general) > 1:
            return [_Target(group, general, sum(map(counts.__getitem__, general)))]
    usual = [sizes for sizes in ordered[:3] if counts[sizes] >= max(3, (1 - _DOMINANT) * group["calls"])]
    return [_Target(group, [sizes], counts[sizes]) for sizes in usual]


class Trials:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.leader = settings, Leader(settings)
        survey = json.loads(Path(settings.work_folder, "survey.json").read_bytes())
        self.targets = {key: _targets(group) for key, group in worth_trying(survey["groups"]).items()}
        self.steps, self.step_count = set(survey["optimizer_steps"]), survey["steps"]
        self.keys: list[str] = []
        self.calls = 0

    def install(self) -> None:
        intercept.handle_calls(self.handle)
        static_cache.watch_generate()
        loss.handle_losses()
        fused_step.handle_steps(self.step)

    def handle(self, module: Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if not self.leader.is_target(module) or is_watched():
            return module._call_impl(*args, **kwargs)
        key, call, _ = self.leader.identify(module, args, kwargs)
        if self.leader.leads(structure.device_of(module, call.tensors)):
            self.calls += not isinstance(module, loss.CrossEntropy)
            for target in self.targets.get(key, [])[:]:
                try:
                    is_ready = self._collect(target, call, kwargs)
                except (RecursionError, torch.OutOfMemoryError) as error:
                    self._give_up(key, target, call, f"its arguments cannot be copied: {first_line(error)}")
                    continue
                if is_ready:
                    self.targets[key].remove(target)
                    self._try_module(key, target, call)
            if not (self.steps or any(self.targets.values())) or self.calls > (self.settings.call_limit or math.inf):
                self.leader.finish()
        with intercept.inside():
            return module._call_impl(*args, **kwargs)

    def _collect(self, target: _Target, call: Call, kwargs: dict[str, Any]) -> bool:
        """Keeps a call if it is wanted. Returns whether it is time for the trial."""
        is_varying = len(target.sizes) > 1
        if call.sizes not in (_general([*target.sizes, call.sizes]) if is_varying else target.sizes):
            return False
        target.seen += 1
        wanted = target.wanted()
        # A program that shuffles without a seed shows other sizes this time, and then the latest calls have to do.
        is_last_chance = target.seen >= target.calls - 1
        if call.sizes in wanted or is_last_chance or not target.samples:
            gradients = target.group["gradients"]
            target.samples[call.sizes] = Replay(call.module, call.args, kwargs, gradients, is_kept=is_varying)
        # Never on the first call, which may build tables that later calls find.
        return target.seen >= 2 and (is_last_chance or all(sizes in target.samples for sizes in wanted))

    def _give_up(self, group: str, target: _Target, call: Call, why: str) -> None:
        self.targets[group].remove(target)
        target.samples.clear()
        device = structure.device_of(call.module, call.tensors)
        if journal := self._journal((group, target.sizes, device.index), target.group["target"], device, target.calls):
            journal.skip(records.COMPILE, why)
            journal.save(is_final=True)

    def _try_module(self, group: str, target: _Target, call: Call) -> None:
        scope = Scope.of(call)
        for sizes in (*target.sizes, *target.samples):
            scope.widen(sizes)
        longest = target.group["longest_cache"]
        capacity = longest and static_cache.capacity_for(longest)
        samples = [target.samples[sizes] for sizes in sorted(target.samples, key=math.prod, reverse=True)]
        first = call.tensors[0].dim() if call.tensors else 0
        shape = "x".join(str(a) if a == b else f"{a}..{b}" for a, b in zip(scope.low[:first], scope.high, strict=False))
        title = ", ".join(filter(None, (target.group["target"], shape, f"GPU {scope.gpu}" if scope.gpu else None)))
        journal = self._journal(
            (group, scope.gpu, scope.low, scope.high, capacity), title, samples[0].device, target.calls
        )
        if journal:
            fusions = Fusions(
                loss=True,
                thin_products=True,
                routing=True,
                joined_products=scope.gpu is not None,
                epilogues=scope.gpu is not None,
                defers_logits=not target.group.get("reads_logits"),
            )
            with unused_gpu.hidden():
                ModuleTrial(journal, samples, scope, capacity, target.calls, fusions).run()
            journal.save(is_final=True)
        target.samples.clear()

    def step(self, step: fused_step.Step) -> None:
        if self.steps and self.leader.leads() and (key := step.key()) in self.steps:
            self.steps.remove(key)
            params = step.lists[0]
            name = "SGD" if step.kind == "sgd" else "AdamW" if step.options["decoupled_weight_decay"] else "Adam"
            title = f"{name}, {len(params)} tensor{'s' * (len(params) != 1)}"
            if journal := self._journal((key, self.leader.name), title, params[0].device, self.step_count):
                try_fused_step(journal, step)
                journal.save(is_final=True)
        step.plain()

    def _journal(self, identity: object, title: str, device: torch.device, calls: int) -> Journal | None:
        """None if an earlier process has dealt with this target."""
        name, software = structure.device_name(device), structure.software()
        key = digest((identity, name, software, records.VERSION))
        self.keys.append(key)
        write_json(self.leader.folder / "targets" / f"{self.leader.name}.json", self.keys)
        return (
            None if is_done(self.settings, key) else Journal(self.settings, Record(key, title, name, software), calls)
        )
