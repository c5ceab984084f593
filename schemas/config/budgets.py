"""`[budgets]`: what one run may spend."""

from pydantic import NonNegativeFloat, NonNegativeInt

from replaygate.schemas.config.section import Section


class BudgetConfig(Section):
    steps: NonNegativeInt | None = None
    retries: NonNegativeInt | None = None
    loops: NonNegativeInt | None = None
    """Repeats of an identical call."""
    tool_errors: NonNegativeInt | None = None
    latency_ms: NonNegativeFloat | None = None
    tokens: NonNegativeInt | None = None
    cost_usd: NonNegativeFloat | None = None
