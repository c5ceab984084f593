"""Reads the spans and log records of OTLP requests into traces."""

import hashlib
from collections.abc import Iterable, Iterator
from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from replaygate.ingest.dialects import DIALECTS
from replaygate.ingest.otlp import Request, has_ids
from replaygate.ingest.reading.history import History
from replaygate.ingest.reading.values import attributes_of, value_of
from replaygate.schemas.jsontext import dumps
from replaygate.schemas.trace import Span, Trace

_KINDS = dict(enumerate(("unspecified", "internal", "server", "client", "producer", "consumer")))
_STATUS_ERROR = 2
_PARENT_IS_REMOTE = 0x200
_LATEST_NS = 2**63 - 1


class TraceReader:
    """Collects one trace from spans and log records that come in any order, and perhaps twice."""

    def __init__(self, trace_id: str) -> None:
        self.trace_id = trace_id
        self.spans: dict[str, Span] = {}
        self.has_root = False
        self._history = History()

    def add_span(self, raw: Any, resource: str, scope: str) -> None:
        span = Span(
            raw.span_id.hex(),
            raw.parent_span_id.hex() or None,
            raw.name,
            _KINDS.get(raw.kind, "unspecified"),
            min(raw.start_time_unix_nano, _LATEST_NS),
            min(raw.end_time_unix_nano, _LATEST_NS),
            raw.status.code == _STATUS_ERROR,
            raw.status.message or None,
            resource,
            scope,
        )
        if raw.events:
            span.events = dumps([_event(event) for event in raw.events])
        if raw.links:
            span.links = dumps([_link(link) for link in raw.links])
        self.has_root |= span.parent_span_id is None or bool(raw.flags & _PARENT_IS_REMOTE)
        self._add(span, attributes_of(raw.attributes))

    def add_log(self, raw: Any, resource: str, scope: str) -> None:
        record_id = hashlib.sha256(raw.SerializeToString()).hexdigest()[:16]
        at = min(raw.time_unix_nano or raw.observed_time_unix_nano, _LATEST_NS)
        parent = raw.span_id.hex() or None
        span = Span(record_id, parent, raw.event_name, "log", at, at, False, None, resource, scope, is_log=True)
        self._add(span, {**attributes_of(raw.attributes), "body": value_of(raw.body)})

    def trace(self) -> Trace:
        return in_order(self.trace_id, self.spans.values())

    def _add(self, span: Span, attributes: dict[str, Any]) -> None:
        for dialect in DIALECTS:
            dialect(attributes, span, self._history)
        if attributes:
            span.attributes = dumps(attributes)
        self.spans.setdefault(span.span_id, span)


def in_order(trace_id: str, spans: Iterable[Span]) -> Trace:
    return Trace(trace_id, sorted(spans, key=lambda span: (span.start_ns, span.span_id)))


def records_of(request: Request) -> Iterator[tuple[Any, str, str]]:
    """Each span or log record that belongs to a trace, with its resource and scope as JSON."""
    if isinstance(request, ExportTraceServiceRequest):
        for spans in request.resource_spans:
            resource = dumps(attributes_of(spans.resource.attributes))
            for scoped in spans.scope_spans:
                scope = _scope(scoped.scope)
                yield from ((span, resource, scope) for span in scoped.spans if has_ids(span))
        return
    for logs in request.resource_logs:
        resource = dumps(attributes_of(logs.resource.attributes))
        for scoped_logs in logs.scope_logs:
            scope = _scope(scoped_logs.scope)
            yield from ((log, resource, scope) for log in scoped_logs.log_records if len(log.trace_id) == 16)


def _scope(scope: Any) -> str:
    return dumps({"name": scope.name, "version": scope.version, "attributes": attributes_of(scope.attributes)})


def _event(event: Any) -> dict[str, Any]:
    return {
        "name": event.name,
        "time_ns": event.time_unix_nano,
        "attributes": attributes_of(event.attributes),
    }


def _link(link: Any) -> dict[str, Any]:
    ids = {"trace_id": link.trace_id.hex(), "span_id": link.span_id.hex()}
    return {**ids, "attributes": attributes_of(link.attributes)}
