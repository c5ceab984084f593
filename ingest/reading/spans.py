"""Reads the spans and log records of OTLP requests into traces."""

import struct
from collections.abc import Callable, Iterator
from functools import lru_cache
from hashlib import blake2b, sha256
from typing import Any

from msgspec import msgpack
from msgspec.structs import replace
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import KeyValue

from replaygate.ingest.dialects import DIALECTS
from replaygate.ingest.dialects.genai_events import read_events, read_log
from replaygate.ingest.otlp import Request
from replaygate.ingest.reading.dialect import Hook
from replaygate.ingest.reading.draft import Draft
from replaygate.ingest.reading.history import History
from replaygate.ingest.reading.parts import first
from replaygate.ingest.reading.values import Values, attributes_of, value_of
from replaygate.schemas.jsontext import as_text, dumps, parsed
from replaygate.schemas.trace import Span, Trace, in_order

Content = tuple[str | bytes, ...]

PARENT_IS_REMOTE = 0x200

_encoded = KeyValue.SerializeToString
_times = struct.Struct("<QQ").pack
_KINDS = dict(enumerate(("unspecified", "internal", "server", "client", "producer", "consumer")))
_STATUS_ERROR = 2
_LATEST_NS = 2**63 - 1
_MILLISECOND = 10**6
_NO_TRACE, _NO_SPAN = bytes(16), bytes(8)


class TraceReader:
    """Collects one trace from spans and log records that come in any order, and perhaps twice."""

    def __init__(self, trace_id: str, key: bytes = b"") -> None:
        """A log record's id is a hash of its unscrubbed content. Without a secret `key`, it would confirm a guess."""
        self.trace_id, self._key = trace_id, key
        self.spans: dict[str, Span] = {}
        self.has_root = False
        self._history = History()
        self._values = Values()
        self._messages: dict[Content | None, tuple[Span, bytes]] = {}
        self._batch = ""
        self._in_batch: dict[str, int] = {}
        self._logs_at: dict[int, int] = {}

    def add_span(self, raw: Any, resource: str, scope: str) -> None:
        span_id, start, end = raw.span_id.hex(), raw.start_time_unix_nano, raw.end_time_unix_nano
        if start > _LATEST_NS or end > _LATEST_NS:
            start, end = min(start, _LATEST_NS), min(end, _LATEST_NS)
        if span_id in self.spans and self.spans[span_id].end_ns >= end:
            return
        parent: str | None = raw.parent_span_id.hex()
        if not parent or not parent.strip("0"):
            parent, self.has_root = None, True
        elif raw.flags & PARENT_IS_REMOTE:
            self.has_root = True
        kind = _KINDS.get(raw.kind, "unspecified")
        span = Span(span_id, parent, raw.name, kind, start, end, False, None, resource, scope)
        if raw.HasField("status"):
            status = raw.status
            span.is_error, span.status_message = status.code == _STATUS_ERROR, status.message or None
        if raw.links:
            span.links = dumps([_link(link) for link in raw.links])
        _read(span, raw, self._span_draft, _read_span)
        self.spans[span_id] = span

    def add_log(self, raw: Any, resource: str, scope: str) -> None:
        """A record has no id, so one is made of its place and content. Those of one batch share the `scope` object."""
        # Where each message is a log record, every model call logs the whole history again.
        name, body = raw.event_name, raw.body.SerializeToString()
        content = (name, resource, scope, body, *map(_encoded, raw.attributes)) if body else None
        span, digest = self._messages.get(content) or self._log_record(raw, resource, scope, content)
        parent, time, observed = raw.span_id, raw.time_unix_nano, raw.observed_time_unix_nano
        record_id = sha256(digest + parent + _times(time, observed)).hexdigest()[:16]
        at = time or observed
        if not at % _MILLISECOND and span.role == "message":
            record_id = self._numbered(record_id, scope)
        if record_id not in self.spans:
            span = self.spans[record_id] = replace(span)
            span.span_id, span.parent_span_id = record_id, parent.hex() or None
            span.start_ns = span.end_ns = at if at < _LATEST_NS else _LATEST_NS
            span.position = self._logs_at[at] = self._logs_at.get(at, -1) + 1

    def trace(self) -> Trace:
        trace = in_order(self.trace_id, self.spans.values())
        if trace.spans and (named := _conversation_of(trace.spans[0].resource)) and not trace.conversation_id:
            trace.spans[0].conversation_id = named
        return trace

    def _numbered(self, record_id: str, scope: str) -> str:
        """A prompt may say the same twice, and a coarse clock then gives two equal records in one batch."""
        if scope is not self._batch:
            self._batch, self._in_batch = scope, {}
        earlier = self._in_batch[record_id] = self._in_batch.get(record_id, -1) + 1
        return sha256(f"{record_id} {earlier}".encode()).hexdigest()[:16] if earlier else record_id

    def _log_record(self, raw: Any, resource: str, scope: str, content: Content | None) -> tuple[Span, bytes]:
        span = Span("", None, raw.event_name, "log", 0, 0, False, None, resource, scope, is_log=True)
        _read(span, raw, self._log_draft, _read_log)
        # Of a whole prompt, the length and the end are enough to tell it from another of the same moment.
        told = msgpack.encode((replace(span, inputs=span.inputs[-1:], tools=None), len(span.inputs)))
        digest = blake2b(told, key=self._key).digest()
        if content and span.role == "message":
            self._messages[content] = span, digest
        return span, digest

    def _span_draft(self, span: Span, raw: Any) -> Draft:
        draft = Draft(span, self._values.attributes(raw.attributes), [], self._history)
        if events := raw.events:
            attributes = self._values.attributes
            draft.events = [
                {"name": event.name, "time_ns": event.time_unix_nano, "attributes": attributes(event.attributes)}
                for event in events
            ]
        if raw.dropped_attributes_count or raw.dropped_events_count:
            draft.dropped_attributes = raw.dropped_attributes_count > 0
            draft.dropped_events = raw.dropped_events_count > 0
        return draft

    def _log_draft(self, span: Span, raw: Any) -> Draft:
        attributes = self._values.attributes(raw.attributes)
        if (body := value_of(raw.body)) is not None:
            if "body" in attributes:
                attributes["attribute.body"] = attributes["body"]
            attributes["body"] = body
        span.name = span.name or as_text(attributes.get("event.name", ""))
        return Draft(span, attributes, [], self._history)


def _read(span: Span, raw: Any, open_draft: Callable[[Span, Any], Draft], read: Hook) -> None:
    draft = open_draft(span, raw)
    try:
        read(draft)
        draft.finish()
        if draft.attributes or draft.events:
            _keep_the_rest(draft)
    except Exception:
        # The record has been acknowledged, so whatever is odd about it, it is stored as it came.
        span.inputs, span.output, span.tools, span.gap = [], None, None, "unreadable"
        _keep_the_rest(open_draft(span, raw))


def _read_span(draft: Draft) -> None:
    DIALECTS.read(draft)
    if draft.events:
        read_events(draft)


def _read_log(draft: Draft) -> None:
    attributes = draft.attributes
    if read_log(draft, attributes.get("body")):
        attributes.pop("body", None)
        return
    if isinstance(body := attributes.get("body"), dict) and any(key.startswith("gen_ai.") for key in body):
        attributes.update(attributes.pop("body"))
    DIALECTS.read(draft)


def _keep_the_rest(draft: Draft) -> None:
    draft.span.attributes = dumps(draft.attributes) if draft.attributes else "{}"
    draft.span.events = dumps(draft.events) if draft.events else None


def records_of(request: Request) -> Iterator[tuple[Any, str, str]]:
    """Each span or log record that belongs to a trace, with its resource and scope as JSON."""
    if isinstance(request, ExportTraceServiceRequest):
        for spans in request.resource_spans:
            resource = dumps(attributes_of(spans.resource.attributes))
            for scoped in spans.scope_spans:
                scope = _scope(scoped.scope)
                for span in scoped.spans[:]:
                    trace_id, span_id = span.trace_id, span.span_id
                    if len(trace_id) == 16 and len(span_id) == 8 and trace_id != _NO_TRACE and span_id != _NO_SPAN:
                        yield span, resource, scope
        return
    for logs in request.resource_logs:
        resource = dumps(attributes_of(logs.resource.attributes))
        for scoped_logs in logs.scope_logs:
            scope = _scope(scoped_logs.scope)
            for log in scoped_logs.log_records[:]:
                if len(trace_id := log.trace_id) == 16 and trace_id != _NO_TRACE:
                    yield log, resource, scope


@lru_cache(maxsize=64)
def _conversation_of(resource: str) -> str | None:
    """An agent that runs as one process for each conversation may name it in its resource."""
    named = first(parsed(resource), "gen_ai.conversation.id", "session.id") if '.id":' in resource else None
    return as_text(named) if named else None


def _scope(scope: Any) -> str:
    return dumps({"name": scope.name, "version": scope.version, "attributes": attributes_of(scope.attributes)})


def _link(link: Any) -> dict[str, Any]:
    ids = {"trace_id": link.trace_id.hex(), "span_id": link.span_id.hex()}
    return {**ids, "attributes": attributes_of(link.attributes)}
