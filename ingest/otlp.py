"""Decodes OTLP export requests from protobuf and JSON."""

import json
from typing import Any, Literal

import msgspec
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from replaygate.ingest.reading.jaeger import otlp_of
from replaygate.ingest.reading.otlp_json import LOG_LISTS, SPAN_LISTS, logs_from, traces_from
from replaygate.ingest.salvage import salvaged
from replaygate.schemas.jsontext import lenient

Signal = Literal["traces", "logs"]
Request = ExportTraceServiceRequest | ExportLogsServiceRequest
REQUESTS: dict[Signal, type[Request]] = {
    "traces": ExportTraceServiceRequest,
    "logs": ExportLogsServiceRequest,
}


class Undecodable(Exception):
    """The bytes are not OTLP. The message never quotes them."""

    def __init__(self, cause: str, line: int = 1) -> None:
        super().__init__(cause)
        self.line = line


def from_protobuf(signal: Signal, body: bytes) -> Request:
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
        document = document.get("trace") or document.get("result") or document
        if signal != "traces" and not document.keys().isdisjoint(LOG_LISTS):
            return logs_from(document)
        if signal != "logs" and not document.keys().isdisjoint(SPAN_LISTS):
            return traces_from(document)
        if signal is None and ("data" in document or "spans" in document):
            return traces_from(otlp_of(document.get("data", [document])))
        if not document or (signal and document.keys().isdisjoint((*LOG_LISTS, *SPAN_LISTS))):
            return REQUESTS[signal or "traces"]()
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError):
        pass
    raise Undecodable(f"not OTLP {signal} in JSON" if signal else "not OTLP, Jaeger or Tempo JSON")
