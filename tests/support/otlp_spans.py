"""Builds OTLP JSON by hand, and reads it into runs without a store."""

import json

from replaygate.ingest.otlp import from_json
from replaygate.ingest.reading.run import run_of
from replaygate.ingest.reading.spans import TraceReader, records_of

TRACE = "ab" * 16
SECOND = 10**9


def value(item):
    if isinstance(item, dict):
        return {"kvlistValue": {"values": pairs(item)}}
    if isinstance(item, list):
        return {"arrayValue": {"values": list(map(value, item))}}
    kind = {bool: "boolValue", int: "intValue", float: "doubleValue", str: "stringValue"}.get(type(item))
    return {kind: item} if kind else {}


def pairs(attributes):
    return [{"key": key, "value": value(item)} for key, item in attributes.items()]


def span(number, attributes=None, parent=None, until=None, **fields):
    """It starts `number` seconds into the trace."""
    return {
        "traceId": TRACE,
        "spanId": f"{number:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "name": f"span {number}",
        "startTimeUnixNano": str(number * SECOND),
        "endTimeUnixNano": str((until or number) * SECOND + SECOND // 2),
        "attributes": pairs(attributes or {}),
        **fields,
    }


def log(parent, name, body, at=0):
    return {"traceId": TRACE, "spanId": f"{parent:016x}", "eventName": name, "body": value(body), "timeUnixNano": at}


def says(role, text):
    return {"role": role, "parts": [{"type": "text", "content": text}]}


def asks(*calls):
    parts = [{"type": "tool_call", "id": id, "name": name, "arguments": arguments} for id, name, arguments in calls]
    return {"role": "assistant", "parts": parts}


def shows(call_id, response):
    return {"role": "tool", "parts": [{"type": "tool_call_response", "id": call_id, "response": response}]}


def chat(number, prompt=None, reply=None, more=None, **fields):
    attributes = {"gen_ai.operation.name": "chat", **(more or {})}
    if prompt is not None:
        attributes["gen_ai.input.messages"] = json.dumps(prompt)
    if reply is not None:
        attributes["gen_ai.output.messages"] = json.dumps([reply])
    return span(number, attributes, **fields)


def tool(number, name, arguments=None, result=None, more=None, **fields):
    attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name, **(more or {})}
    attributes |= {"gen_ai.tool.call.arguments": arguments, "gen_ai.tool.call.result": result}
    return span(number, {key: item for key, item in attributes.items() if item is not None}, **fields)


def agent(number, name, more=None, **fields):
    return span(number, {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name, **(more or {})}, **fields)


def document(*records, resource=None, scope="app"):
    is_log = "eventName" in records[0]
    groups, scopes, key = (
        ("resourceLogs", "scopeLogs", "logRecords") if is_log else ("resourceSpans", "scopeSpans", "spans")
    )
    scoped = {"scope": {"name": scope}, key: list(records)}
    return {groups: [{"resource": {"attributes": pairs(resource or {})}, scopes: [scoped]}]}


def traces_in(records):
    """`records` are what `records_of` yields."""
    readers = {}
    for record in records:
        trace_id = record[0].trace_id.hex()
        reader = readers.setdefault(trace_id, TraceReader(trace_id))
        (reader.add_log if hasattr(record[0], "body") else reader.add_span)(*record)
    return {trace_id: reader.trace() for trace_id, reader in readers.items()}


def trace_of(*records):
    """A record may name its instrumentation under `scope`."""
    bodies = (json.dumps(document(record, scope=record.get("scope", "app"))).encode() for record in records)
    return traces_in(found for body in bodies for found in records_of(from_json(body)))[TRACE]


def read(*records):
    return run_of(trace_of(*records))
