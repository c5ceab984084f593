"""What replay and the judge need from a model provider."""

from dataclasses import dataclass, field
from typing import Any, Protocol

from replaygate.schemas.messages import Message

SYSTEM_ROLES = ("system", "developer")
# Finish reasons, as the providers give them.
CUT_OFF = ("length", "max_tokens", "model_length", "model_context_window_exceeded")
REFUSED = ("content_filter", "refusal")


@dataclass(frozen=True)
class Reply:
    message: Message
    finish_reason: str | None = None
    input_tokens: int | None = None
    cached_tokens: int | None = None
    output_tokens: int | None = None
    latency_ms: float | None = None
    """Of the attempt that succeeded, without any waiting."""
    notes: list[str] = field(default_factory=list)
    """Where the request had to depart from what was asked, for the receipt."""


class ModelError(Exception):
    """No reply could be had. The message may quote the request, so scrub it before it is shown."""


class Models(Protocol):
    async def complete(
        self, model: str, prompt: list[Message], tools: Message | None, parameters: dict[str, Any]
    ) -> Reply:
        """`model` is `PROVIDER:NAME`, and `parameters` have their OpenTelemetry GenAI names."""
