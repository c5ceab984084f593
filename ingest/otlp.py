"""Decodes OTLP export requests from protobuf and JSON."""

import base64
import json
from collections.abc import Iterator
from typing import Any, Literal

from google.protobuf import json_format
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

Signal = Literal["traces", "logs"]
Request = ExportTraceServiceRequest | ExportLogsServiceRequest
REQUESTS: dict[Signal, type[Request]] = {
    "traces": ExportTraceServiceRequest,
    "logs": ExportLogsServiceRequest,
}

_ID_KEYS = ("traceId", "spanId", "parentSpanId")


class Undecodable(Exception):
    """The bytes are not OTLP. The message never quotes them."""


def from_protobuf(signal: Signal, body: bytes) -> Request:
    try:
        return REQUESTS[signal].FromString(body)
    except DecodeError:
        raise Undecodable(f"not OTLP {signal} in protobuf") from None


def from_json(body: bytes, signal: Signal | None = None) -> Request:
    """Without a signal, the document must say which it holds."""
    try:
        document = json.loads(body, object_hook=_with_base64_ids)
        if signal is None:
            signal = "logs" if "resourceLogs" in document else "traces"
            document["resourceLogs" if signal == "logs" else "resourceSpans"]
        return json_format.ParseDict(document, REQUESTS[signal](), ignore_unknown_fields=True)
    except (ValueError, TypeError, KeyError, RecursionError, json_format.ParseError):
        raise Undecodable("not OTLP in JSON") from None


def has_ids(span: Any) -> bool:
    return len(span.trace_id) == 16 and len(span.span_id) == 8


def spans_of(request: Request) -> Iterator[Any]:
    if isinstance(request, ExportTraceServiceRequest):
        for resource in request.resource_spans:
            for scope in resource.scope_spans:
                yield from scope.spans


def _with_base64_ids(fields: dict[str, Any]) -> dict[str, Any]:
    """OTLP writes ids in hex, where protobuf's parser expects base64."""
    for key in _ID_KEYS:
        if isinstance(text := fields.get(key), str) and len(text) in (16, 32):
            fields[key] = base64.b64encode(bytes.fromhex(text)).decode()
    return fields
