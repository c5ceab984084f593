"""`[judge]`: the model that reads answers for their meaning."""

from typing import Self

from pydantic import Field, field_validator, model_validator

from replaygate.schemas.config.section import MODEL_NAME, Section


class RubricConfig(Section):
    criteria: str = Field(min_length=1)
    """What a passing answer is like, in plain words."""
    safety: bool = False
    """Judge every reply, and block on one failing vote."""
    votes: int | None = Field(default=None, ge=1, le=15)
    """In place of `judge.votes`."""


class JudgeConfig(Section):
    model: str | None = Field(default=None, pattern=MODEL_NAME)
    """`PROVIDER:NAME` of a fixed version. Without it, meaning is left unscored."""
    votes: int = Field(default=1, ge=1, le=15)
    """Requests for each answer and rubric. More than half must pass."""
    rubrics: dict[str, RubricConfig] = Field(default_factory=dict)
    """Judged besides `meaning`, which an entry of that name rewords."""
    embeddings: str | None = Field(default=None, pattern=r"^(local|openai):.+")
    """`local:NAME` or `openai:NAME`. Without it, the judge reads every answer that differs from the recorded one."""
    distance: float = Field(default=0.1, ge=0, le=2)
    """The cosine distance from the recorded answer beyond which an answer is flagged for the judge."""
    sample: float = Field(default=0.2, ge=0, le=1)
    """The share of unflagged answers that the judge reads too."""
    seed: int = 0
    """Picks that sample."""
    max_tokens: int = Field(default=2048, ge=16)
    """For one vote, with any reasoning."""

    @field_validator("model")
    @classmethod
    def _is_pinned(cls, model: str | None) -> str | None:
        if model and model.endswith("latest"):
            raise ValueError("a `latest` alias moves, and scores with it; name a fixed version")
        return model

    @model_validator(mode="after")
    def _has_a_judge(self) -> Self:
        if self.rubrics and not self.model:
            raise ValueError("rubrics need a judge; set `model`")
        return self
