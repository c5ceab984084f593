"""The sequential test of one rubric: candidate against baseline, paired by case.

It is Wald's probability ratio test of "no drop" against "a drop of the margin", on empirical likelihoods.
"""

import math
from collections.abc import Sequence
from statistics import fmean

from replaygate.schemas.decision import Baseline, Reading, RubricResult, Verdict
from replaygate.scoring import power
from replaygate.scoring.likelihood import Differences
from replaygate.scoring.readings import Readings, baseline_reading, pooled


def _surprise_at(level: float) -> float:
    """What is significant at this one-sided level, by Wilks's theorem."""
    return power.quantile(level) ** 2 / 2


_PASS_BOUNDARY = math.log((1 - power.FALSE_BLOCKS) / power.MISSES)
_CLEAR_CUT = 0.0005
"""Haybittle and Peto's rule: a drop this significant blocks at any look, however far it is from either hypothesis."""
_SUSPICIOUS = 0.05
"""A drop this significant, on many cases, holds up an early pass."""


def paired_rates(before: Reading, after: Reading) -> tuple[float, float] | None:
    """A case is evidence if both sides were measured, or one was found wrong where the other had nothing to check."""
    if before.rate is None or after.rate is None:
        return None
    differs = (before.measured or after.measured) and before.rate != after.rate
    return (before.rate, after.rate) if differs or (before.measured and after.measured) else None


class PairedTest:
    def __init__(
        self, rubric: str, baseline: Baseline, case_ids: Sequence[str], margin: float, floor: float, advisory: bool
    ) -> None:
        self.rubric, self.advisory, self._baseline, self._floor = rubric, advisory, baseline, floor
        self.case_ids = [case_id for case_id in case_ids if rubric in baseline.rates.get(case_id, {})]
        """Those on which the baseline measured the rubric."""
        # Few cases cannot rule out the margin among themselves, but do rule it out as a share of a small suite.
        small_suite = min(len(case_ids), 2 * power.fewest_cases(margin))
        self.margin = min(1.0, margin * max(1.0, small_suite / len(self.case_ids))) if self.case_ids else 1.0
        self._suite_margin = margin
        self._is_steady = baseline.repeats > 1 and all(len(set(baseline.rates[c][rubric])) == 1 for c in self.case_ids)
        """The baseline showed no noise, so the direction of a difference says as much as its size."""
        self._sampled = rubric in baseline.advisory
        self._needed = len(self.case_ids)
        if self.margin < 1:
            self._needed = min(self._needed, power.fewest_cases(self.margin))
        self._seen: dict[str, tuple[Reading, Reading, int]] = {}
        self._measured, self._verified, self._suite_wide = Differences(), Differences(), Differences()
        self._spread = False
        """Whether the candidate failed the rubric on cases where the baseline never met it."""

    def see(self, case_id: str, repeats: Sequence[Readings]) -> None:
        """`repeats` replace any fewer that were seen of the case."""
        before, after = baseline_reading(self._baseline, case_id, self.rubric), pooled(repeats, self.rubric)
        pair = paired_rates(before, after)
        difference = pair[1] - pair[0] if pair else None
        self._suite_wide.set(case_id, difference or 0.0)
        if before.measured or after.measured:
            self._seen[case_id] = before, after, len(repeats)
            self._spread |= not before.measured and (difference or 0.0) < 0
            self._measured.set(case_id, difference)
            whole = self._sampled or (before.verified == before.rate and after.verified == after.rate)
            self._verified.set(case_id, difference if whole else after.verified - before.verified)

    @property
    def dropped(self) -> bool:
        return min(self._measured.mean, self._verified.mean) < 0

    @property
    def worse(self) -> float:
        return self._measured.worse

    def verdict(self, rubrics: int, last: bool) -> Verdict:
        """`flag` while undecided. `inconclusive` if the candidate lost measurements that the baseline had."""
        verdict = self._judge(self._measured, self.margin, rubrics, last)
        if verdict != "block" and self._verified != self._measured:
            verified = self._judge(self._verified, self.margin, rubrics, last)
            if verified == "block" and (last or verdict == "pass" or self._measured.mean >= 0):
                return "inconclusive"
            if verdict == "pass" and verified != "pass":
                return "inconclusive" if last else "flag"
        if verdict != "block" and self.case_ids and not self._measured:
            return "inconclusive" if last else "flag"
        if verdict == "pass" and self._spread and self.margin > self._suite_margin:
            verdict = self._judge(self._suite_wide, self._suite_margin, rubrics, last)
        return "flag" if verdict == "pass" and len(self._seen) < self._needed else verdict

    def _judge(self, differences: Differences, margin: float, rubrics: int, last: bool) -> Verdict:
        against_none = differences.surprise(0.0)
        against_margin = differences.surprise(-margin) if margin < 1 else 0.0
        if differences.mean < -self._floor:
            against_floor = differences.surprise(-self._floor) if self._floor else against_none
            signs = differences.lopsided if self._is_steady and not self._floor else 0.0
            evidence = max(against_floor, signs)
            shown = evidence >= _surprise_at((power.LAST_FALSE_BLOCKS if last else _CLEAR_CUT) / rubrics)
            boundary = math.log((1 - power.MISSES) * rubrics / power.FALSE_BLOCKS)
            is_large = differences.mean <= -(margin + self._floor) / 2 or differences.worse >= min(2 * margin, 0.5)
            if is_large and (shown or against_floor - against_margin >= boundary):
                return "block"
            # One wrong step in a long conversation hardly moves the mean, so the cases that got worse count too.
            if differences.worse >= margin and evidence >= _surprise_at(
                power.FALSE_FLAGS / rubrics if last else _SUSPICIOUS
            ):
                return "flag"
        ruled_out = last and differences.mean > -margin and against_margin >= _surprise_at(0.025)
        return "pass" if margin >= 1 or ruled_out or against_margin - against_none >= _PASS_BOUNDARY else "flag"

    def full_variance(self, repeats: int) -> float:
        """Of one case's difference, had it been replayed `repeats` times."""
        done = fmean(count for _, _, count in self._seen.values()) if self._seen else repeats
        baseline_share = 1 / max(self._baseline.repeats, 1)
        return self._measured.variance * (1 / repeats + baseline_share) / (1 / done + baseline_share)

    def result(self, verdict: Verdict, rubrics: int, repeats: int) -> RubricResult:
        pairs = [pair for before, after, _ in self._seen.values() if (pair := paired_rates(before, after))]
        before, after = (fmean(side) for side in zip(*pairs, strict=True)) if pairs else (0.0, 0.0)
        lost = [
            _unmeasured(now) > _unmeasured(then) + 1e-4 and not self._sampled for then, now, _ in self._seen.values()
        ]
        result = RubricResult(
            rubric=self.rubric,
            verdict=verdict,
            cases=len(pairs),
            baseline=before,
            candidate=after,
            difference=after - before,
            interval=self._measured.interval(),
            advisory=self.advisory,
            margin=self.margin,
            floor=self._floor,
            unmeasured=sum(lost),
        )
        if pairs:
            result.baseline_interval = power.wilson(before, len(pairs))
            result.candidate_interval = power.wilson(after, len(pairs))
            cases = max(len(self.case_ids), len(pairs))
            drop = power.detectable_drop(self.full_variance(repeats), cases, rubrics)
            result.detectable_drop = min(1.0, self._floor + drop)
        return result


def _unmeasured(reading: Reading) -> float:
    return 1.0 if reading.rate is None else reading.rate - reading.verified
