import gzip
import json
import random
import re
import socket
import sys
import threading
import zlib
from pathlib import Path

import grpc
import pyarrow.parquet as pq
import pytest
import zstandard
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as grpc_traces
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http import trace_exporter as http_traces
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from replaygate.ingest import assembler, writer
from replaygate.ingest.limits import MAX_RECORDS_PER_REQUEST, MAX_REQUEST_BYTES
from replaygate.ingest.receiver import grpc_transport, intake
from replaygate.ingest.salvage import enclosed
from support.otlp import START_NS, chat, logs, request, span, tool, trace_id
from support.receiver import METHODS, count, eventually, receiver_process, receiving

JSON = {"content_type": "application/json"}


def json_span(number, **fields):
    ids = {"traceId": "AB" * 16, "spanId": f"{number:016X}"}
    return {**ids, "name": f"span {number}", "startTimeUnixNano": str(START_NS + number), **fields}


def json_request(*spans):
    return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]})


@pytest.mark.parametrize("compression", [grpc.Compression.NoCompression, grpc.Compression.Gzip, *Compression])
def test_the_real_exporters_deliver_spans_and_logs(cli, compression):
    pytest.importorskip("opentelemetry.sdk.logs", reason="the SDK's logs are public from 1.46")
    from opentelemetry.exporter.otlp.proto.grpc import log_exporter as grpc_logs
    from opentelemetry.exporter.otlp.proto.http import log_exporter as http_logs
    from opentelemetry.sdk.logs import LoggerProvider
    from opentelemetry.sdk.logs.export import SimpleLogRecordProcessor

    with receiving() as receiver:
        if isinstance(compression, Compression):
            spans = http_traces.OTLPSpanExporter(f"http://{receiver.http}/v1/traces", compression=compression)
            records = http_logs.OTLPLogExporter(f"http://{receiver.http}/v1/logs", compression=compression)
        else:
            spans = grpc_traces.OTLPSpanExporter(receiver.grpc, insecure=True, compression=compression)
            records = grpc_logs.OTLPLogExporter(receiver.grpc, insecure=True, compression=compression)
        tracing, logging = TracerProvider(), LoggerProvider()
        tracing.add_span_processor(SimpleSpanProcessor(spans))
        logging.add_log_record_processor(SimpleLogRecordProcessor(records))
        with tracing.get_tracer("test").start_as_current_span("work"):
            logging.get_logger("test").emit(body="a note")
        tracing.shutdown()
        logging.shutdown()
    assert count(cli, "spans JOIN logs USING (trace_id, span_id)") == 1


def test_one_bad_span_harms_no_neighbour(cli):
    def attribute(value):
        return {"attributes": [{"key": "x", **value}]}

    odd = [
        attribute({}),
        attribute({"value": {"doubleValue": "NaN"}}),
        attribute({"value": {"stringValue": "a\0b"}}),
        attribute({"value": {"stringValue": '{"half": "\\ud83d"}'}}),
        attribute({"value": {"stringValue": "\ud83d"}}),
        {"startTimeUnixNano": str(2**64 - 1)},
    ]
    bad = [{"spanId": ""}, {"spanId": "0" * 16}, {"traceId": "not hex"}]
    bad += [{"attributes": {"x": 1}}, {"events": [{"attributes": "x"}]}]
    with receiving() as receiver:
        for at, fields in enumerate(odd + bad):
            spans = json_span(3 * at + 1), json_span(3 * at + 2, **fields), json_span(3 * at + 3)
            reply = receiver.post(json_request(*spans), **JSON)
            assert reply.status == 200, fields
            partial = json.loads(reply.body).get("partialSuccess", {})
            assert partial.get("rejectedSpans") == (None if fields in odd else "1")
    assert count(cli, "spans") == 3 * len(odd) + 2 * len(bad)


def test_import_reports_a_malformed_log_record_but_not_one_outside_any_trace(cli):
    good, outside = {"traceId": "AB" * 16, "eventName": "note"}, {"eventName": "started"}
    for records, status in (([outside], 0), ([good | {"attributes": "x"}, outside, good], 2)):
        Path("logs.json").write_text(json.dumps({"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}))
        assert ("valid OTLP" in cli("import", "logs.json", status=status).stderr) == bool(status)
    assert count(cli, "logs") == 1


def test_json_ids_are_hex_and_join_those_of_protobuf(cli):
    child = json_span(2, parentSpanId=f"{1:016X}", unknownField=1)
    with receiving() as receiver:
        receiver.call(request(chat(int("AB" * 16, 16))))
        reply = receiver.post(json_request(child), content_type="application/json; charset=utf-8")
    assert (reply.body, reply.headers.get_content_type()) == (b"{}", "application/json")
    assert count(cli, "spans child JOIN spans parent ON child.parent_span_id = parent.span_id") == 1
    assert cli.sql("SELECT trace_id FROM runs") == [{"trace_id": "ab" * 16}]


def test_each_failure_has_its_status_in_the_encoding_of_the_request(cli):
    good = request(chat(1))
    with receiving() as receiver:
        for status, reply in [
            (400, receiver.post(b"\xff\xff\xff")),
            (400, receiver.post(gzip.compress(good)[:-9], content_encoding="gzip")),
            (400, receiver.post(zlib.compress(good)[:-9], content_encoding="deflate")),
            (400, receiver.post(zstandard.compress(good)[:-9], content_encoding="zstd")),
            (400, receiver.post(good, content_encoding="gzip")),
            (404, receiver.post(good, "/")),
            (405, receiver.get("/v1/traces")),
            (415, receiver.post(good, content_type="text/plain")),
            (415, receiver.post(good, content_encoding="br")),
        ]:
            assert (reply.status, reply.headers["content-type"]) == (status, "application/x-protobuf")
            assert Status.FromString(reply.body).message
        reply = receiver.post(b"{", **JSON)
        assert (reply.status, json.loads(reply.body)["code"]) == (400, 3)
        with pytest.raises(grpc.RpcError) as refused:
            receiver.call(b"\xff\xff\xff")
        assert refused.value.code() == grpc.StatusCode.INVALID_ARGUMENT
        assert receiver.metric('refused_requests_total{reason="malformed"}') == 7
    assert count(cli, "spans") == 0


def test_empty_requests_succeed_and_so_does_the_path_of_langfuse(cli):
    with receiving() as receiver:
        assert receiver.call(b"") == receiver.post(b"").body == b""
        assert receiver.post(b"{}", **JSON).status == 200
        assert receiver.post(request(chat(1)), "/api/public/otel/v1/traces").status == 200
        assert receiver.post(zstandard.compress(request(chat(2))), content_encoding="zstd").status == 200
    assert count(cli, "runs") == 2


def test_unknown_json_fields_are_ignored_but_the_other_signal_is_refused(cli):
    beside = json.loads(json_request(json_span(1))) | {"result": {"of": "a proxy"}}
    with receiving() as receiver:
        assert receiver.post(b'{"hello": 1}', **JSON).status == 200
        assert receiver.post(json.dumps(beside), **JSON).status == 200
        assert receiver.post(json_request(json_span(2)), "/v1/logs", **JSON).status == 400
    assert count(cli, "spans") == 1


def test_a_json_value_is_found_beside_nulls_and_unknown_fields(cli):
    values = {"a": {"stringValue": None, "intValue": "7"}, "b": {"newField": 1, "boolValue": False}}
    attributes = [{"key": key, "value": value} for key, value in values.items()]
    with receiving() as receiver:
        receiver.post(json_request(json_span(1, attributes=attributes)), **JSON)
    assert cli.sql("SELECT attributes::TEXT AS stored FROM spans") == [{"stored": '{"a":7,"b":false}'}]


def test_records_under_the_obsolete_field_are_stored(cli):
    def obsolete(record):
        return enclosed(record, (1, 1000, 2))

    def cut(body):
        return body.replace(b"work", b"wo\xe2\x82")

    record = LogRecord(trace_id=trace_id(1), span_id=(1).to_bytes(8), event_name="note")
    with receiving() as receiver:
        assert receiver.post(obsolete(span(1).SerializeToString())).body == b""
        assert receiver.call(obsolete(record.SerializeToString()), "logs") == b""
        assert receiver.call(cut(obsolete(span(2).SerializeToString()))) == b""
        assert receiver.call(cut(request(span(3))) + obsolete(span(4).SerializeToString())) == b""
        assert receiver.post(enclosed(b"\xff", (1, 1000))).status == 400
    assert (count(cli, "spans"), count(cli, "logs")) == (4, 1)


def test_records_without_ids_are_a_partial_success():
    nameless = span(1, 2)
    nameless.span_id = b""
    with receiving() as receiver:
        spans = ExportTraceServiceResponse.FromString(receiver.call(request(span(1), nameless))).partial_success
        reply = receiver.call(logs({"trace_id": trace_id(1)}, {"event_name": "outside any trace"}), "logs")
        assert receiver.metric('accepted_records_total{signal="traces"}') == 1
        assert receiver.metric('rejected_records_total{signal="logs"}') == 1
    assert spans.rejected_spans == 1 and "span id" in spans.error_message
    assert ExportLogsServiceResponse.FromString(reply).partial_success.rejected_log_records == 1


def test_a_5_mib_result_is_stored_whole_from_both_transports(cli):
    result = "the quick brown fox " * 2**18
    with receiving() as receiver:
        receiver.call(request(chat(1), tool(1, 2, result)), compression=grpc.Compression.Gzip)
        receiver.post(gzip.compress(request(chat(2), tool(2, 2, result)), 1), content_encoding="gzip")
    assert cli.sql("SELECT length(result) AS n FROM tool_calls") == [{"n": len(result)}] * 2


def test_objects_inside_a_string_do_not_count_as_attributes(monkeypatch):
    monkeypatch.setattr(intake, "MAX_FIELDS_PER_REQUEST", 100)
    rows = [{"x": number} for number in range(200)]
    result = {"key": "result", "value": {"stringValue": json.dumps(rows)}}
    with receiving() as receiver:
        for attributes, status in (([result], 200), (rows, 413), ([{}] * 200, 413)):
            assert receiver.post(json_request(json_span(1, attributes=attributes)), **JSON).status == status


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak of memory from /proc")
def test_past_each_limit_comes_a_lasting_refusal_in_bounded_memory(cli):
    gigabyte = gzip.compress(bytes(2**24)) * 64
    with receiver_process() as receiver:
        assert receiver.post(gigabyte, content_encoding="gzip").status == 413
        assert receiver.post(b"", content_length=str(2**40)).status == 413
        assert receiver.post(b"\x12\x00" * 2**23).status == 413
        assert receiver.post(request(*[{}] * (MAX_RECORDS_PER_REQUEST + 1))).status == 413
        assert receiver.post(b'{"resourceSpans":' + b"[" * 10**6, **JSON).status == 400
        with pytest.raises(grpc.RpcError) as refused:
            receiver.call(bytes(MAX_REQUEST_BYTES + 1), compression=grpc.Compression.Gzip)
        assert refused.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
        assert "RetryInfo" not in str(refused.value.trailing_metadata())
        assert receiver.post(request(chat(1))).status == 200
        peak = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{receiver.process.pid}/status").read_text())
    assert int(peak[1]) < 400 * 1024
    assert receiver.process.returncode == 0
    assert count(cli, "spans") == 1


def test_protobuf_that_one_span_would_spoil_is_salvaged(cli):
    def nested(number, depth):
        value = (own := span(1, number)).attributes.add(key="deep").value
        for _ in range(depth):
            value = value.kvlist_value.values.add(key="k").value
        return enclosed(own.SerializeToString(), (1, 2, 2))

    cut = request(span(1), span(1, 2, {"note": "caf\N{EURO SIGN}"})).replace(b"\xe2\x82\xac", b"e\xe2\x82")
    with receiving() as receiver:
        reply = receiver.call(cut + nested(3, 30) + nested(4, 40) + enclosed(b"\xff", (1, 2, 2)))
    assert ExportTraceServiceResponse.FromString(reply).partial_success.rejected_spans == 2
    notes = cli.sql("SELECT attributes ->> 'note' AS note, end_ns - start_ns AS ns FROM spans ORDER BY span_id")
    assert notes == [{"note": note, "ns": 1000} for note in (None, "cafe\N{REPLACEMENT CHARACTER}", None)]


def test_the_limit_on_a_trace_holds_across_writes(cli, monkeypatch):
    monkeypatch.setattr(assembler, "MAX_SPANS_PER_TRACE", 1500)
    with receiving() as receiver:
        receiver.call(request(*(span(1, number) for number in range(1, 1201))))
        eventually(lambda: receiver.metric("backlog_records") == 0)
        reply = receiver.call(request(span(2), *(span(1, number) for number in range(1201, 1601))))
    assert ExportTraceServiceResponse.FromString(reply).partial_success.rejected_spans == 100
    assert count(cli, "spans") == 1501


def test_a_trace_with_too_much_text_takes_no_more(cli, monkeypatch):
    monkeypatch.setattr(writer, "MAX_TEXT_PER_TRACE", 10_000)
    with receiving(trace_timeout=0.1) as receiver:
        repeating = [chat(2, number, "the same " * 300) for number in range(2, 12)]
        receiver.call(request(tool(1, 2, "one " * 1500), tool(1, 3, "two " * 1500), *repeating))
        eventually(lambda: receiver.metric("backlog_records") == 0)
        assert b"distinct text" in receiver.call(request(tool(1, 4, "three"), chat(2, 12)))
    assert count(cli, "spans") == 13


def test_a_body_cut_short_stores_nothing(cli):
    with receiving() as receiver:
        body = request(chat(1))
        head = "POST /v1/traces HTTP/1.1\r\nHost: a\r\nContent-Type: application/x-protobuf\r\n"
        head += f"Content-Length: {2 * len(body)}"
        with socket.create_connection(receiver.http.split(":")) as connection:
            connection.sendall(head.encode() + b"\r\n\r\n" + body)
        assert receiver.post(request(chat(2))).status == 200
    assert count(cli, "spans") == 1


def test_senders_that_stall_without_a_deadline_do_not_shut_out_others(cli, monkeypatch):
    monkeypatch.setattr(grpc_transport, "MAX_SENDING_SECONDS", 1)
    over = threading.Event()
    with receiving() as receiver, grpc.insecure_channel(receiver.grpc) as channel:
        stalled = [channel.stream_unary(METHODS["traces"]).future(iter(over.wait, True)) for _ in range(8)]
        try:
            assert {call.exception(timeout=30).code() for call in stalled} == {grpc.StatusCode.CANCELLED}
        finally:
            over.set()
        receiver.call(request(span(1)))
    assert count(cli, "spans") == 1


def test_the_id_of_a_log_record_tells_nothing_without_the_key(cli, monkeypatch):
    record = LogRecord(trace_id=trace_id(1), body={"string_value": "SSN 078-05-1120"})
    Path("one.logs.pb").write_bytes(logs(record))
    ids = set()
    for store in ("first", "first", "second"):
        monkeypatch.setenv("REPLAYGATE_STORE", store)
        monkeypatch.setenv("REPLAYGATE_KEY_FILE", f"{store}.key")
        cli("import", "one.logs.pb")
        ids.update(*(pq.read_table(file)["span_id"].to_pylist() for file in Path(store).glob("spans/day=*/*")))
    assert len(ids) == 2


def test_mutated_requests_are_refused_or_stored_and_never_break_the_receiver():
    rng = random.Random(1)
    value = {"kvlistValue": {"values": [{"key": "n", "value": {"intValue": "7"}}]}}
    samples = [
        (request(chat(1), tool(1, 2, {"user_id": "u_1234"})), {}),
        (json_request(json_span(1, attributes=[{"key": "k", "value": value}])).encode(), JSON),
    ]
    statuses = set()
    with receiving() as receiver:
        for _ in range(400):
            sample, headers = rng.choice(samples)
            body = bytearray(sample)
            for _ in range(rng.randint(1, 3)):
                at = rng.randrange(len(body))
                body[at : at + rng.choice([1, 1, 1, 0, 4])] = rng.choice([rng.randbytes(1), b"9", b'"', b"[", b"-"])
            statuses.add(receiver.post(bytes(body), **headers).status)
    assert statuses == {200, 400}
    assert not list(Path("store/journal").glob("0*"))
