"""`[drift]`: what the nightly replay watches."""

from pydantic import Field

from replaygate.schemas.config.section import Section


class DriftConfig(Section):
    sample: int = Field(default=50, ge=0, le=10_000)
    """Conversations of fresh traffic to replay each night."""
    days: float = Field(default=7, gt=0, le=3650)
    """The days of traffic, up to the store's newest run, that are compared with the suite."""
    where: str = "true"
    """An SQL condition on the `runs` view that picks this agent's traffic."""
    shift: float = Field(default=0.05, gt=0, lt=1)
    """The smallest drop in a rate, or in the similarity of answers, that is worth an alert."""
    false_alarms: float = Field(default=0.25, gt=0, le=365)
    """At most this many nights a year raise an alert, on average, when nothing has changed."""
