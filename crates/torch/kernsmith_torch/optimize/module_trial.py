"""Tries the changes to one module: compile it, or its blocks; then replay that as CUDA graphs."""

import contextlib
import dataclasses
import gc
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.nn import Module

from .. import records, structure, turns
from ..calls import Call
from ..changes import loss, static_cache
from ..region import Region, Scope
from ..serving import Regions
from . import verify
from .journal import Journal
from .learning import Fusions, Learner
from .race import Race, now, race
from .replay import Replay
from .verify import Rejected

# A change may need this much more memory than the plain module: the larger of a share and a number of bytes.
_MORE_MEMORY = (0.08, 400 << 20)
# CUDA graphs are tried if launching the kernels takes this share of the time that they run for.
_HOST_SHARE = 0.2
# With more graphs than this in a whole module, its blocks are tried too.
_FRAGMENTED = 4
# About what a process takes to import the compiler and load its code.
_LOADING_S = 1.5


def _excess(used_bytes: int, before_bytes: int) -> str | None:
    more = used_bytes - before_bytes
    is_too_much = more > max(_MORE_MEMORY[0] * before_bytes, _MORE_MEMORY[1])
    return f"needs {more / 2**30:.1f} GiB more memory" if is_too_much else None


def needless_memory(result: Race, fastest_s: float, used_bytes: int, before_bytes: int) -> str | None:
    """On a busy host CUDA graphs win any race, but their memory would stay taken on a quiet one."""
    excess = _excess(used_bytes, before_bytes)
    is_needless = excess and result.is_won and not result.beats(fastest_s)
    return f"{excess}, and gains only while the host is busy" if is_needless else None


@dataclasses.dataclass
class _Compiled:
    """A way of compiling the module that was right."""

    regions: Regions
    learner: Learner
    race: Race
    peak_bytes: int


class ModuleTrial:
    def __init__(
        self, journal: Journal, samples: list[Replay], scope: Scope, capacity: int | None, calls: int, fusions: Fusions
    ) -> None:
        """`samples` are real calls, the largest first. `calls` is how often the program makes such a call."""
        self.journal, self.samples, self.scope, self.capacity, self.calls = journal, samples, scope, capacity, calls
        self.module, self.device = samples[0].module, samples[0].device
        self._fusions, self._suspects_fusions = fusions, False
        self._allowed: list[dict[str, float]] = []
        self._best: _Compiled | None = None
        self._plain_bytes: int | None = None

    def run(self) -> None:
        name = records.STATIC_CACHE if self.capacity else records.COMPILE
        if structure.is_compiled(self.module):
            return self.journal.skip(name, "the program compiles it by itself")
        if structure.talks_to_other_ranks(self.module):
            return self.journal.skip(name, "it exchanges tensors with other ranks")
        learner = self._attempt(name, self._whole, self._fusions)
        if self._best is None and self._suspects_fusions:
            learner = self._attempt(name, self._whole, Fusions())
        is_whole = self._best is not None and learner is not None and len(learner.observed) <= _FRAGMENTED
        if not is_whole and not self.capacity and structure.repeated_blocks(self.module):
            self._attempt(records.COMPILE_BLOCKS, self._blocks, Fusions())
        if best := self._best:
            if self.device.type == "cuda":
                with self.journal.attempt(records.CUDA_GRAPHS) as may_try:
                    if may_try:
                        self._try_cuda_graphs(best)
                self._drop_cuda_graphs(best.learner)
            if self.journal.is_kept(self.journal.record.recipe["change"]):
                self.journal.count_calls(lambda: self._time(None), -self.calls / len(self.samples))
                self.journal.count_calls(lambda: self._time(best.regions), self.calls / len(self.samples))

    def _whole(self) -> list[Scope]:
        parts, traceable = list(self.module.modules()), (structure.COLLECTING, structure.CHECKPOINTING)
        if structure.has_hooks(self.module) or any(structure.has_hooks(part, besides=traceable) for part in parts):
            raise Rejected("it has hooks, which must see PyTorch's own tensors")
        collects = any(structure.has_hooks(part, besides=(structure.CHECKPOINTING,)) for part in parts)
        return [dataclasses.replace(self.scope, gets_hooks=collects)]

    def _blocks(self) -> list[Scope]:
        blocks = [b for b in structure.repeated_blocks(self.module) if not any(map(structure.has_hooks, b.modules()))]
        wanted = set(map(id, blocks))
        scopes: dict[object, Scope] = {}

        def note(module: Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            if id(module) in wanted or isinstance(module, loss.CrossEntropy):
                call = Call(module, args, kwargs)
                scope = dataclasses.replace(Scope.of(call), per_instance=True)
                # Blocks of one layout may work at different sizes, and each size that never varies is compiled as such.
                key = (scope.identity(), call.sizes if len(self.samples) == 1 else None)
                scopes.setdefault(key, scope).widen(call.sizes)
            return module._call_impl(*args, **kwargs)

        for sample in self.samples:
            sample.outcome(note)
        if not scopes:
            raise Rejected("its blocks have hooks, which must see PyTorch's own tensors")
        return list(scopes.values())

    def _attempt(self, name: str, scopes_of: Callable[[], list[Scope]], fusions: Fusions) -> Learner | None:
        with self.journal.attempt(name) as may_try:
            if not may_try:
                return None
            torch._dynamo.reset()
            scopes, learner, regions = scopes_of(), Learner(self.journal.code_folder(name), fusions), Regions()
            learner.has_other_arguments = bool(self.capacity)
            for scope in scopes:
                regions.add(Region(scope, learner), capacity=self.capacity)
            # The thread's own time, since other trials may be compiling beside it.
            start = time.thread_time()
            for sample in self.samples:
                sample.outcome(regions.handle)
            learning_s = time.thread_time() - start
            self.journal.check_time_to_compile(learner.operators(), bool(self.samples[0].gradients))
            turns.give()
            self._suspects_fusions = learner.operators() > 0
            learner.compile(channels_last=learner.is_convolutional())
            self._suspects_fusions = learner.has_fused
            turns.take()
            self._verify(regions, learner)
            learner.drop_unverified()
            result = race(lambda: self._time(None), lambda: self._time(regions))
            used_bytes = self._peak_bytes(regions)
            excess = self._excess_memory(used_bytes)
            is_best = self._best is None or result.after_s < self._best.race.after_s
            self._judge(name, result, excess, learner.notes, is_best)
            if is_best and not excess:
                self._best = _Compiled(regions, learner, result, used_bytes)
                self.journal.startup_s = _LOADING_S + max(learning_s - result.before_s, 0.0)
                graphs = {key: traits and dataclasses.asdict(traits) for key, traits in learner.verified.items()}
                recipe = {"regions": list(map(dataclasses.asdict, scopes)), "graphs": graphs, "capacity": self.capacity}
                self.journal.choose(name, recipe, learner.folder)
            return learner
        return None

    def _judge(self, name: str, result: Race, excess: str | None, notes: list[str], is_best: bool = True) -> None:
        reason = excess or (result.describe() if is_best else "slower than compiling the whole")
        if notes and result.is_won and is_best and not excess:
            reason += f", with {' and '.join(filter(None, (', '.join(notes[:-1]), notes[-1])))}"
        count, kept = len(self.samples), result.is_won and is_best and not excess
        self.journal.decide(records.Verdict(name, reason, True, kept, result.before_s / count, result.after_s / count))

    def _verify(self, regions: Regions, learner: Learner) -> None:
        """On the largest and the smallest call, and twice, since the first run of a kernel also tunes it."""
        for index, sample in enumerate(self.samples[:: max(len(self.samples) - 1, 1)]):
            if index == len(self._allowed):
                self._allowed.append(verify.measure_tolerances(sample))
            expected, before = sample.outcome(None), learner.calls
            actual = sample.outcome(regions.handle)
            if learner.calls == before or learner.is_off:
                raise Rejected("Dynamo's guards fail from one call to the next")
            verify.compare(actual, expected, self._allowed[index])
            again = sample.outcome(regions.handle)
            if varying := verify.first_difference(actual, again):
                verify.compare(again, expected, self._allowed[index])
            del actual, again
            if varying and not verify.eager_varies(sample, expected):
                raise Rejected(f"wrong: the bits of {varying} differ from call to call, and eager's do not")
            if sample.gradients and index == 0 and not learner.uses_cuda_graphs:
                with self._recomputing(learner):
                    verify.compare(sample.outcome(regions.handle), expected, self._allowed[index])

    @contextlib.contextmanager
    def _recomputing(self, learner: Learner) -> Iterator[None]:
        learner.recomputes = True
        try:
            yield
        finally:
            learner.recomputes = False

    def _time(self, regions: Regions | None, launches: list[float] | None = None) -> float:
        """The seconds that all samples take. `launches` gets the share of them in which the host was busy."""
        seconds = 0.0
        for sample in self.samples:
            with sample.undone() as attributes, static_cache.generating():
                start = now(self.device)
                sample.run(regions.handle if regions else None, attributes)
                launched, ended = time.perf_counter(), now(self.device)
            seconds += ended - start
            if launches is not None:
                launches.append((launched - start) / (ended - start))
        return seconds

    def _peak_bytes(self, regions: Regions | None) -> int:
        if self.device.type != "cuda":
            return 0
        gc.collect()
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats(self.device)
        self._time(regions)
        self._time(regions)
        return int(torch.cuda.max_memory_reserved(self.device))

    def _excess_memory(self, used_bytes: int) -> str | None:
        if self._plain_bytes is None:
            self._plain_bytes = self._peak_bytes(None)
        return _excess(used_bytes, self._plain_bytes)

    def _try_cuda_graphs(self, compiled: _Compiled) -> None:
        regions, learner = compiled.regions, compiled.learner
        shares: list[float] = []
        for _ in range(3):
            self._time(regions, shares)
        if statistics.median(shares) < _HOST_SHARE:
            raise Rejected("the host does not hold the GPU back")
        if not any(graph.replayer for graph in learner.loaded.values()):
            raise Rejected("its graphs use the host's tensors, or return their inputs")

        def timed(uses_cuda_graphs: bool) -> float:
            learner.uses_cuda_graphs = uses_cuda_graphs
            return self._time(regions)

        timed(True), timed(True), timed(True)
        used_bytes = self._peak_bytes(regions)
        excess = self._excess_memory(used_bytes)
        result = race(lambda: timed(False), lambda: timed(True))
        excess = excess or needless_memory(result, compiled.race.fastest_after_s, used_bytes, compiled.peak_bytes)
        learner.uses_cuda_graphs = True
        self._verify(regions, learner)
        self._judge(records.CUDA_GRAPHS, result, excess, [])
        # Compiled code that only equalled eager may win as a CUDA graph.
        compiling = self.journal.verdict(self.journal.record.recipe["change"])
        if result.is_won and not excess and not compiling.kept:
            wins = race(lambda: self._time(None), lambda: timed(True)).is_won
            self.journal.decide(
                dataclasses.replace(compiling, kept=wins, reason="needed for CUDA graphs" if wins else compiling.reason)
            )
            if not wins:
                self._judge(records.CUDA_GRAPHS, result, "not faster than eager", [])

    def _drop_cuda_graphs(self, learner: Learner) -> None:
        learner.uses_cuda_graphs = False
        for graph in learner.loaded.values():
            if graph.replayer:
                graph.replayer.release()
