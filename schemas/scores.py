"""What the scorers say about a trial."""

from collections import defaultdict
from typing import Literal

from msgspec import Struct

from replaygate.schemas.trial import Trial

Outcome = Literal["passed", "failed", "blocked", "stopped", "unscored", "errored"]
Layer = Literal["prompt", "model", "tool_schema", "retrieval_index", "workflow", "unknown"]


class Score(Struct, omit_defaults=True):
    rubric: str
    outcome: Outcome
    detail: str = ""
    run: int = 0
    """The position of the run in its trial."""
    step: int | None = None
    expected: str | None = None
    actual: str | None = None
    safety: bool = False
    """It must pass: a failure blocks, and anything else unmeasured rules out a pass."""
    cap: bool = False
    """A limit, which is not averaged: a budget, or a recorded call that new tool definitions must accept."""
    advisory: bool = False
    """Reported, but never decides."""


class Cause(Struct, frozen=True):
    """Where a failing trial first went wrong, and why."""

    layer: Layer
    run: int
    step: int | None
    summary: str
    """Equal for failures that share one cause."""
    evidence: str


class Result(Struct):
    trial: Trial
    scores: list[Score]
    cause: Cause | None = None

    @property
    def failures(self) -> list[Score]:
        return [score for score in self.scores if score.outcome == "failed"]

    def rates(self) -> dict[str, float]:
        """For each rubric that was measured, the share of its scores that passed."""
        passes = defaultdict(list)
        for score in self.scores:
            if score.outcome in ("passed", "failed"):
                passes[score.rubric].append(score.outcome == "passed")
        return {rubric: sum(own) / len(own) for rubric, own in passes.items()}
