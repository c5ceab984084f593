"""`[canary]`: how live runs of a new version are compared with the stable one."""

from pydantic import Field

from replaygate.schemas.config.section import Section


class CanaryConfig(Section):
    attribute: str = Field(default="service.version", min_length=1)
    """The resource attribute that tells versions apart."""
    margin: float = Field(default=0.05, gt=0, lt=1)
    """The rise in a check's failure rate that a promotion must rule out."""
    sample: int = Field(default=5000, ge=1, le=1_000_000)
    """The most conversations of each version that are compared. Safety is checked on every run of the canary."""
