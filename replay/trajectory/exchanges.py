"""An agent's own model calls: what `--model` and `--prompt` change in them, and each one as a span."""

import os
import time
from typing import Any

from replaygate.ingest.reading import bodies
from replaygate.ingest.reading.draft import Draft
from replaygate.ingest.reading.history import History
from replaygate.replay.trajectory.streams import whole_response
from replaygate.schemas.errors import UserError
from replaygate.schemas.jsontext import as_text, dumps, parsed
from replaygate.schemas.trace import Span
from replaygate.schemas.trial import Candidate

_THE_REQUESTS_FAULT = (400, 413, 422)


def _provider(path: str) -> str:
    return "anthropic" if path.rstrip("/").endswith("/messages") else "openai"


class Exchange:
    def __init__(self, path: str, request: bytes, history: History) -> None:
        now = time.time_ns()
        self.span = Span(os.urandom(8).hex(), None, "chat", "client", now, now, False, None, "{}", "{}", role="model")
        self.span.provider = _provider(path)
        self.provider_failure: str | None = None
        self._draft = Draft(self.span, {}, [], history)
        bodies.request(self._draft, request.decode(errors="replace"))

    def finish(self, status: int, response: bytes) -> None:
        span, text = self.span, response.decode(errors="replace")
        span.end_ns = time.time_ns()
        try:
            body = whole_response(text)
        except (LookupError, TypeError, AttributeError):
            body = text
        error = body.get("error") if isinstance(body, dict) else text or "an empty response"
        if status == 200 and not error:
            bodies.response(self._draft, body)
        else:
            said = as_text(error.get("message", error) if isinstance(error, dict) else error or text)
            span.is_error, span.status_message = True, f"HTTP {status}: {said}" if status else said
            # A cancelled call is the agent's choice.
            if status not in _THE_REQUESTS_FAULT and text != "CancelledError":
                self.provider_failure = f"the agent's model call failed: {span.status_message}"
        self._draft.finish()

    @property
    def tools_asked(self) -> list[str]:
        """Those that the request offered; the model may also make a name up."""
        offered = {part.name for part in self.span.tools.parts} if self.span.tools else set()
        calls = self.span.output.calls if self.span.output else []
        return [call.name for call in calls if call.name and call.name in offered]


class Overrides:
    """For one trial. The model is changed in every request; the prompt in those of the first agent to have one."""

    def __init__(self, candidate: Candidate) -> None:
        self._model, self._prompt = candidate.model, candidate.prompt
        self._unused = [name for name, value in (("--model", self._model), ("--prompt", self._prompt)) if value]
        self._main_prompt: Any = None

    def applied(self, path: str, request: bytes) -> bytes | None:
        if self._model is None and self._prompt is None:
            return None
        body = parsed(request.decode(errors="replace"))
        if self._model is not None:
            provider, _, body["model"] = self._model.partition(":")
            if provider != _provider(path):
                raise UserError(f"The agent speaks {_provider(path)}'s API; change its client, or --model's provider.")
        if self._prompt is not None:
            holder, key = _system_prompt(path, body)
            self._main_prompt = self._main_prompt or [holder.get(key)]
            if self._main_prompt == [holder.get(key)]:
                holder[key] = self._prompt
            elif holder.get(key) is None and holder is not body:
                _messages(body).remove(holder)
        self._unused = []
        return dumps(body).encode()

    def unused(self) -> list[str]:
        return [f"{option} changed nothing, because no model call was seen" for option in self._unused]


def _messages(body: dict[str, Any]) -> list[Any]:
    messages = body.get("messages", body.get("input"))
    return messages if isinstance(messages, list) else []


def _system_prompt(path: str, body: dict[str, Any]) -> tuple[dict[str, Any], str]:
    """Where it stands. Room is made for it in a chat that has none."""
    if _provider(path) == "anthropic":
        return body, "system"
    messages = _messages(body)
    if not body.get("instructions") and messages and messages[0].get("role") in ("system", "developer"):
        return messages[0], "content"
    if "messages" not in body:
        return body, "instructions"
    messages.insert(0, {"role": "system"})
    return messages[0], "content"
