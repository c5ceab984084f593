"""OTLP traffic made from tau-bench conversations, in each shape that the receiver must take."""

import gzip
import itertools
import json
import random
import re
import string
from base64 import b64decode
from pathlib import Path

from google.protobuf import json_format
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.trace.v1.trace_pb2 import Span

SHAPES = {
    "openinference": "OpenInference's flattened attributes",
    "logs": "Content in logs",
    "json": "JSON",
    "gzip": "gzip",
    "8-per-request": "8 spans to a request",
    "shuffled": "All spans of all runs shuffled",
    "500-steps": "Runs of 500 steps",
    "trace-per-turn": "A trace for each turn",
    "turns-apart": "The same, with turns far apart",
}
_AT_ONCE = 16
_LAP = b"fa57ed"
_REQUEST_BYTES = 4_000_000
_IDS = re.compile(
    r"(?<=[a-z]_)\d{4,7}\b|(?<=[a-z])\d{4}(?=@)|\b(?!HAT)(?=[A-Z]*\d)(?=\d*[A-Z])[A-Z\d]{6}\b|(?<=call_)\w{24}"
)


def build(conversations, folder, runs, shape="plain"):
    """Write one file for each request. Returns the number of spans, and of bytes before any compression."""
    rng = random.Random(1)
    chosen = (_varied(record["traj"], rng) for record in itertools.cycle(conversations))
    if shape == "500-steps":  # Far fewer runs, since each prompt repeats all the steps before it.
        chosen, runs = iter(lambda short=chosen: _long(short, 500), None), max(runs // 400, 1)
    traces = (_records(messages, number, rng, shape) for number, messages in zip(range(runs), chosen, strict=False))
    records = _turns_apart(traces, rng) if shape == "turns-apart" else _interleaved(traces, rng)
    if shape == "shuffled":
        rng.shuffle(records := list(records))
    Path(folder).mkdir()
    spans = size = 0
    for number, batch in enumerate(_batches(records, 8 if shape == "8-per-request" else 128)):
        resource = {"attributes": _pairs({"service.name": "airline"})}
        if isinstance(batch[0], Span):
            name, spans = "traces.pb", spans + len(batch)
            request = ExportTraceServiceRequest(
                resource_spans=[{"resource": resource, "scope_spans": [{"spans": batch}]}]
            )
        else:
            scoped = {"resource": resource, "scope_logs": [{"log_records": batch}]}
            name, request = "logs.pb", ExportLogsServiceRequest(resource_logs=[scoped])
        body = _json(request) if shape == "json" else request.SerializeToString()
        size += len(body)
        name = {"json": "traces.json", "gzip": "traces.pb.gz"}.get(shape, name)
        (folder / f"{number:07}.{name}").write_bytes(gzip.compress(body, 6) if shape == "gzip" else body)
    return spans, size


def in_lap(body, lap):
    """The same protobuf request with other trace and conversation ids, which is far quicker than building one."""
    return body.replace(_LAP, b"%06x" % lap) if lap else body


def _varied(messages, rng):
    """With other identifiers and a new word in each text, so that no cache or compressor has seen it before."""
    drawn = {}

    def fresh(match):
        alphabet = string.digits if match[0].isdigit() else string.ascii_uppercase + string.digits
        return drawn.setdefault(match[0], "".join(rng.choices(alphabet, k=len(match[0]))))

    def marked(text):
        word = "".join(rng.choices(string.ascii_lowercase, k=8))
        if text.endswith("}") and text != "{}":
            return f'{text[:-1]}, "note": "{word}"}}'
        return f'{text[:-1]}, "{word}"]' if text.endswith("]") and text != "[]" else f"{text} {word}"

    copy = json.loads(_IDS.sub(fresh, json.dumps(messages[1:], ensure_ascii=False)))
    for message in copy:
        if message["content"] is not None:
            message["content"] = marked(message["content"])
    return [messages[0], *copy]


def _long(conversations, steps):
    messages = next(conversations)
    while len(replies := [at for at, message in enumerate(messages) if message["role"] == "assistant"]) < steps:
        messages += next(conversations)[1:]
    return messages[: replies[steps - 1] + 1]


def _records(messages, number, rng, shape):
    """The spans and log records of one conversation, in the order that they end."""
    trace_id, root_id, conversation = (
        rng.randbytes(10) + _LAP,
        rng.randbytes(8),
        rng.randbytes(13).hex() + _LAP.decode(),
    )
    began = now = (1_750_000_000 + number) * 10**9
    flat = shape == "openinference"

    def span(name, attributes, root=False):
        nonlocal now
        start, now = began if root else now, now + rng.randrange(10**7, 10**9)
        ids = {"span_id": root_id} if root else {"span_id": rng.randbytes(8), "parent_span_id": root_id}
        times = {"start_time_unix_nano": start, "end_time_unix_nano": now}
        return Span(trace_id=trace_id, name=name, attributes=_pairs(attributes), **ids, **times)

    def root():
        if flat:
            return span("agent", {"openinference.span.kind": "AGENT", "session.id": conversation}, True)
        attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.conversation.id": conversation}
        return span("invoke_agent airline", attributes | {"gen_ai.agent.name": "airline"}, True)

    history, flattened, arguments = [], {}, {}
    for at, message in enumerate(messages):
        spoken = json.dumps(_genai(message), ensure_ascii=False, separators=(",", ":"))
        if message["role"] == "user" and shape in ("trace-per-turn", "turns-apart") and 1 < at < len(messages) - 1:
            yield root()
            trace_id, root_id, began = rng.randbytes(16), rng.randbytes(8), now
        elif message["role"] == "assistant":
            arguments |= {call["id"]: call["function"]["arguments"] for call in message.get("tool_calls") or ()}
            content = {"gen_ai.input.messages": f"[{','.join(history)}]", "gen_ai.output.messages": f"[{spoken}]"}
            chat = {"gen_ai.operation.name": "chat", "gen_ai.provider.name": "openai", "gen_ai.request.model": "gpt-4o"}
            chat |= {"gen_ai.response.model": "gpt-4o", "gen_ai.conversation.id": conversation}
            chat |= {"gen_ai.usage.input_tokens": 1500 + 90 * at, "gen_ai.usage.output_tokens": len(spoken) // 4}
            if flat:
                chat = {"openinference.span.kind": "LLM", "llm.model_name": "gpt-4o"}
                content = flattened | _flat("llm.output_messages.0", message)
            yield (call := span("chat gpt-4o", chat if shape == "logs" else chat | content))
            if shape == "logs":
                place = {"trace_id": trace_id, "span_id": call.span_id, "time_unix_nano": now}
                yield LogRecord(
                    event_name="gen_ai.client.inference.operation.details", attributes=_pairs(content), **place
                )
        elif message["role"] == "tool":
            name, call_id, result = message["name"], message["tool_call_id"], message["content"]
            if flat:
                tool = {"openinference.span.kind": "TOOL", "tool.name": name}
                tool |= {"input.value": arguments[call_id], "output.value": result}
            else:
                tool = {
                    "gen_ai.operation.name": "execute_tool",
                    "gen_ai.tool.name": name,
                    "gen_ai.tool.call.id": call_id,
                }
                tool |= {"gen_ai.tool.call.arguments": arguments[call_id], "gen_ai.tool.call.result": result}
            yield span(f"execute_tool {name}", tool)
        history.append(spoken)
        flattened |= _flat(f"llm.input_messages.{at}", message) if flat else {}
    yield root()


def _genai(message):
    if message["role"] == "tool":
        parts = [{"type": "tool_call_response", "id": message["tool_call_id"], "response": message["content"]}]
    else:
        parts = [{"type": "text", "content": message["content"]}] if message["content"] else []
    for call in message.get("tool_calls") or ():
        name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
        parts.append({"type": "tool_call", "id": call["id"], "name": name, "arguments": arguments})
    return {"role": message["role"], "parts": parts}


def _flat(prefix, message):
    fields = {key: message[key] for key in ("role", "content", "tool_call_id") if message.get(key)}
    for at, call in enumerate(message.get("tool_calls") or ()):
        own = {"id": call["id"], **{f"function.{key}": value for key, value in call["function"].items()}}
        fields |= {f"tool_calls.{at}.tool_call.{key}": value for key, value in own.items()}
    return {f"{prefix}.message.{key}": value for key, value in fields.items()}


def _pairs(attributes):
    kinds = {str: "string_value", int: "int_value"}
    return [{"key": key, "value": {kinds[type(value)]: value}} for key, value in attributes.items()]


def _interleaved(traces, rng):
    running = list(itertools.islice(traces, _AT_ONCE))
    while running:
        at = rng.randrange(len(running))
        if (record := next(running[at], None)) is not None:
            yield record
        else:
            running[at : at + 1] = itertools.islice(traces, 1)


def _turns_apart(conversations, rng):
    """Hundreds of other conversations begin between two turns of one, so each turn meets stored ones."""
    turns = []
    for moment, records in enumerate(conversations):
        for _, turn in itertools.groupby(records, lambda record: record.trace_id):
            turns.append((moment := moment + rng.uniform(100, 400), list(turn)))
    return (record for _, turn in sorted(turns, key=lambda timed: timed[0]) for record in turn)


def _batches(records, limit):
    batches, sizes = {Span: [], LogRecord: []}, {Span: 0, LogRecord: 0}
    for record in records:
        kind, size = type(record), record.ByteSize()
        if len(batches[kind]) == limit or (batches[kind] and sizes[kind] + size > _REQUEST_BYTES):
            yield batches[kind]
            batches[kind], sizes[kind] = [], 0
        batches[kind].append(record)
        sizes[kind] += size
    yield from filter(None, batches.values())


def _json(request):
    document = json_format.MessageToDict(request, use_integers_for_enums=True)
    for span in document["resourceSpans"][0]["scopeSpans"][0]["spans"]:
        span |= {key: b64decode(span[key]).hex() for key in ("traceId", "spanId", "parentSpanId") if key in span}
    return json.dumps(document, ensure_ascii=False, separators=(",", ":")).encode()
