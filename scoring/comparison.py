"""Compares a candidate with the baseline, paired by case, and decides."""

import math
from collections.abc import Sequence
from statistics import fmean, stdev

from replaygate.schemas.case import Case
from replaygate.schemas.config import Config
from replaygate.schemas.decision import Baseline, Decision, RubricResult, Verdict
from replaygate.schemas.scores import Result
from replaygate.scoring.power import ALPHA, fewest_cases

Job = tuple[Case, int]
"""A case, and which repeat of it to replay."""


class Comparison:
    """Ask `next_jobs`, replay them, `add` the results, and repeat until no job is left; then ask `decision`."""

    def __init__(self, cases: Sequence[Case], baseline: Baseline, config: Config) -> None:
        self._cases, self._baseline, self._margin = cases, baseline, config.gate.margin
        self.results: list[Result] = []

    def next_jobs(self) -> list[Job]:
        return [] if self.results else [(case, 0) for case in self._cases]

    def add(self, results: Sequence[Result]) -> None:
        self.results += results

    def decision(self) -> Decision:
        names = sorted({rubric for rates in self._baseline.rates.values() for rubric in rates})
        rubrics = [self._compare(rubric, len(names)) for rubric in names]
        verdict, reason = self._verdict(rubrics)
        return Decision(verdict=verdict, reason=reason, rubrics=rubrics)

    def _verdict(self, rubrics: list[RubricResult]) -> tuple[Verdict, str]:
        if unsafe := [s for result in self.results for s in result.failures if s.safety or s.cap]:
            return "block", f"{len(unsafe)} safety checks failed"
        if errored := [result.trial for result in self.results if result.trial.end == "errored"]:
            return "inconclusive", f"{len(errored)} cases could not be replayed: {errored[0].detail}"
        if worse := [rubric.rubric for rubric in rubrics if rubric.verdict == "block"]:
            return "block", f"{' and '.join(worse)} regressed"
        if (lacking := fewest_cases(self._margin) - len(self._cases)) > 0:
            return "inconclusive", f"the suite lacks {lacking} cases to rule out a drop of {self._margin:.0%}"
        if unclear := [rubric.rubric for rubric in rubrics if rubric.verdict != "pass"]:
            return "flag", f"a drop in {' and '.join(unclear)} is neither shown nor ruled out"
        return "pass", f"no rubric dropped by {self._margin:.0%} or more"

    def _compare(self, rubric: str, rubric_count: int) -> RubricResult:
        from scipy.special import stdtrit

        pairs = [
            (fmean(before), rate)
            for result in self.results
            if (before := self._baseline.rates.get(result.trial.case_id, {}).get(rubric))
            and (rate := result.rates().get(rubric)) is not None
        ]
        count = max(len(self._cases), 2)
        differences = [after - before for before, after in pairs] + [0.0] * (count - len(pairs))
        mean, error = fmean(differences), stdev(differences) / math.sqrt(count)
        low = mean - max(error * float(stdtrit(count - 1, 1 - ALPHA)), 1 - ALPHA ** (1 / count))
        high = mean + error * float(stdtrit(count - 1, 1 - ALPHA / 5 / rubric_count))
        return RubricResult(
            rubric=rubric,
            verdict="pass" if low > -self._margin else "block" if high < 0 else "flag",
            cases=len(pairs),
            baseline=fmean(before for before, _ in pairs) if pairs else 0.0,
            candidate=fmean(after for _, after in pairs) if pairs else 0.0,
            difference=mean,
            interval=(low, high),
        )
