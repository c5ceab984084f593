"""Looks for a task or trait that collapsed while the average held."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Generator, Sequence
from dataclasses import dataclass
from statistics import fmean

from replaygate.schemas.case import Case
from replaygate.schemas.config.gate import GateConfig
from replaygate.schemas.decision import Baseline, Collapse
from replaygate.scoring import power
from replaygate.scoring.paired import PairedTest, paired_rates
from replaygate.scoring.readings import Readings, baseline_reading, pooled

Key = tuple[str, int]
"""A case's id, and a repeat."""
Lookup = Callable[[str, int], list[Readings]]
"""The readings of a case's first so many repeats."""

_WHOLE_SUITE = "the suite"
_PROBE = 3
"""The cases of a stratum that are replayed before it is believed sound, and the fewest whose collapse blocks."""
_PLENTY = 12
"""With so many cases, a collapse needs no repeats to confirm it."""
_LEAST_NOISE = 0.02
"""The variance allowed to an agent whose baseline showed none."""


@dataclass
class _Probe:
    """Replays more of one stratum for as long as it looks bad on one rubric."""

    stratum: str
    rubric: str
    case_ids: Sequence[str]
    noise: float
    width: int
    repeats: int = 1
    collapse: Collapse | None = None

    def trials(self) -> list[Key]:
        return [(case_id, repeat) for case_id in self.case_ids[: self.width] for repeat in range(self.repeats)]

    def widen(self, baseline: Baseline, lookup: Lookup, config: GateConfig, probes: int) -> bool:
        """Judges the trials that it asked for. True if it now asks for more."""
        pairs, lost = self._pairs(baseline, lookup)
        if not (every := pairs + lost):
            return False
        then, now = (fmean(side) for side in zip(*every, strict=True))
        drop, collapse = then - now, max(config.collapse * then, config.margin)
        if drop < max(collapse / 2, config.margin):
            return False
        variance = self.noise * (1 / self.repeats + 1 / baseline.repeats) / len(every)
        chance = probes * math.erfc(drop / math.sqrt(2 * variance)) / 2  # Bonferroni's correction.
        shown = drop >= collapse and len(every) >= _PROBE and chance < power.LAST_FALSE_BLOCKS
        if not (shown and len(every) >= _PLENTY):
            if self.width < len(self.case_ids):
                self.width *= 2
                return True
            if self.repeats < config.repeats:
                self.repeats = config.repeats
                return True
        if drop >= collapse and chance < power.FALSE_FLAGS:
            self.collapse = Collapse(
                stratum=self.stratum,
                rubric=self.rubric,
                verdict="inconclusive" if len(lost) > len(pairs) else "block" if shown else "flag",
                cases=len(every),
                baseline=then,
                candidate=now,
            )
        return False

    def _pairs(self, baseline: Baseline, lookup: Lookup) -> tuple[list[tuple[float, float]], ...]:
        """The cases that were compared, and those that could no longer be measured, counted as failed."""
        pairs, lost = [], []
        for case_id in self.case_ids[: self.width]:
            if repeats := lookup(case_id, self.repeats):
                before, after = baseline_reading(baseline, case_id, self.rubric), pooled(repeats, self.rubric)
                if pair := paired_rates(before, after):
                    pairs.append(pair)
                elif after.verified < before.verified and self._is_due(baseline, case_id):
                    lost.append((before.verified, after.verified))
        return pairs, lost

    def _is_due(self, baseline: Baseline, case_id: str) -> bool:
        """A rubric may have come up only in a sample, or only through a mistake of the baseline's."""
        always = len(baseline.rates[case_id][self.rubric]) == baseline.repeats
        return always and bool(baseline.clean.get(case_id)) and self.rubric not in baseline.advisory


def find_collapses(
    cases: Sequence[Case],
    tests: Sequence[PairedTest],
    baseline: Baseline,
    config: GateConfig,
    replayed: Collection[str],
    lookup: Lookup,
) -> Generator[list[Key], None, list[Collapse]]:
    """Yields the trials that it needs before it goes on, and returns the collapses, worst first."""
    by_id = {case.id: case for case in cases}
    probes = []
    for test in tests:
        noise = _noise([baseline.rates[case_id][test.rubric] for case_id in test.case_ids])
        for case_ids, stratum in _strata([by_id[case_id] for case_id in test.case_ids]).items():
            width = max(_PROBE, sum(case_id in replayed for case_id in case_ids))
            probes.append(_Probe(stratum, test.rubric, case_ids, noise, width))
    asking = probes
    while asking:
        yield [key for probe in asking for key in probe.trials()]
        asking = [probe for probe in asking if probe.widen(baseline, lookup, config, len(probes))]
    found = [probe.collapse for probe in probes if probe.collapse]
    return sorted(found, key=lambda collapse: (collapse.verdict != "block", collapse.candidate - collapse.baseline))


def _strata(cases: Sequence[Case]) -> dict[tuple[str, ...], str]:
    """Strata with the same cases are one. It is named as a task if it is one."""
    tasks, traits = defaultdict(list), defaultdict(list)
    for case in cases:
        tasks[f"task {case.task}"].append(case.id)
        for trait in case.traits:
            traits[f"trait {trait}"].append(case.id)
    whole = {_WHOLE_SUITE: [case.id for case in cases]} if cases else {}
    return {tuple(case_ids): name for name, case_ids in (traits | whole | tasks).items()}


def _noise(rates: Sequence[Sequence[float]]) -> float:
    """The variance between repeats of one case. Without repeats, the most that the pass rate allows."""
    means = [sum(own) / len(own) for own in rates]
    if freedom := sum(len(own) - 1 for own in rates):
        squares = sum((rate - mean) ** 2 for own, mean in zip(rates, means, strict=True) for rate in own)
        return max(squares / freedom, _LEAST_NOISE)
    overall = fmean(means) if means else 0.0
    return max(overall * (1 - overall), _LEAST_NOISE)
