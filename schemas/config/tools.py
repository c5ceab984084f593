"""`[tools.NAME]`: what a tool does, and how replay treats it."""

from replaygate.schemas.config.section import Section


class ToolConfig(Section):
    side_effect: bool | None = None
    """Whether it changes the world. Left out, it is guessed from the name, and an unclear name is a write."""
    match_on: tuple[str, ...] | None = None
    """The arguments that tell one call from another. By default, all that are not prose."""
    live: bool = False
    """Really run it in trajectory mode. Only for pure or read-only tools."""
