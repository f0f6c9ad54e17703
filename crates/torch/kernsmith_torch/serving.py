"""Applies stored changes to the calls that they were verified for. Every other call is PyTorch's own."""

import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

from torch.nn import Module
from torch.utils.weak import WeakIdKeyDictionary

from . import intercept, records, structure
from .calls import Call, digest, is_watched
from .changes import fused_step, loss, static_cache, token_loop
from .graph import Graphs, Traits
from .records import Record
from .region import Region, Scope
from .settings import Settings, first_line, note_applied, warn_once

_MOST_FORMS = 64


class Regions:
    """Finds the region for a call. What a module is made of is looked at once for each form of call."""

    def __init__(self) -> None:
        self._by_layout: dict[str, list[tuple[Region, str | None]]] = {}
        self._by_module: WeakIdKeyDictionary = WeakIdKeyDictionary()
        self._capacities: dict[Region, int] = {}
        self.classes: set[str] = set()

    def add(self, region: Region, device: str | None = None, capacity: int | None = None) -> None:
        """A region with a capacity decodes with a fixed cache of that length."""
        self._by_layout.setdefault(region.scope.layout, []).append((region, device))
        self.classes.add(region.scope.cls)
        if capacity:
            self._capacities[region] = capacity

    def handle(self, module: Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        is_unseen = module is token_loop.thread.model
        if is_unseen and not args and (output := static_cache.decode_again(kwargs)) is not None:
            return output
        known = self._known(module)
        if known is None or is_watched():
            return module._call_impl(*args, **kwargs)
        length = static_cache.decoded_length(kwargs) if self._capacities and not args else None
        try:
            call = Call(module, args, static_cache.without_cache(kwargs) if length else kwargs)
            region = next((region for region in known.regions_for(call) if self._takes(region, call, length)), None)
        except Exception as error:
            warn_once(f"a call of {type(module).__name__} runs without changes: {first_line(error)}")
            region = None
        if is_unseen:
            token_loop.thread.is_served = any(
                o in self._capacities and not o.graphs.is_off for o, _ in known.candidates
            )
        if region is None:
            for other, _ in known.candidates:
                other.graphs.release_memory()
            return module._call_impl(*args, **kwargs)
        with intercept.inside():
            if not length:
                return region(call)
            if region not in known.caches:
                known.caches[region] = static_cache.FixedCache(self._capacities[region])
            cache, output = known.caches[region], None
            if not region.skips(module):
                output = cache.decode(kwargs, length, is_unseen, lambda kwargs: region(call.with_kwargs(kwargs)))
            return module._call_impl(**kwargs) if output is None else output

    def _takes(self, region: Region, call: Call, length: int | None) -> bool:
        capacity = self._capacities.get(region)
        fits = capacity is None if length is None else capacity is not None and length <= capacity
        return fits and region.scope.covers(call.sizes)

    def _known(self, module: Module) -> "_Known | None":
        if structure.class_name(type(module)) not in self.classes:
            return None
        if module not in self._by_module:
            candidates = self._by_layout.get(structure.layout(module))
            self._by_module[module] = _Known(candidates) if candidates else None
        known: _Known | None = self._by_module[module]
        return known


class _Known:
    """A module whose layout some regions have."""

    def __init__(self, candidates: list[tuple[Region, str | None]]) -> None:
        self.candidates = candidates
        self.caches: dict[Region, static_cache.FixedCache] = {}
        self._by_form: dict[Any, list[Region]] = {}

    def regions_for(self, call: Call) -> list[Region]:
        regions = self._by_form.get(call.form)
        if regions is None:
            # An argument that counts steps would otherwise cost this search at every call.
            if len(self._by_form) == _MOST_FORMS:
                return []
            device = structure.device_of(call.module, call.tensors)
            wanted = structure.state(call.module), digest(call.form), device.index
            regions = self._by_form[call.form] = [
                region
                for region, made_for in self.candidates
                if (region.scope.state, region.scope.form, region.scope.gpu) == wanted
                and made_for in (None, structure.device_name(device))
                and not structure.is_compiled(call.module)
            ]
        return regions


class Server:
    def __init__(self, settings: Settings) -> None:
        self.regions = Regions()
        # The name of each verified step, by its key and its device.
        self._fused: dict[tuple[str, str], str] = {}
        self._steps: dict[tuple[Any, ...], tuple[Callable[[], Any], bool]] = {}
        self._decodes = False
        software = structure.software()
        for folder in map(Path, settings.records):
            record = Record.read(folder)
            if record.version == records.VERSION and record.software == software:
                record.changes = [change for change in record.changes if change.name not in settings.without]
                self._add(record, folder, settings.always)

    def _add(self, record: Record, folder: Path, always: bool) -> None:
        recipe = record.recipe
        if record.applies(records.FUSED_STEP, always):
            self._fused[recipe["step"], record.device] = record.target
        if recipe.get("regions") and record.applies(recipe["change"], always):
            traits = {key: Traits(**fields) if fields else None for key, fields in recipe["graphs"].items()}
            graphs = Graphs(folder / "code", traits, record.applies(records.CUDA_GRAPHS, always))
            graphs.target, graphs.has_other_arguments = record.target, bool(recipe["capacity"])
            self._decodes |= bool(recipe["capacity"])
            for scope in recipe["regions"]:
                self.regions.add(Region(Scope(**scope), graphs), record.device, recipe["capacity"])

    def install(self) -> None:
        if self.regions.classes:
            intercept.handle_calls(self.regions.handle, self.regions.classes)
        if loss.CrossEntropy.__qualname__ in self.regions.classes:
            loss.handle_losses()
        if self._decodes:
            static_cache.watch_generate()
        if self._fused:
            fused_step.handle_steps(self.step)

    def step(self, step: fused_step.Step) -> None:
        params = step.lists[0]
        identity = (*map(id, params), params[0].dtype, params[0].device)
        first, is_verified = self._steps.get(identity, (lambda: None, False))
        if first() is not params[0]:
            target = self._fused.get((step.key(), structure.device_name(params[0].device)))
            is_verified = target is not None
            if target:
                note_applied(target)
            if len(self._steps) == _MOST_FORMS:
                self._steps.clear()
            self._steps[identity] = weakref.ref(params[0]), is_verified
        if not (is_verified and step.fused()):
            step.plain()
