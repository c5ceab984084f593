"""Builds OTLP requests from decoded JSON, many times faster than protobuf's own parser.

It also reads what real exports make of OTLP: base64 ids, names of enums, snake_case, and Tempo's older field names.
"""

import base64
from collections.abc import Callable
from typing import Any

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from replaygate.schemas.jsontext import as_text

Json = dict[str, Any]

SPAN_LISTS = ("resourceSpans", "resource_spans", "batches")
LOG_LISTS = ("resourceLogs", "resource_logs")
_KINDS = {name: number for number, name in enumerate(("internal", "server", "client", "producer", "consumer"), 1)}
_STATUSES = {"ok": 1, "error": 2}
_DEEPEST_VALUE = 24
"""Protobuf parsers refuse messages nested 100 deep, and each level of a value takes three."""


def traces_from(document: Json) -> ExportTraceServiceRequest:
    request = ExportTraceServiceRequest()
    for group in _list(document, *SPAN_LISTS):
        resource = request.resource_spans.add()
        _add_attributes(resource.resource.attributes, group.get("resource") or {})
        for scoped in _list(_camel(group), "scopeSpans", "instrumentationLibrarySpans"):
            spans = _add_scope(resource.scope_spans, scoped).spans
            for span in _list(scoped, "spans"):
                _fill(spans.add(), span, _fill_span)
    return request


def logs_from(document: Json) -> ExportLogsServiceRequest:
    request = ExportLogsServiceRequest()
    for group in _list(document, *LOG_LISTS):
        resource = request.resource_logs.add()
        _add_attributes(resource.resource.attributes, group.get("resource") or {})
        for scoped in _list(_camel(group), "scopeLogs", "instrumentationLibraryLogs"):
            logs = _add_scope(resource.scope_logs, scoped).log_records
            for log in _list(scoped, "logRecords", "log_records"):
                _fill(logs.add(), log, _fill_log)
    return request


def _add_scope(scopes: Any, fields: Json) -> Any:
    scoped = scopes.add()
    if scope := fields.get("scope") or fields.get("instrumentationLibrary"):
        scoped.scope.name, scoped.scope.version = _text(scope.get("name")), _text(scope.get("version"))
        _add_attributes(scoped.scope.attributes, scope)
    return scoped


def _fill(record: Any, fields: Json, fill: Callable[[Any, Json], None]) -> None:
    """A malformed record is left empty, and so is rejected alone."""
    try:
        fill(record, _camel(fields))
    except TypeError:
        record.Clear()


def _fill_span(span: Any, fields: Json) -> None:
    get = fields.get
    span.trace_id, span.span_id = _id(get("traceId"), 16), _id(get("spanId"), 8)
    span.parent_span_id = _id(get("parentSpanId"), 8)
    span.name, span.kind, span.flags = _text(get("name")), _enum(get("kind"), _KINDS), count_in(get("flags"), 32)
    span.start_time_unix_nano = count_in(get("startTimeUnixNano"), 64)
    span.end_time_unix_nano = count_in(get("endTimeUnixNano"), 64)
    span.dropped_attributes_count = count_in(get("droppedAttributesCount"), 32)
    span.dropped_events_count = count_in(get("droppedEventsCount"), 32)
    _add_attributes(span.attributes, fields)
    if (status := get("status")) and isinstance(status, dict):
        span.status.code, span.status.message = _enum(status.get("code"), _STATUSES), _text(status.get("message"))
    for event in map(_camel, _list(fields, "events")):
        added = span.events.add(name=_text(event.get("name")), time_unix_nano=count_in(event.get("timeUnixNano"), 64))
        _add_attributes(added.attributes, event)
    for link in map(_camel, _list(fields, "links")):
        added = span.links.add(trace_id=_id(link.get("traceId"), 16), span_id=_id(link.get("spanId"), 8))
        _add_attributes(added.attributes, link)


def _fill_log(log: Any, fields: Json) -> None:
    get = fields.get
    log.trace_id, log.span_id = _id(get("traceId"), 16), _id(get("spanId"), 8)
    log.time_unix_nano = count_in(get("timeUnixNano"), 64)
    log.observed_time_unix_nano = count_in(get("observedTimeUnixNano"), 64)
    log.event_name, log.severity_text = _text(get("eventName")), _text(get("severityText"))
    _add_attributes(log.attributes, fields)
    _set(log.body, get("body"), 0)


def _add_attributes(pairs: Any, holder: Json, key: str = "attributes", depth: int = 0) -> None:
    add = pairs.add
    for pair in _list(holder, key):
        value = pair.get("value")
        target = add(key=name if type(name := pair.get("key")) is str else _text(name)).value
        if type(value) is dict and type(text := value.get("stringValue")) is str:
            target.string_value = text
        else:
            _set(target, value, depth)


def _set(target: Any, value: Any, depth: int) -> None:
    """A value that does not fit its declared type is kept as text."""
    if not value:
        return
    kind, inner = next(iter(value.items())) if isinstance(value, dict) else ("", value)
    if kind and len(value) > 1:  # Beside the value stand unknown fields, or the other kinds as null.
        kind, inner = next(((k, v) for k, v in value.items() if k.endswith("alue") and v is not None), (kind, inner))
    if inner is None:
        return
    try:
        match kind:
            case "intValue" | "int_value" if not isinstance(inner, float) or inner.is_integer():
                target.int_value = int(inner)
            case "doubleValue" | "double_value":
                target.double_value = float(inner)
            case "boolValue" | "bool_value":
                target.bool_value = inner
            case "bytesValue" | "bytes_value":
                target.bytes_value = base64.b64decode(inner, validate=True)
            case "arrayValue" | "array_value" if depth < _DEEPEST_VALUE:
                target.array_value.SetInParent()
                for item in inner.get("values") or ():
                    _set(target.array_value.values.add(), item, depth + 1)
            case "kvlistValue" | "kvlist_value" if depth < _DEEPEST_VALUE:
                target.kvlist_value.SetInParent()
                _add_attributes(target.kvlist_value.values, inner, "values", depth + 1)
            case _:
                target.string_value = as_text(inner)
    except (ValueError, TypeError, OverflowError, AttributeError):
        target.string_value = as_text(inner)


def _list(holder: Json, *keys: str) -> list[Json]:
    for key in keys:
        if items := holder.get(key):
            if not isinstance(items, list):
                raise TypeError(key)
            return [item for item in items if isinstance(item, dict)]
    return []


def _camel(fields: Json) -> Json:
    if "traceId" in fields or not any("_" in key for key in fields):
        return fields
    return {key[:1] + key.title().replace("_", "")[1:]: value for key, value in fields.items()}


def _id(text: Any, size: int) -> bytes:
    """Empty if it cannot be read. Tempo and Jaeger leave out the leading zeros of hex."""
    if not text or not isinstance(text, str):
        return b""
    try:
        return base64.b64decode(text, b"-_") if text.endswith("=") else bytes.fromhex(text.zfill(2 * size))
    except ValueError:
        return b""


def _text(value: Any) -> str:
    return "" if value is None else as_text(value)


def count_in(value: Any, bits: int) -> int:
    try:
        return min(max(int(value), 0), 2**bits - 1) if value else 0
    except (ValueError, TypeError, OverflowError):
        return 0


def _enum(value: Any, names: dict[str, int]) -> int:
    named = names.get(value.lower().rpartition("_")[2]) if isinstance(value, str) else None
    return named or count_in(value, 8)
