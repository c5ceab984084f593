"""`[scoring]`: what a replay is checked for."""

from replaygate.schemas.config.section import Section


class ScoringConfig(Section):
    forbidden: tuple[str, ...] = ()
    """Tools that the agent must never call. One such call blocks."""
