"""`[tools.NAME]`: what a tool does, and how replay treats it."""

from typing import Self

from pydantic import Field, JsonValue, model_validator

from replaygate.schemas.config.section import Section


class ToolConfig(Section):
    side_effect: bool | None = None
    """Whether it changes the world. Left out, it is guessed from the name, and an unclear name is a write."""
    match_on: tuple[str, ...] | None = None
    """The arguments that tell one call from another. By default, all that are not prose."""
    live: bool = False
    """Really run it in trajectory mode. Only for pure or read-only tools."""
    borrow: bool = False
    """Answer a read that the case did not record with an identical one from another case. It may be stale."""
    stub: JsonValue = None
    """The result of a simulated side effect that was not recorded. `{NAME}` stands for an argument."""
    sets: dict[str, JsonValue] = Field(default_factory=dict)
    """What a simulated side effect writes into the state, by dotted path. `{NAME}` stands for an argument."""
    deletes: tuple[str, ...] = ()
    """Dotted paths that a simulated side effect removes from the state."""

    @model_validator(mode="after")
    def _reads_or_writes(self) -> Self:
        if (self.live or self.borrow) and (self.side_effect or self.sets or self.deletes):
            raise ValueError("a side effect can be neither `live` nor borrowed; remove one of the settings")
        return self
