"""The baseline, and the verdict that comes of comparing a candidate with it."""

from typing import Literal

from msgspec import Struct, field

Verdict = Literal["pass", "block", "inconclusive", "flag"]
EXIT_CODES: dict[Verdict, int] = {"pass": 0, "block": 1, "inconclusive": 3, "flag": 4}
BASELINE_FORMAT = 1


class Versions(Struct, frozen=True, kw_only=True):
    """Names a candidate without quoting it."""

    mode: str
    model: str
    prompt: str
    tools: str
    agent: str | None = None
    rehydrated: bool = False


class Baseline(Struct, kw_only=True):
    format: int = BASELINE_FORMAT
    suite_hash: str
    scoring_hash: str
    """Of the settings that decide a score. Scores under other settings cannot be compared."""
    candidate: Versions
    repeats: int
    rates: dict[str, dict[str, list[float]]]
    """By case, then by rubric: the pass rate in each repeat."""


class RubricResult(Struct, kw_only=True):
    """Rates and differences are shares from 0 to 1. A negative difference is a drop."""

    rubric: str
    verdict: Verdict
    cases: int
    baseline: float
    candidate: float
    difference: float
    interval: tuple[float, float]
    """Of the difference."""
    advisory: bool = False


class Decision(Struct, kw_only=True):
    verdict: Verdict
    reason: str
    rubrics: list[RubricResult] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What the receipt should say about the statistics."""
