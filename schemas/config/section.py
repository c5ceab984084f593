"""What every table of `replaygate.toml` has in common."""

from pydantic import BaseModel, ConfigDict

MODEL_NAME = r"^(openai|anthropic):.+"


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)
