"""Sequential tests on two-by-two tables, one for each task: version against outcome.

Both are Robbins's mixtures of likelihood ratios, which may be looked at as often as one likes.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_TILTS = 2.0 ** np.arange(-6, 3)
"""The log odds ratios that the mixtures weigh equally: from a slight change to a total failure."""


class Table(NamedTuple):
    canary: int
    canary_failed: int
    stable: int
    stable_failed: int


def rise(tables: Sequence[Table]) -> float:
    """Mantel and Haenszel's difference of failure rates: each task is compared with itself."""
    weight = sum(map(_weight, tables))
    return sum(_weight(t) * (t.canary_failed / t.canary - t.stable_failed / t.stable) for t in tables) / weight


def evidence_of_rise(tables: Sequence[Table]) -> float:
    """The log of the likelihood ratio against "no rise". It conditions on the margins, so few failures are no trap."""
    growth = np.zeros(len(_TILTS))
    for table in tables:
        failed = table.canary_failed + table.stable_failed
        counts = np.arange(max(0, failed - table.stable), min(failed, table.canary) + 1)
        if len(counts) > 1:
            # The logs of the hypergeometric chances, up to a constant: each from the one before.
            k = counts[1:]
            ratios = (table.canary - k + 1) / k * (failed - k + 1) / (table.stable - failed + k)
            ways = np.concatenate(([0.0], np.cumsum(np.log(ratios))))
            chances = np.logaddexp.reduce(ways + np.outer(_TILTS, counts - table.canary_failed), axis=1)
            growth += np.logaddexp.reduce(ways) - chances
    return _mixture(growth)


def evidence_against(tables: Sequence[Table], margin: float) -> float:
    """The log of the likelihood ratio against "a rise of `margin` or more", with the variance that this implies."""
    shortfall, variance = (margin - rise(tables)) * sum(map(_weight, tables)), 0.0
    for table in tables:
        total = table.canary + table.stable
        failed = table.canary_failed + table.stable_failed
        before = min(max((failed - margin * table.canary) / total, 0.0), 1 - margin)
        after = before + margin
        spread = after * (1 - after) * table.stable + before * (1 - before) * table.canary
        variance += _weight(table) * spread / (total - 1)
    return _mixture(_TILTS * shortfall - _TILTS**2 * variance / 2)


def _mixture(log_ratios: NDArray[np.float64]) -> float:
    return float(np.logaddexp.reduce(log_ratios) - np.log(len(log_ratios)))


def _weight(table: Table) -> float:
    return table.canary * table.stable / (table.canary + table.stable)
