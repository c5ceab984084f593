"""Tells a real shift from noise, with a bound on false alarms that holds over a year of nights."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from statistics import fmean

import numpy as np

from replaygate.replay.drift.history import (
    FRESH,
    GATE,
    PASS_RATE,
    RECENT_NIGHTS,
    Night,
    Readings,
    Shift,
    Signal,
    comparable,
    reference_of,
)
from replaygate.schemas.config.drift import DriftConfig
from replaygate.schemas.decision import Baseline

Values = Mapping[str, Sequence[float]]
"""By case. Fresh cases never recur, so they all stand under one name."""
Strata = Sequence[tuple[Sequence[float], Sequence[float]]]
"""For each case, its values before and after."""

# A collapse shows in one night. A slight drop needs the evidence of several.
_WINDOWS = (1, 3, RECENT_NIGHTS)
_NIGHTS_A_YEAR = 365
# A small suite cannot prove even a collapse in one night. Short of proof, these keep the night from being steady.
_COLLAPSE, _DOUBT = 0.5, 0.002
_TILTS = np.geomspace(0.01, 1000, 48)


def compare(tonight: Night, earlier: list[Night], baseline: Baseline | None, config: DriftConfig) -> None:
    """Fill in tonight's signals and shifts from its readings."""
    past = comparable(earlier, tonight.epoch)
    tests = len(_WINDOWS) * sum(len(measured.readings) for measured in tonight.sets.values())
    known = [shift for night in past[-RECENT_NIGHTS:] for shift in night.shifts]
    for name, measured in tonight.sets.items():
        for signal, readings in measured.readings.items():
            approved = _approved(baseline, signal) if baseline and name == GATE else {}
            strata = partial(_strata, name, signal, approved, [*past, tonight])
            change = _change(strata(1))
            measured.signals[signal] = Signal(len(readings), round(fmean(readings.values()), 4), change)
            # One bad night must not keep the longer windows ringing once it has passed.
            if change is None or change > -config.shift:
                continue
            windows = {nights: strata(nights) for nights in _WINDOWS if nights <= len(past) + 1}
            if found := _shortest_proof(windows, config.shift, config.false_alarms / _NIGHTS_A_YEAR / tests):
                since = min((s.since for s in known if (s.set, s.signal) == (name, signal)), default=tonight.at)
                tonight.shifts.append(Shift(set=name, signal=signal, nights=found[0], change=found[1], since=since))
            elif (name, signal) == (GATE, PASS_RATE):
                tonight.is_doubtful = change <= -_COLLAPSE or chance_of_drop(windows[1]) <= _DOUBT


def _shortest_proof(windows: Mapping[int, Strata], least: float, level: float) -> tuple[int, float] | None:
    """The fewest nights that show a drop, and its size."""
    for nights, strata in windows.items():
        if (change := _change(strata)) is not None and change <= -least and chance_of_drop(strata) <= level:
            return nights, change
    return None


def chance_of_drop(strata: Strata) -> float:
    """An upper bound on the p-value of a permutation test that shuffles each case's values between the two sides.

    It is Chernoff's bound, which by Hoeffding's comparison also holds for draws without replacement. Unlike a normal
    approximation, it stays true far out in the tail, and for an agent that almost never fails.
    """
    deviations, draws, observed = [], [], 0.0
    for before, after in strata:
        mean = (sum(before) + sum(after)) / (len(before) + len(after))
        observed += mean * len(after) - sum(after)
        # What one side lost the other gained, and the smaller side gives the tighter bound.
        sign = -1 if len(after) <= len(before) else 1
        deviations += [sign * (value - mean) for value in (*before, *after)]
        draws.append(min(len(before), len(after)))
    sizes = np.array([len(before) + len(after) for before, after in strata])
    tilted = np.logaddexp.reduceat(np.outer(_TILTS, deviations), np.cumsum(sizes) - sizes, axis=1) - np.log(sizes)
    return float(np.exp(min(0, (tilted @ np.array(draws) - _TILTS * observed).min())))


def _strata(name: str, signal: str, approved: Values, nights: list[Night], latest: int) -> Strata:
    def values(own: Iterable[Night]) -> Values:
        found = defaultdict(list)
        for night in own:
            readings: Readings = night.sets[name].readings if name in night.sets else {}
            for case, value in readings.get(signal, {}).items():
                found["" if name == FRESH else case].append(value)
        return found

    before, after = values(reference_of(nights[:-latest])), values(nights[-latest:])
    pairs = (([*approved.get(case, ()), *before.get(case, ())], own) for case, own in after.items())
    return [pair for pair in pairs if pair[0]]


def _approved(baseline: Baseline, signal: str) -> Values:
    if signal == PASS_RATE:
        return {case: [1.0] * clean + [0.0] * (baseline.repeats - clean) for case, clean in baseline.clean.items()}
    return {case: rates[signal] for case, rates in baseline.rates.items() if signal in rates}


def _change(strata: Strata) -> float | None:
    return round(fmean(fmean(after) - fmean(before) for before, after in strata), 4) if strata else None
