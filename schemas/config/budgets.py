"""`[budgets]`: what one run may spend. A case that overruns one in every repeat blocks."""

from pydantic import NonNegativeFloat, NonNegativeInt

from replaygate.schemas.config.section import Section


class BudgetConfig(Section):
    steps: NonNegativeInt | None = None
    """Model calls."""
    retries: NonNegativeInt | None = None
    """Calls and model requests that repeat one that failed."""
    loops: NonNegativeInt | None = None
    """Repeats of an identical call."""
    tool_errors: NonNegativeInt | None = None
    """Tool calls that fail."""
    latency_ms: NonNegativeFloat | None = None
    """Milliseconds, without any waiting for a rate limit."""
    tokens: NonNegativeInt | None = None
    """Input and output tokens together."""
    cost_usd: NonNegativeFloat | None = None
    """At list prices. A model without a known price cannot meet it."""
