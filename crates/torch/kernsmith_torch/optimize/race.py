"""Timing two ways of doing the same work, in turns."""

import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch

_FEWEST_ROUNDS, _MOST_ROUNDS = 5, 41
_SECONDS = 0.6
_LEAST_GAIN = 1.02
# A lead this large that too few rounds confirm gets this many times the rounds.
_PROMISING_GAIN, _OVERTIME = 1.05, 3


@dataclass
class Race:
    before_s: float
    after_s: float
    # Whether the second way won by more than the noise.
    is_won: bool
    # Each side's best round. A disturbance only ever adds time.
    fastest_before_s: float
    fastest_after_s: float

    def beats(self, seconds: float) -> bool:
        """Whether the second way at its best is faster than this, and than the first at its best."""
        return self.fastest_after_s * _LEAST_GAIN < min(seconds, self.fastest_before_s)

    def describe(self) -> str:
        ratio = self.before_s / self.after_s
        return f"{ratio:.2f}x" if self.is_won else f"not faster ({ratio:.2f}x)"


def now(device: torch.device) -> float:
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter()


def race(before: Callable[[], float], after: Callable[[], float]) -> Race:
    """Each side does the work once, and returns the seconds that it took."""
    before(), after()
    rounds: list[tuple[float, float]] = []

    def add_round() -> None:
        if len(rounds) % 2:
            second = after()
            rounds.append((before(), second))
        else:
            rounds.append((before(), after()))

    while len(rounds) < _FEWEST_ROUNDS or (len(rounds) < _MOST_ROUNDS and sum(map(sum, rounds)) < _SECONDS):
        add_round()
    if _gain(rounds) > _PROMISING_GAIN and not _is_won(rounds):
        for _ in range((_OVERTIME - 1) * len(rounds)):
            add_round()
    before_s, after_s = map(statistics.median, zip(*rounds, strict=True))
    return Race(before_s, after_s, _is_won(rounds), *map(min, zip(*rounds, strict=True)))


def _gain(rounds: list[tuple[float, float]]) -> float:
    return statistics.median(first / second for first, second in rounds)


def _is_won(rounds: list[tuple[float, float]]) -> bool:
    """It takes four rounds of five, or of many rounds two standard deviations more than chance would win."""
    count, wins = len(rounds), sum(first > second for first, second in rounds)
    return _gain(rounds) > _LEAST_GAIN and wins >= min(0.8 * count, count / 2 + math.sqrt(count))
