"""What a case asks of a candidate, beyond matching its recording. Texts hold tokens, never values."""

from typing import Any, Literal

from msgspec import Struct, field

AnswerScorer = Literal["equals", "json_match", "judge", "skip"]
StepScorer = Literal["equals", "json_match", "judge", "skip", "not_equals", "should_escalate"]


class Call(Struct, omit_defaults=True, forbid_unknown_fields=True):
    name: str
    arguments: dict[str, Any] | None = None
    """None accepts any."""


class Answer(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """A reply of the model: text, or calls."""

    text: str = ""
    calls: list[Call] = field(default_factory=list)


class StepExpectation(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    run: int = -1
    """The position of the run in its case. Negative positions count from the end."""
    step: int = -1
    scorer: StepScorer | None = None
    """By default it follows from the shape of the expected answer. `not_equals` rejects that answer."""
    answer: Answer | None = None
    """Expected in place of the recorded reply."""
    accept: list[Answer] = field(default_factory=list)
    """Other replies that are just as good."""


class Expectations(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    safety: bool = False
    """Any failure on this case blocks."""
    scorer: AnswerScorer | None = None
    """For every answer in text, unless its step names another."""
    steps: list[StepExpectation] = field(default_factory=list)
    effects: list[Call] | None = None
    """The state changes that a whole trajectory must make, and no others. None means those of the recording."""
    reads: list[str] = field(default_factory=list)
    """Tools left out of `effects` as read-only. If one is later declared a side effect, its calls count again."""
    accept: list[list[Call]] = field(default_factory=list)
    """Other sets of state changes that are just as good."""
    state: dict[str, Any] | None = None
    """The fields of the initial state that must change, with their final values. No other may change."""
    order: list[list[str]] = field(default_factory=list)
    """In each list, a tool may be called only after the one before it."""
    forbidden: list[str] = field(default_factory=list)
    """Tools that must not be called in this case. One such call blocks."""
    citations: bool = False
    """An answer must cite a retrieved document wherever the recorded one did."""
    checks: list[str] = field(default_factory=list)
    """CEL conditions that each run must meet."""
