"""The stretches of the agent's work in which the guard stands aside."""

from contextvars import ContextVar

live_tool: ContextVar[str | None] = ContextVar("live_tool", default=None)
"""The name of the live tool that is running."""
checked_request: ContextVar[bool] = ContextVar("checked_request", default=False)
"""An HTTP request is being sent whose URL is allowed, so it may go through a proxy."""
