"""`[gate]`: how scores become a verdict."""

from pydantic import Field

from replaygate.schemas.config.section import Section


class GateConfig(Section):
    margin: float = Field(default=0.10, gt=0, lt=1)
    """The drop in a rubric's pass rate that a pass must rule out."""
    repeats: int = Field(default=3, ge=1, le=100)
    """The most replays of one case. Cases with safety checks get them all."""
    collapse: float = Field(default=0.5, gt=0, le=1)
    """The share of its pass rate that one task or trait must lose to count as collapsed."""
    seed: int = 0
    """Decides the order in which cases are replayed."""
