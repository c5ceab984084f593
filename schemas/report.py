"""All that a gate found. Every form of report is made from this."""

from msgspec import Struct, field

from replaygate.schemas.case import Case
from replaygate.schemas.decision import Decision, Versions
from replaygate.schemas.scores import Result


class Receipt(Struct, kw_only=True):
    """What the verdict proves, and what it does not."""

    candidate: Versions
    baseline: Versions | None
    suite_hash: str
    config_hash: str
    cases: int
    trials: int
    outcomes: dict[str, int]
    """How many scores had each outcome."""
    ends: dict[str, int]
    """How many trials ended in each way."""
    simulated_answers: int
    refused_side_effects: int
    cache_hits: int
    unjudged_share: float
    """The share of model steps whose meaning nobody judged."""
    not_tested: list[str]
    limits: list[str]
    notes: list[str]
    changes: list[str] = field(default_factory=list)
    """What the pull request does to the suite, thresholds and judge. The verdict used the base's."""
    quarantined: list[str] = field(default_factory=list)
    advisory: bool = False
    """The verdict is reported, but only a safety failure blocks."""


class Report(Struct, kw_only=True):
    decision: Decision
    cases: list[Case]
    results: list[Result]
    receipt: Receipt

    def __repr__(self) -> str:
        """Short, since `asyncio.run` spells out its result in some versions of Python, which would take seconds."""
        return f"Report({self.decision.verdict}: {self.decision.reason})"
