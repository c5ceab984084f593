"""A trace as it was received. The store keeps it, so that a late span can amend its run."""

from collections.abc import Iterable
from operator import attrgetter
from typing import ClassVar

from msgspec import Struct, field

from replaygate.schemas.messages import Message


class Span(Struct, gc=False):
    """A span or log record, with what its dialect says about it. Each field is a column of the store."""

    TEXTS: ClassVar = (
        *("name", "status_message", "resource", "scope", "attributes", "events", "links"),
        *("conversation_id", "agent", "provider", "model", "response_model", "prompt_version"),
        *("parameters", "finish_reason", "policy_decision", "error_type"),
    )

    span_id: str
    """For a log record, a keyed hash of the record; its span is the parent."""
    parent_span_id: str | None
    name: str
    kind: str
    start_ns: int
    end_ns: int
    is_error: bool
    status_message: str | None
    resource: str
    scope: str
    attributes: str = "{}"
    """The attributes that no dialect claimed, as JSON."""
    events: str | None = None
    links: str | None = None
    is_log: bool = False
    role: str = "other"
    """`model`, `tool`, `retrieval`, `agent`, `guardrail` or `other`; `message` if it holds messages of another span."""
    conversation_id: str | None = None
    agent: str | None = None
    provider: str | None = None
    model: str | None = None
    response_model: str | None = None
    prompt_version: str | None = None
    parameters: str | None = None
    finish_reason: str | None = None
    policy_decision: str | None = None
    error_type: str | None = None
    inputs: list[Message] = field(default_factory=list)
    """A model's prompt, a tool's call, or a retrieval's query."""
    output: Message | None = None
    """A model's reply, a tool's result, or the documents retrieved."""
    tools: Message | None = None
    input_tokens: int | None = None
    cached_tokens: int | None = None
    output_tokens: int | None = None
    gap: str | None = None
    """Why the prompt or the tool's result is not whole, as a key of `readiness.REMEDIES`."""
    position: int = 0
    """A log record's rank among those with the same time, which only their order of arrival tells apart."""

    @property
    def latency_ms(self) -> float:
        return (self.end_ns - self.start_ns) / 1e6 if self.end_ns > self.start_ns else 0.0


class Trace(Struct):
    trace_id: str
    spans: list[Span]

    @property
    def conversation_id(self) -> str | None:
        """That of the span that ends last, since a sub-agent may have one of its own."""
        named = [(span.end_ns, span.conversation_id) for span in self.spans if span.conversation_id]
        return max(named)[1] if named else None


def in_order(trace_id: str, spans: Iterable[Span]) -> Trace:
    return Trace(trace_id, sorted(spans, key=attrgetter("start_ns", "position", "end_ns", "span_id")))
