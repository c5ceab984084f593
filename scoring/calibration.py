"""Derives thresholds and error rates from the decisions that the gate made on known changes."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from scipy.special import betaincinv

from replaygate.schemas.calibration import ErrorRate, KnownChange, Truth
from replaygate.schemas.decision import Collapse, Decision, RubricResult, Verdict
from replaygate.scoring.power import Z_95


@dataclass
class Gated:
    """A known change, and each decision on it."""

    name: str
    truth: Truth
    decisions: list[Decision] = field(default_factory=list)

    def summary(self) -> KnownChange:
        verdicts = Counter(decision.verdict for decision in self.decisions)
        return KnownChange(name=self.name, truth=self.truth, verdicts=dict(sorted(verdicts.items())))


def floors(changes: Sequence[Gated], margin: float) -> dict[str, float]:
    """Twice the deviation of benign changes that sampling does not explain, but never over half the margin."""
    seen = defaultdict(list)
    for decision in _decisions(changes, "benign"):
        for rubric in decision.rubrics:
            if rubric.cases > 1:
                low, high = rubric.interval
                seen[rubric.rubric].append((rubric.difference**2, ((high - low) / (2 * Z_95)) ** 2))
    found = {}
    for name, own in sorted(seen.items()):
        observed, sampling = (fmean(column) for column in zip(*own, strict=True))
        # A few gates measure a variance loosely, so one standard error of it is put down to sampling too.
        if (excess := observed - sampling * (1 + math.sqrt(2 / len(own)))) > 0:
            found[name] = round(min(2 * math.sqrt(excess), margin / 2), 4)
    return found


def trustworthy(rubrics: Collection[str], changes: Sequence[Gated]) -> list[str]:
    """Those that blocked no benign change, and blocked some regression at least half the time."""

    def blocks(rubric: str, decisions: Sequence[Decision]) -> int:
        return sum(
            any((found.rubric, found.verdict) == (rubric, "block") for found in _findings(decision))
            for decision in decisions
        )

    regressions = [change.decisions for change in changes if change.truth == "regression" and change.decisions]
    return [
        rubric
        for rubric in sorted(rubrics)
        if not blocks(rubric, _decisions(changes, "benign"))
        and any(2 * blocks(rubric, decisions) >= len(decisions) for decisions in regressions)
    ]


def error_rate(changes: Sequence[Gated], truth: Truth, wrong: Verdict) -> ErrorRate:
    """An inconclusive gate measured nothing, so it is left out."""
    verdicts = Counter(decision.verdict for decision in _decisions(changes, truth))
    errors, right = verdicts[wrong], verdicts.total() - verdicts[wrong] - verdicts["inconclusive"]
    low = float(betaincinv(errors, right + 1, 0.025)) if errors else 0.0
    high = float(betaincinv(errors + 1, right, 0.975)) if right else 1.0
    return ErrorRate(errors, errors + right, (round(low, 4), round(high, 4)))


def _decisions(changes: Sequence[Gated], truth: Truth) -> list[Decision]:
    return [decision for change in changes if change.truth == truth for decision in change.decisions]


def _findings(decision: Decision) -> list[RubricResult | Collapse]:
    return [*decision.rubrics, *decision.collapses]
