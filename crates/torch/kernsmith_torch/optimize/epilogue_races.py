"""Races each product with an epilogue against the library's product and a pass over the bytes that it spares."""

import shutil
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

from .. import kernels, turns
from .race import race

if TYPE_CHECKING:
    from ..changes.epilogues.region import Candidate

Winner = tuple[str, int] | None
_CALLS = 6
# The GPU waits this many cycles, in which the host queues the calls.
_HEAD_START = 3_000_000


class EpilogueRaces:
    def __init__(self, folder: Path) -> None:
        """The folder gets the kernels that win."""
        self.folder = folder
        self._winners: dict[Candidate, Winner] = {}

    def winners(self, candidates: Sequence["Candidate"], can_capture: bool) -> list[Winner]:
        """Launches from Python cost the host more than PyTorch's, which counts unless a CUDA graph can replay them."""
        new = [candidate for candidate in dict.fromkeys(candidates) if candidate not in self._winners]
        if new:
            self._race_all(new, can_capture)
        return [self._winners[candidate] for candidate in candidates]

    def _race_all(self, candidates: list["Candidate"], can_capture: bool) -> None:
        with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
            jobs = list({(each.problem, tile) for each in candidates for tile in each.problem.tiles()})
            names = dict(zip(jobs, pool.map(lambda job: job[0].build(Path(folder), job[1]), jobs), strict=True))
            turns.take()
            for candidate in candidates:
                entrants = [(names[candidate.problem, tile], tile) for tile in candidate.problem.tiles()]
                # Inductor works on fake tensors, and these are real.
                with (
                    _disable_current_modes(),
                    torch.cuda.device(candidate.device),
                    torch.autocast("cuda", enabled=False),
                ):
                    winner = self._winners[candidate] = _winner(candidate, entrants, can_capture)
                if winner:
                    self.folder.mkdir(parents=True, exist_ok=True)
                    shutil.copy(Path(folder, f"{winner[0]}.cubin"), self.folder)
            turns.give()
        kernels.find_in(self.folder)


def _winner(candidate: "Candidate", entrants: Sequence[tuple[str, int]], can_capture: bool) -> Winner:
    problem, device, count = candidate.problem, candidate.device, candidate.rows
    generator = torch.Generator(device).manual_seed(0)

    def random(lines: int, length: int, dtype: torch.dtype = problem.dtype) -> Tensor:
        values = torch.randn(lines, length, generator=generator, dtype=problem.dtype, device=device)
        return values > 0 if dtype is torch.bool else values.to(dtype)

    width, depth = problem.width * problem.products, problem.depth
    rows, bias = random(count, depth), random(1, width)[0]
    weight = (random(width, depth).t() if problem.along_k else random(depth, width)).mul_(depth**-0.5)
    operands = [*bias.split(problem.width)] * problem.has_bias
    operands += [random(1, problem.width, dtype) for dtype in problem.vectors]
    operands += [random(count, problem.width, dtype) for dtype in problem.matrices]
    weights, spared = weight.split(problem.width, 1), random(count, problem.width * candidate.saved_bytes // 4)

    def separate() -> None:
        torch.addmm(bias, rows, weight) if problem.has_bias else torch.mm(rows, weight)
        spared.neg()

    def timed(work: Callable[[], object]) -> float:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        torch.cuda._sleep(_HEAD_START * can_capture)
        start.record()
        for _ in range(_CALLS):
            work()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) / 1e3

    def time_fused(entrant: tuple[str, int]) -> float:
        options = problem.options(*entrant)
        return timed(lambda: torch.ops.kernsmith.large_product.default(rows, weights, operands, *options))

    best = min(entrants, key=lambda entrant: min(time_fused(entrant) for _ in range(3)))
    return best if race(lambda: timed(separate), lambda: time_fused(best)).is_won else None
