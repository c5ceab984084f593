"""`[scoring]`: what a replay is checked for."""

from typing import Any, Literal, Self

import msgspec
from pydantic import Field, field_validator, model_validator

from replaygate.schemas.config.section import Section
from replaygate.schemas.expectations import Expectations

_SHORTEST_PREFIX = 8


class AssertionConfig(Section):
    check: str | None = None
    """A CEL condition that must hold."""
    on: Literal["run", "step", "call"] = "run"
    """What `check` is evaluated for."""
    python: str | None = Field(default=None, pattern=r"^[\w.]+:\w+$")
    """`MODULE:FUNCTION`, in place of `check`. It takes the runs and the case, and returns a bool or a number."""
    threshold: float = Field(default=0.5, allow_inf_nan=False)
    """The least number from `python` that passes."""
    safety: bool = False
    """One failure blocks."""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.check is None) == (self.python is None):
            raise ValueError("give either `check` or `python`")
        return self


class ScoringConfig(Section):
    forbidden: tuple[str, ...] = ()
    """Tools that the agent must never call; `*` is a wildcard. One such call blocks."""
    gated: dict[str, str] = Field(default_factory=dict)
    """For a tool, the CEL condition under which it may be called. One call outside it blocks."""
    order: tuple[tuple[str, ...], ...] = ()
    """In each list, a tool may be called only after the one before it."""
    escalation_tools: tuple[str, ...] | None = None
    """Tools that hand a conversation to a person. Left out, they are guessed from their names."""
    ordered: tuple[str, ...] = ()
    """Keys of lists whose order matters, beyond those that their names give away."""
    unordered: tuple[str, ...] = ()
    """Keys of lists whose order never matters."""
    assertions: dict[str, AssertionConfig] = Field(default_factory=dict)
    """Your own checks. Each is a rubric of that name."""
    cases: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """By case id or its first 8 characters or more, expectations to lay over those in the case's file."""

    @field_validator("cases")
    @classmethod
    def _are_expectations(cls, cases: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
        for case_id, overrides in cases.items():
            if len(case_id) < _SHORTEST_PREFIX:
                raise ValueError(f"case {case_id}: give at least {_SHORTEST_PREFIX} characters of its id")
            try:
                msgspec.convert(overrides, Expectations)
            except msgspec.ValidationError as error:
                raise ValueError(f"case {case_id}: {error}") from None
        return cases
