"""A model call as it was seen on the wire, read into a span."""

import os
import time

from replaygate.ingest.reading.bodies import read_exchange
from replaygate.replay.trajectory.streams import whole_response
from replaygate.schemas.jsontext import as_text
from replaygate.schemas.trace import Span

_THE_REQUESTS_FAULT = (400, 413, 422)
_RATE_LIMIT = 429


def provider_of(path: str) -> str:
    return "anthropic" if path.rstrip("/").endswith("/messages") else "openai"


class Exchange:
    def __init__(self, path: str, request: bytes) -> None:
        now = time.time_ns()
        self.span = Span(os.urandom(8).hex(), None, "chat", "client", now, now, False, None, "{}", "{}")
        self.span.provider = provider_of(path)
        self.provider_failure: str | None = None
        self.original_latency_ms: float | None = None
        """If the reply came from the cache."""
        self.request = request.decode(errors="replace")
        self.was_limited = False

    def finish(self, status: int, response: bytes) -> None:
        span, text = self.span, response.decode(errors="replace")
        span.end_ns, self.was_limited = time.time_ns(), status == _RATE_LIMIT
        try:
            body = whole_response(text)
        except (LookupError, TypeError, AttributeError):
            body = text
        error = body.get("error") if isinstance(body, dict) else text or "an empty response"
        succeeded = status == 200 and not error
        read_exchange(span, self.request, as_text(body) if succeeded else None)
        if not succeeded:
            said = as_text(error.get("message", error) if isinstance(error, dict) else error or text)
            span.is_error, span.status_message = True, f"HTTP {status}: {said}" if status else said
            # A cancelled call is the agent's choice.
            if status not in _THE_REQUESTS_FAULT and text != "CancelledError":
                self.provider_failure = f"the agent's model call failed: {span.status_message}"

    @property
    def tools_asked(self) -> list[str]:
        """Those that the request offered; the model may also make a name up."""
        offered = {part.name for part in self.span.tools.parts} if self.span.tools else set()
        calls = self.span.output.calls if self.span.output else []
        return [call.name for call in calls if call.name and call.name in offered]
