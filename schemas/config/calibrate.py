"""`[calibrate]`: known changes on which the gate is measured."""

from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from replaygate.schemas.config.section import MODEL_NAME, Section


class ChangeConfig(Section):
    """What differs from the current agent."""

    model: str | None = Field(default=None, pattern=MODEL_NAME)
    prompt: Path | None = None
    """A file with the system prompt."""
    tools: Path | None = None
    """A JSON file with the tool definitions."""
    agent: str | None = None
    """`MODULE:FUNCTION`, in trajectory mode."""
    gates: int = Field(default=3, ge=1, le=1000)
    """How often the change is gated."""

    @model_validator(mode="after")
    def _changes_something(self) -> Self:
        if not (self.model or self.prompt or self.tools or self.agent):
            raise ValueError("name the model, prompt, tools or agent that differs")
        return self


class CalibrateConfig(Section):
    gates: int = Field(default=10, ge=1, le=1000)
    """How often the current agent is gated against its own baseline, as it is and with each planted fault."""
    share: float = Field(default=0.3, gt=0, le=1)
    """The share of the suite's cases in which a fault is planted, as far as they have a place for it."""
    benign: dict[str, ChangeConfig] = Field(default_factory=dict)
    """By name, changes that should pass."""
    regressions: dict[str, ChangeConfig] = Field(default_factory=dict)
    """By name, changes that should not."""
