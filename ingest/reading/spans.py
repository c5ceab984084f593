"""Reads the spans and log records of OTLP requests into traces."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter
from typing import Any

from msgspec.structs import replace
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from replaygate.ingest.dialects import DIALECTS
from replaygate.ingest.dialects.genai_events import read_events, read_log
from replaygate.ingest.otlp import Request
from replaygate.ingest.reading.dialect import Hook
from replaygate.ingest.reading.draft import Draft
from replaygate.ingest.reading.history import History
from replaygate.ingest.reading.values import Values, attributes_of, value_of
from replaygate.schemas.jsontext import as_text, dumps
from replaygate.schemas.texts import texts_of
from replaygate.schemas.trace import Span, Trace

_KINDS = dict(enumerate(("unspecified", "internal", "server", "client", "producer", "consumer")))
_STATUS_ERROR = 2
_PARENT_IS_REMOTE = 0x200
_LATEST_NS = 2**63 - 1
_NO_TRACE = bytes(16)
_SPAN_BYTES = 700
_COPIES_OF_TEXT = 3


class TraceReader:
    """Collects one trace from spans and log records that come in any order, and perhaps twice."""

    def __init__(self, trace_id: str) -> None:
        self.trace_id = trace_id
        self.spans: dict[str, Span] = {}
        self.has_root = False
        self._history = History()
        self._values = Values()
        self._messages: dict[tuple[str | bytes, ...], Span] = {}
        self._logs_at: dict[int, int] = {}

    def add_span(self, raw: Any, resource: str, scope: str) -> None:
        span_id, status = raw.span_id.hex(), raw.status
        end = min(raw.end_time_unix_nano, _LATEST_NS)
        if span_id in self.spans and self.spans[span_id].end_ns >= end:
            return
        parent = raw.parent_span_id
        span = Span(
            span_id,
            parent.hex() if any(parent) else None,
            raw.name,
            _KINDS.get(raw.kind, "unspecified"),
            min(raw.start_time_unix_nano, _LATEST_NS),
            end,
            status.code == _STATUS_ERROR,
            status.message or None,
            resource,
            scope,
        )
        if raw.links:
            span.links = dumps([_link(link) for link in raw.links])
        self.has_root |= span.parent_span_id is None or bool(raw.flags & _PARENT_IS_REMOTE)
        self._add(span, raw, self._span_draft, _read_span)

    def add_log(self, raw: Any, resource: str, scope: str) -> None:
        record_id = hashlib.sha256(raw.SerializeToString()).hexdigest()[:16]
        if record_id in self.spans:
            return
        at = min(raw.time_unix_nano or raw.observed_time_unix_nano, _LATEST_NS)
        parent = raw.span_id.hex() or None
        position = self._logs_at[at] = self._logs_at.get(at, -1) + 1
        # Where each message is a log record, every model call logs the whole history again.
        body = raw.body.SerializeToString()
        content = (
            (raw.event_name, resource, scope, body, *[p.SerializeToString() for p in raw.attributes]) if body else ()
        )
        if same := self._messages.get(content):
            moved = replace(same, span_id=record_id, parent_span_id=parent, start_ns=at, end_ns=at, position=position)
            self.spans[record_id] = moved
            return
        span = Span(record_id, parent, raw.event_name, "log", at, at, False, None, resource, scope, is_log=True)
        span.position = position
        self._add(span, raw, self._log_draft, _read_log)
        if content and span.role == "message":
            self._messages[content] = span

    def trace(self) -> Trace:
        return in_order(self.trace_id, self.spans.values())

    def size(self) -> int:
        """Roughly how many bytes it holds."""
        trace = Trace(self.trace_id, list(self.spans.values()))
        references = sum(len(span.inputs) for span in trace.spans)
        return _COPIES_OF_TEXT * sum(map(len, texts_of(trace))) + _SPAN_BYTES * len(trace.spans) + 8 * references

    def _span_draft(self, span: Span, raw: Any) -> Draft:
        attributes = self._values.attributes
        draft = Draft(span, attributes(raw.attributes), [], self._history)
        if events := raw.events:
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

    def _add(self, span: Span, raw: Any, open_draft: Callable[[Span, Any], Draft], read: Hook) -> None:
        draft = open_draft(span, raw)
        try:
            read(draft)
            draft.finish()
            _keep_the_rest(draft)
        except Exception:
            # The record has been acknowledged, so whatever is odd about it, it is stored as it came.
            span.inputs, span.output, span.tools, span.gap = [], None, None, "unreadable"
            _keep_the_rest(open_draft(span, raw))
        self.spans[span.span_id] = span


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


def in_order(trace_id: str, spans: Iterable[Span]) -> Trace:
    return Trace(trace_id, sorted(spans, key=attrgetter("start_ns", "position", "end_ns", "span_id")))


def records_of(request: Request) -> Iterator[tuple[Any, str, str]]:
    """Each span or log record that belongs to a trace, with its resource and scope as JSON."""
    if isinstance(request, ExportTraceServiceRequest):
        for spans in request.resource_spans:
            resource = dumps(attributes_of(spans.resource.attributes))
            for scoped in spans.scope_spans:
                scope = _scope(scoped.scope)
                yield from (
                    (span, resource, scope) for span in scoped.spans if _has_trace(span) and len(span.span_id) == 8
                )
        return
    for logs in request.resource_logs:
        resource = dumps(attributes_of(logs.resource.attributes))
        for scoped_logs in logs.scope_logs:
            scope = _scope(scoped_logs.scope)
            yield from ((log, resource, scope) for log in scoped_logs.log_records if _has_trace(log))


def _has_trace(record: Any) -> bool:
    return len(trace_id := record.trace_id) == 16 and trace_id != _NO_TRACE


def _scope(scope: Any) -> str:
    return dumps({"name": scope.name, "version": scope.version, "attributes": attributes_of(scope.attributes)})


def _link(link: Any) -> dict[str, Any]:
    ids = {"trace_id": link.trace_id.hex(), "span_id": link.span_id.hex()}
    return {**ids, "attributes": attributes_of(link.attributes)}
