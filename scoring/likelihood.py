"""Owen's empirical likelihood for the mean of paired differences.

It assumes no shape of distribution, which matters here: most differences are zero, and a few are large.
"""

import math
from collections import Counter

from replaygate.scoring.power import Z_95


class Differences:
    """One difference from -1 to 1 for each case, replaced as further repeats come in."""

    def __init__(self) -> None:
        self._by_case: dict[str, float] = {}
        self._counts: Counter[float] = Counter()

    def __len__(self) -> int:
        return len(self._by_case)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Differences) and self._counts.items() == other._counts.items()

    def set(self, case_id: str, difference: float | None) -> None:
        if (old := self._by_case.pop(case_id, None)) is not None:
            self._counts[old] -= 1
            if not self._counts[old]:
                del self._counts[old]
        if difference is not None:
            self._by_case[case_id] = difference = round(difference, 4)
            self._counts[difference] += 1

    @property
    def mean(self) -> float:
        return sum(value * count for value, count in self._counts.items()) / max(len(self), 1)

    @property
    def variance(self) -> float:
        mean = self.mean
        return sum((value - mean) ** 2 * count for value, count in self._counts.items()) / max(len(self) - 1, 1)

    @property
    def worse(self) -> float:
        """The share of cases that got worse, less the share that got better."""
        return sum(((value < 0) - (value > 0)) * count for value, count in self._counts.items()) / max(len(self), 1)

    @property
    def lopsided(self) -> float:
        """The `surprise` of a sign test: that so many more cases got worse than better."""
        sides = [sum(count for value, count in self._counts.items() if sign * value > 0) for sign in (-1, 1)]
        return sum(own * math.log(2 * own / sum(sides)) for own in sides if own) if sides[0] > sides[1] else 0.0

    def surprise(self, supposed: float) -> float:
        """Minus the log of the likelihood ratio of a supposed mean: 0 at the observed one, and growing away from it.

        Cases not yet seen may fail outright, and may gain as much as any seen case gained or lost.
        """
        highest = max(map(abs, self._counts), default=0.0)
        excess = self.mean - supposed
        if abs(excess) < 1e-9 or not self._counts:
            return 0.0
        room = supposed + 1 if excess > 0 else highest - supposed
        if room <= 0:
            return math.inf
        sign = math.copysign(1, excess)
        return _best_growth([(sign * (value - supposed) / room, count) for value, count in self._counts.items()])

    def interval(self) -> tuple[float, float]:
        """At 95%."""
        return (self._bound(-1.0), self._bound(1.0)) if self._counts else (-1.0, 1.0)

    def _bound(self, outside: float) -> float:
        inside = self.mean
        for _ in range(14):
            middle = (inside + outside) / 2
            inside, outside = (middle, outside) if self.surprise(middle) < Z_95**2 / 2 else (inside, middle)
        return round(inside, 4)


def _best_growth(gains: list[tuple[float, int]]) -> float:
    """The maximum over weights from 0 to 1 of the sum of log(1 + weight * gain), by Newton's method in a bracket."""
    low, high, weight = 0.0, 1 - 1e-9, 0.0
    for _ in range(60):
        slope = curvature = 0.0
        for gain, count in gains:
            term = gain / (1 + weight * gain)
            slope += count * term
            curvature += count * term * term
        low, high = (weight, high) if slope > 0 else (low, weight)
        if slope * slope < 1e-8 * curvature or high - low < 1e-7:
            break
        step = weight + slope / curvature
        weight = step if low < step < high else (low + high) / 2
    return sum(count * math.log1p(weight * gain) for gain, count in gains)
