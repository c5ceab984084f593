"""Decodes OTLP export requests from protobuf and JSON."""

import json
from typing import Any, Literal

import msgspec
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from replaygate.ingest.reading.jaeger import otlp_of
from replaygate.ingest.reading.otlp_json import LOG_LISTS, SPAN_LISTS, logs_from, traces_from
from replaygate.ingest.salvage import enclosed, salvaged
from replaygate.schemas.jsontext import lenient

Signal = Literal["traces", "logs"]
Request = ExportTraceServiceRequest | ExportLogsServiceRequest
REQUESTS: dict[Signal, type[Request]] = {
    "traces": ExportTraceServiceRequest,
    "logs": ExportLogsServiceRequest,
}
_RESOURCES = {"traces": "resource_spans", "logs": "resource_logs"}
_SCOPES = {"traces": "scope_spans", "logs": "scope_logs"}
_PATH_TO_SCOPES, _OBSOLETE_SCOPES = (1, 2), 1000
_LISTS = (*LOG_LISTS, *SPAN_LISTS)


class Undecodable(Exception):
    """The bytes are not OTLP. The message never quotes them."""

    def __init__(self, cause: str, line: int = 1) -> None:
        super().__init__(cause)
        self.line = line


def from_protobuf(signal: Signal, body: bytes) -> Request:
    request = _parsed(signal, body)
    resources: Any = getattr(request, _RESOURCES[signal])
    for resource in resources:
        # A sender that fills both fields puts the same records in each.
        if not getattr(resource, _SCOPES[signal]):
            _read_obsolete_scopes(signal, resource)
    return request


def _read_obsolete_scopes(signal: Signal, resource: Any) -> None:
    """`instrumentation_library_spans` and `_logs` are laid out as scopes are, but the parser no longer knows them."""
    unknown: Any = UnknownFieldSet(resource)
    scopes = [field.data for field in unknown if field.field_number == _OBSOLETE_SCOPES and type(field.data) is bytes]
    resource.DiscardUnknownFields()
    for scope in scopes:
        [renumbered] = getattr(_parsed(signal, enclosed(scope, _PATH_TO_SCOPES)), _RESOURCES[signal])
        resource.MergeFrom(renumbered)


def _parsed(signal: Signal, body: bytes) -> Request:
    kind = REQUESTS[signal]
    try:
        try:
            return kind.FromString(body)
        except DecodeError:
            return kind.FromString(salvaged(kind, body))
    except DecodeError:
        raise Undecodable(f"not OTLP {signal} in protobuf") from None


def from_json(body: bytes, signal: Signal | None = None) -> Request:
    """Without a signal, the document must say which it holds."""
    return request_from(decoded(body), signal)


def decoded(body: bytes) -> Any:
    try:
        try:
            return msgspec.json.decode(body)
        except ValueError:
            return lenient(body.decode("utf-8-sig"))
    except json.JSONDecodeError as error:
        raise Undecodable(f"not valid JSON at column {error.colno}", error.lineno) from None
    except UnicodeDecodeError as error:
        raise Undecodable("not UTF-8", body.count(b"\n", 0, error.start) + 1) from None
    except (ValueError, RecursionError):
        raise Undecodable("JSON that is nested too deeply or has too long a number") from None


def request_from(document: Any, signal: Signal | None = None) -> Request:
    """The request in an OTLP document, or in what Jaeger or Tempo export."""
    try:
        if document.keys().isdisjoint(_LISTS):
            document = document.get("trace") or document.get("result") or document
        if signal != "traces" and not document.keys().isdisjoint(LOG_LISTS):
            return logs_from(document)
        if signal != "logs" and not document.keys().isdisjoint(SPAN_LISTS):
            return traces_from(document)
        if signal is None and ("data" in document or "spans" in document):
            return traces_from(otlp_of(document.get("data", [document])))
        # OTLP has a receiver ignore unknown fields, which leaves an empty request.
        if not document or (signal and document.keys().isdisjoint(_LISTS)):
            return REQUESTS[signal or "traces"]()
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError):
        pass
    raise Undecodable(f"not OTLP {signal} in JSON" if signal else "not OTLP, Jaeger or Tempo JSON")
