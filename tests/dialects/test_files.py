"""Files as users bring them, and the odd values in them."""

import base64
import gzip
import json
import random
from pathlib import Path

import pytest
import zstandard
from google.protobuf.json_format import MessageToDict

from replaygate.ingest.files import requests_in
from replaygate.ingest.otlp import from_json
from replaygate.ingest.reading.spans import records_of
from support.otlp_spans import TRACE, agent, chat, document, pairs, says, span, traces_in

DOCUMENTS = [
    document(agent(1, "main", {"n": 1, "list": [True, 0.5]}, until=3, kind=2), resource={"service.name": "shop"}),
    document(chat(2, [says("user", "Hej, Zoë")], parent=1, status={"code": 2}), resource={"service.name": "shop"}),
]
LINES = [json.dumps(each, ensure_ascii=False).encode() for each in DOCUMENTS]
REQUESTS = list(map(from_json, LINES))
PROTOBUFS = [request.SerializeToString() for request in REQUESTS]
JSONL = b"\n".join(LINES) + b"\n"


def framed(bodies):
    return b"".join(len(body).to_bytes(4) + body for body in bodies)


FILES = {
    "lines": JSONL,
    "windows": b"\xef\xbb\xbf\r\n" + JSONL.replace(b"\n", b"\r\n\r\n"),
    "utf-16": JSONL.decode().encode("utf-16"),
    "gzip": gzip.compress(JSONL),
    "zstd": b"".join(zstandard.compress(line + b"\n") for line in LINES),
    "array": json.dumps(DOCUMENTS).encode(),
    "indented array": json.dumps(DOCUMENTS, indent=2).encode(),
    "array of lines": b"[\n" + b",\n".join(LINES) + b"\n]",
    "indented documents": "\n".join(json.dumps(each, indent=2) for each in DOCUMENTS).encode(),
    "upper case": JSONL.replace(TRACE.encode(), TRACE.upper().encode()),
    "base64": json.dumps([MessageToDict(request) for request in REQUESTS]).encode(),
    "snake case": json.dumps([MessageToDict(r, preserving_proto_field_name=True) for r in REQUESTS]).encode(),
    "tempo": JSONL.replace(b"resourceSpans", b"batches")
    .replace(b"scopeSpans", b"instrumentationLibrarySpans")
    .replace(b'"scope"', b'"instrumentationLibrary"'),
    "obsolete names": JSONL.replace(b"scopeSpans", b"instrumentation_library_spans"),
    "protobuf": b"".join(PROTOBUFS),
    "gzipped protobuf": gzip.compress(b"".join(PROTOBUFS)),
    "frames": framed(PROTOBUFS),
    "compressed frames": framed(map(zstandard.compress, LINES)),
}


def saved(content, name="export"):
    Path(name).write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return Path(name)


def traces(requests):
    return traces_in(record for request in requests for record in records_of(request))


@pytest.mark.parametrize("form", FILES)
def test_every_form_gives_the_same_trace(form):
    assert traces(requests_in(saved(FILES[form]))) == traces(REQUESTS)


@pytest.mark.parametrize("form", FILES)
def test_damage_is_reported_and_never_raised(form):
    rng, whole = random.Random(form), FILES[form]
    assert any(isinstance(item, str) for item in requests_in(saved(whole[:-9])))
    for _ in range(40):
        damaged = bytearray(whole)
        damaged[rng.randrange(len(whole))] = rng.choice(b'\x00\xff"{[1,')
        traces(item for item in requests_in(saved(bytes(damaged))) if not isinstance(item, str))


@pytest.mark.parametrize("form", ["lines", "gzip", "frames", "array", "protobuf"])
def test_pieces_of_a_file_hold_each_request_once(form):
    path = saved(FILES[form])
    assert traces([*requests_in(path, 0, 100), *requests_in(path, 100)]) == traces(REQUESTS)
    assert len([*requests_in(path, 0, 100), *requests_in(path, 100)]) == len(list(requests_in(path)))


def test_a_jaeger_export():
    tags = {"gen_ai.operation.name": "chat", "span.kind": "client", "otel.status_description": "boom"}
    child = {
        "traceID": "f",
        "spanID": "2",
        "operationName": "chat",
        "references": [{"refType": "CHILD_OF", "traceID": "f", "spanID": "1"}],
        "startTime": 5,
        "duration": 2,
        "tags": [{"key": key, "type": "string", "value": text} for key, text in tags.items()]
        + [{"key": "error", "type": "bool", "value": True}, {"key": "n", "type": "int64", "value": 3}],
        "processID": "p1",
    }
    export = {"data": [{"spans": [child], "processes": {"p1": {"serviceName": "shop"}}}]}
    [read] = traces(requests_in(saved(export)))["f".zfill(32)].spans
    assert (read.role, read.kind, read.parent_span_id, read.end_ns) == ("model", "client", "1".zfill(16), 7000)
    assert (read.is_error, read.status_message, read.attributes) == (True, "boom", '{"n":3}')
    assert read.resource == '{"service.name":"shop"}'


@pytest.mark.parametrize("place", [0, 1, 2])
def test_a_broken_line_is_named_and_the_rest_imported(place, cli):
    lines = [*LINES[:place], b'{"resourceSpans": [{"secret', b"junk", *LINES[place:]]
    output = cli("import", saved(b"\n".join(lines), "traces.jsonl"), status=2).output
    assert f"traces.jsonl:{place + 1}:" in output
    assert "secret" not in output
    assert cli.sql("SELECT count(*) AS n FROM spans") == [{"n": 2}]


def nested(depth):
    return {"arrayValue": {"values": [nested(depth - 1)]}} if depth else {"intValue": 1}


def test_odd_values_are_stored_beside_their_neighbours(cli):
    odd = [
        [{"key": "x"}],
        [{"key": "x", "value": {"doubleValue": "NaN"}}],
        [{"key": "x", "value": {"intValue": str(2**80)}}],
        [{"key": 5, "value": {"boolValue": "maybe"}}],
        [{"key": "x", "value": nested(100)}],
        pairs({"x": "a\0b", "y": "\ud83d"}),
        pairs({"gen_ai.input.messages": '[{"role":"user","parts":[{"type":"text","content":"\\ud83d"}]}]'}),
        pairs({"gen_ai.input.messages": "[" * 9999, "gen_ai.usage.input_tokens": 2**63 - 1}),
    ]
    spans = [{**span(number), "attributes": attributes} for number, attributes in enumerate(odd, 1)]
    output = cli(
        "import", saved(document(*spans, span(20, spanId=""), span(21, endTimeUnixNano=2**70))), status=2
    ).output
    assert "8-byte span id" in output
    assert cli.sql("SELECT count(*) AS n FROM spans") == [{"n": len(odd) + 1}]
    assert cli.sql("SELECT request FROM runs") == [{"request": "\ufffd"}]


def test_hex_and_protobuf_ids_name_the_same_trace(cli):
    child = chat(0xAB, parent=1, traceId=TRACE.upper(), spanId=f"{0xAB:016X}", unknown=base64.b64encode(b"x").decode())
    cli("import", saved(PROTOBUFS[0], "a.pb"), saved(document(child), "b.json"))
    query = (
        "SELECT trace_id, child.span_id FROM spans child JOIN spans parent USING (trace_id) JOIN runs USING (trace_id)"
    )
    assert cli.sql(query + " WHERE child.parent_span_id = parent.span_id") == [
        {"trace_id": TRACE, "span_id": f"{0xAB:016x}"}
    ]


@pytest.mark.parametrize("order", ["child root child", "root child"])
def test_the_root_decides_the_resource_whenever_it_arrives(order, cli):
    saved(document(chat(2, parent=1), resource={"env": "stg"}), "child")
    saved(document(span(1, until=3), resource={"env": "prod"}), "root")
    for name in order.split():
        cli("import", name)
        assert len(cli.sql("FROM runs")) == (name == "child" or order.startswith("child"))
    query = "SELECT resource ->> 'env' AS env, start_ns, (SELECT count(*) FROM spans) AS spans FROM runs"
    assert cli.sql(query) == [{"env": "prod", "start_ns": 10**9, "spans": 2}]


def test_a_jaeger_span_without_a_readable_time_harms_no_other(tmp_path):
    spans = [{"traceID": "ab", "spanID": f"{n}", "startTime": start} for n, start in enumerate((5, "N/A"), 1)]
    (tmp_path / "jaeger.json").write_text(json.dumps({"data": [{"spans": spans}]}))
    [request] = requests_in(tmp_path / "jaeger.json")
    assert [span.start_time_unix_nano for span, _, _ in records_of(request)] == [5000, 0]
