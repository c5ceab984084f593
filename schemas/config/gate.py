"""`[gate]`: how scores become a verdict."""

from pydantic import Field

from replaygate.schemas.config.section import Section


class GateConfig(Section):
    margin: float = Field(default=0.10, gt=0, lt=1)
    """The drop in a rubric's pass rate that a pass must rule out."""
