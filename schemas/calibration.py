"""How the gate behaved on known changes, and the thresholds derived from that."""

from typing import Literal

from msgspec import Struct, field

from replaygate.schemas.decision import Verdict

CALIBRATION_FORMAT = 1
Truth = Literal["benign", "regression"]


class KnownChange(Struct, kw_only=True):
    name: str
    truth: Truth
    verdicts: dict[Verdict, int]
    """How many gates gave each verdict. Empty for a planted fault that no case has a place for."""


class ErrorRate(Struct):
    errors: int
    gates: int
    interval: tuple[float, float]
    """Clopper and Pearson's, at 95%."""

    def __str__(self) -> str:
        low, high = self.interval
        return f"{self.errors} of {self.gates} ({low:.0%} to {high:.0%})" if self.gates else "not measured"


class Calibration(Struct, kw_only=True):
    format: int = CALIBRATION_FORMAT
    suite_hash: str
    scoring_hash: str
    """Covers the judge."""
    mode: str
    gate_hash: str
    """Of the `[gate]` settings, on which the rates depend."""
    false_blocks: ErrorRate
    """Of the gates on benign changes, those that blocked."""
    misses: ErrorRate
    """Of the gates on regressions, those that passed."""
    floors: dict[str, float] = field(default_factory=dict)
    """By rubric: the drop that benign changes showed beyond sampling noise."""
    trusted: list[str] = field(default_factory=list)
    """The judge's rubrics that may decide: they caught a known regression, and blocked no benign change."""
    changes: list[KnownChange] = field(default_factory=list)
