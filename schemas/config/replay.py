"""`[replay]`: how a candidate is run."""

from typing import Literal

from pydantic import Field

from replaygate.schemas.config.section import Section

OPERATIONAL = {"concurrency", "retries", "timeout", "max_cost_usd", "cache_hours"}
"""These change how fast and how dearly a gate runs, never what it decides."""


class ReplayConfig(Section):
    side_effects: Literal["stop", "simulate"] = "stop"
    """What trajectory mode does at a side effect. Neither executes it."""
    concurrency: int = Field(default=16, ge=1, le=1024)
    """Model requests in flight."""
    retries: int = Field(default=3, ge=0, le=10)
    """Further attempts at a model request that failed in a way that may pass."""
    timeout: float = Field(default=120, gt=0)
    """Seconds allowed for one model request."""
    max_cost_usd: float | None = Field(default=None, gt=0)
    """The most that one command may spend on models. Reaching it makes the verdict inconclusive."""
    cache_hours: float = Field(default=24, ge=0)
    """How long `gate` reuses a reply to an unchanged request, and an interrupted command can resume. 0 for never."""
