"""The baseline, and the verdict that comes of comparing a candidate with it."""

from typing import Literal

from msgspec import Struct, field

from replaygate.schemas.trial import Declaration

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


class Reading(Struct, frozen=True, array_like=True):
    """What some replays of one case say about one rubric."""

    rate: float | None
    """The share that passed of what was measured. None if nothing could be."""
    verified: float
    """The same, with all that went unmeasured counted as failed."""
    measured: bool
    """Whether any score passed or failed. A rubric that found nothing to check has a rate of 1, but no evidence."""


class Baseline(Struct, kw_only=True):
    format: int = BASELINE_FORMAT
    suite_hash: str
    scoring_hash: str
    """Of the settings that decide a score. Scores under other settings cannot be compared."""
    candidate: Versions
    repeats: int
    rates: dict[str, dict[str, list[float]]]
    """By case, then by rubric: the pass rate in each repeat that measured it."""
    gaps: dict[str, dict[str, Reading]] = field(default_factory=dict)
    """By case, then by rubric: the readings that `rates` does not imply. `*` stands for any rubric not named."""
    clean: dict[str, int] = field(default_factory=dict)
    """By case: how many repeats passed every check."""
    unmeasured: list[str] = field(default_factory=list)
    """The cases that no repeat took far enough to score."""
    advisory: list[str] = field(default_factory=list)
    """The rubrics whose scores were advisory, except on safety cases."""
    overruns: dict[str, dict[str, int]] = field(default_factory=dict)
    """By budget and limit, then by case: how many repeats went beyond it."""
    declared: dict[str, Declaration] = field(default_factory=dict)
    """By tool: what the agent's own code said of it."""


class RubricResult(Struct, kw_only=True):
    """Rates and differences are shares from 0 to 1. A negative difference is a drop. Intervals are at 95%."""

    rubric: str
    verdict: Verdict
    cases: int
    """Those on which both sides were compared."""
    baseline: float
    candidate: float
    difference: float
    interval: tuple[float, float]
    """Of the difference."""
    advisory: bool = False
    baseline_interval: tuple[float, float] = (0.0, 1.0)
    candidate_interval: tuple[float, float] = (0.0, 1.0)
    margin: float = 1.0
    """The drop that a pass rules out. It is wider than `[gate] margin` for a rubric that applies to few cases."""
    floor: float = 0.0
    """A drop no larger than this, the noise seen in calibration, never blocks."""
    detectable_drop: float = 1.0
    """The smallest drop that the whole suite, with all its repeats, would show four times in five."""
    unmeasured: int = 0
    """Cases on which the candidate could be measured less than the baseline."""


class Collapse(Struct, kw_only=True):
    """A task or trait that lost much of its pass rate on one rubric."""

    stratum: str
    """Such as `task refund` or `trait adversarial`."""
    rubric: str
    verdict: Verdict
    cases: int
    baseline: float
    candidate: float


class PassK(Struct):
    """The chance that `k` replays of a case all pass every check, averaged over the cases replayed that often."""

    k: int
    baseline: float | None
    candidate: float | None


class Decision(Struct, kw_only=True):
    verdict: Verdict
    reason: str
    rubrics: list[RubricResult] = field(default_factory=list)
    collapses: list[Collapse] = field(default_factory=list)
    pass_k: list[PassK] = field(default_factory=list)
    margin: float = 0.0
    baseline_rates: dict[str, dict[str, float]] = field(default_factory=dict)
    """By case, then by rubric. It tells a new failure from one that the baseline had too."""
    trials: int = 0
    planned_trials: int = 0
    """Every case with all its repeats. More than `trials` if the gate stopped early."""
    lacking_cases: int = 0
    """How many more cases the suite needs for a pass to be within reach."""
    notes: list[str] = field(default_factory=list)
    """What the receipt should say about the statistics."""
