"""The model calls of one trial, as they pass the gate on their way out and back."""

from collections import Counter
from dataclasses import dataclass
from hashlib import sha256

from replaygate.replay.cache import Cache, key_of
from replaygate.replay.disguise import Disguise
from replaygate.replay.trajectory.exchanges import Exchange
from replaygate.replay.trajectory.overrides import Overrides
from replaygate.replay.trajectory.protocol import ModelRequest, ModelResponse, Send
from replaygate.schemas.trial import Trial


@dataclass(frozen=True)
class Replies:
    """Where replies are kept between gates."""

    cache: Cache
    scope: str


class ModelCalls:
    def __init__(self, trial: Trial, overrides: Overrides, disguise: Disguise, replies: Replies | None) -> None:
        self._trial, self._overrides, self._disguise = trial, overrides, disguise
        self.replies = replies
        """None once real values may be in a request."""
        self.in_flight: dict[int, tuple[Exchange, str]] = {}
        self._sent = Counter[str]()

    def begin(self, request: ModelRequest) -> Send:
        changed = self._overrides.applied(request.path, request.body)
        exchange = Exchange(request.path, body := changed or request.body)
        send, key = Send(id(exchange), changed), ""
        if self.replies:
            # Each repeat, and each further sending of one request, has a reply of its own.
            self._sent[digest := sha256(body).hexdigest()] += 1
            key = key_of(self._trial.case_id, self._trial.repeat, request.path, digest, self._sent[digest])
            if cached := self.replies.cache.get(self.replies.scope, key):
                send.reply, exchange.original_latency_ms, key = cached[0].encode(), cached[1], ""
                self._trial.cache_hits += 1
        self.in_flight[send.number] = exchange, key
        return send

    def finish(self, response: ModelResponse) -> Exchange:
        exchange, key = self.in_flight.pop(response.number)
        exchange.finish(response.status, response.body)
        span, text = exchange.span, response.body.decode(errors="replace")
        if self.replies and key and span.output and not span.is_error:
            _, revealed = self._disguise.hide([text, *(part.content for part in span.output.parts)])
            if not revealed:
                self.replies.cache.put(self.replies.scope, key, (text, (span.end_ns - span.start_ns) / 1e6))
        return exchange
