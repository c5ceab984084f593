"""Finds the rubrics that a baseline hardly ever passes, on which no candidate could be shown to be worse."""

from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from replaygate.schemas.case import Case
from replaygate.schemas.config import Config
from replaygate.schemas.decision import Baseline, Reading
from replaygate.scoring.effects import effects_of
from replaygate.scoring.readings import baseline_reading
from replaygate.scoring.wording import counted

_FEWEST_CASES = 3


class BlindSpot(NamedTuple):
    rubric: str
    case_ids: list[str]
    is_wide: bool
    """It covers enough of the suite to hide a drop of the margin."""
    words: str


def blind_spots(baseline: Baseline, cases: Sequence[Case], config: Config) -> Iterator[BlindSpot]:
    """An incident is known to fail until it is mended, and safety is not compared, so neither counts."""
    margin, ordinary = config.gate.margin, [case for case in cases if not case.incident]
    rubrics = {rubric for rates in baseline.rates.values() for rubric in rates} - {"safety", *baseline.advisory}
    for rubric in sorted(rubrics):
        own = [case for case in ordinary if rubric in baseline.rates.get(case.id, {})]
        groups = {"": own}
        if rubric == "effects":
            # An agent that never writes still passes the cases that only read.
            groups[" with a state change"] = [case for case in own if effects_of(case.runs, config)]
        for kind, group in groups.items():
            rate = rate_of(baseline_reading(baseline, case.id, rubric) for case in group)
            if group and rate < margin:
                words = f"passes {rubric} {rate:.0%} of the time on {counted(len(group), 'case')}{kind}"
                is_wide = len(group) >= max(_FEWEST_CASES, margin * len(cases))
                yield BlindSpot(rubric, [case.id for case in group], is_wide, words)
                break


def rate_of(readings: Iterable[Reading]) -> float:
    """Over the cases that have one. With none, nothing is shown to pass."""
    return fmean([reading.rate for reading in readings if reading.rate is not None] or [0.0])
