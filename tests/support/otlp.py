"""Builds OTLP requests by hand."""

import json

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span

START_NS = 1_750_000_000 * 10**9
ROOT = 1


def trace_id(number):
    return number.to_bytes(16)


def key_values(attributes):
    return [KeyValue(key=key, value=AnyValue(string_value=value)) for key, value in attributes.items()]


def span(trace, number=ROOT, attributes=(), name="work", start_ns=START_NS):
    """Span 1 is the root, and the parent of the others."""
    return Span(
        trace_id=trace_id(trace),
        span_id=number.to_bytes(8),
        parent_span_id=b"" if number == ROOT else ROOT.to_bytes(8),
        name=name,
        start_time_unix_nano=start_ns + number,
        end_time_unix_nano=start_ns + number + 1000,
        attributes=key_values(dict(attributes)),
    )


def chat(trace, number=ROOT, asked="Where is my parcel?", conversation=None, **rest):
    def said(role, text):
        return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])

    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": said("user", asked),
        "gen_ai.output.messages": said("assistant", "On its way."),
        **({"gen_ai.conversation.id": conversation} if conversation else {}),
    }
    return span(trace, number, attributes, "chat", **rest)


def tool(trace, number, result):
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "look_up",
        "gen_ai.tool.call.arguments": "{}",
        "gen_ai.tool.call.result": result if isinstance(result, str) else json.dumps(result),
    }
    return span(trace, number, attributes, "execute_tool look_up")


def request(*spans, resource=()):
    scoped = {"resource": {"attributes": key_values(dict(resource))}, "scope_spans": [{"spans": spans}]}
    return ExportTraceServiceRequest(resource_spans=[scoped]).SerializeToString()


def logs(*records):
    return ExportLogsServiceRequest(resource_logs=[{"scope_logs": [{"log_records": records}]}]).SerializeToString()
