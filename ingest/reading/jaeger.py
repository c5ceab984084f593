"""Turns Jaeger's own JSON back into the OTLP JSON that it was made from."""

from typing import Any

from replaygate.ingest.reading.otlp_json import count_in

Json = dict[str, Any]

_TYPES = {"int64": "intValue", "float64": "doubleValue", "bool": "boolValue", "binary": "bytesValue"}
_SPAN_FIELDS = ("span.kind", "otel.status_code", "otel.status_description", "error", "internal.span.format")
_SCOPE_FIELDS = ("otel.scope.name", "otel.scope.version", "otel.library.name", "otel.library.version")
_DROPPED = ("otel.dropped_attributes_count", "otel.dropped_events_count")


def otlp_of(traces: list[Json]) -> Json:
    return {"resourceSpans": [_group(span, trace) for trace in traces for span in trace["spans"]]}


def _group(span: Json, trace: Json) -> Json:
    process = span.get("process") or (trace.get("processes") or {}).get(span.get("processID"), {})
    service = {"key": "service.name", "value": process.get("serviceName")}
    tags = {tag["key"]: tag.get("value") for tag in span.get("tags") or ()}
    scope = {
        field: tags.get(f"otel.scope.{field}") or tags.get(f"otel.library.{field}") for field in ("name", "version")
    }
    return {
        "resource": {"attributes": _attributes([service, *(process.get("tags") or ())])},
        "scopeSpans": [{"scope": scope, "spans": [_span(span, tags)]}],
    }


def _span(span: Json, tags: Json) -> Json:
    references = span.get("references") or []
    own = (r for r in references if r.get("refType") == "CHILD_OF" and r.get("traceID") == span.get("traceID"))
    parent: Json = next(own, {})
    start = count_in(span.get("startTime"), 54) * 1000
    failed = tags.get("error") in (True, "true")
    return {
        "traceId": span.get("traceID"),
        "spanId": span.get("spanID"),
        "parentSpanId": parent.get("spanID") or span.get("parentSpanID"),
        "name": span.get("operationName"),
        "kind": tags.get("span.kind"),
        "startTimeUnixNano": start,
        "endTimeUnixNano": start + count_in(span.get("duration"), 54) * 1000,
        "status": {"code": "error" if failed else tags.get("otel.status_code"), "message": tags.get(_SPAN_FIELDS[2])},
        "droppedAttributesCount": tags.get(_DROPPED[0]),
        "droppedEventsCount": tags.get(_DROPPED[1]),
        "attributes": _attributes(span.get("tags") or [], (*_SPAN_FIELDS, *_SCOPE_FIELDS, *_DROPPED)),
        "events": [_event(log) for log in span.get("logs") or ()],
        "links": [{"traceId": r.get("traceID"), "spanId": r.get("spanID")} for r in references if r is not parent],
    }


def _event(log: Json) -> Json:
    fields = log.get("fields") or []
    return {
        "name": next((field.get("value") for field in fields if field["key"] == "event"), ""),
        "timeUnixNano": count_in(log.get("timestamp"), 54) * 1000,
        "attributes": _attributes(fields, ("event",)),
    }


def _attributes(tags: list[Json], left_out: tuple[str, ...] = ()) -> list[Json]:
    return [
        {"key": tag["key"], "value": {_TYPES.get(tag.get("type", ""), "stringValue"): tag.get("value")}}
        for tag in tags
        if tag["key"] not in left_out
    ]
