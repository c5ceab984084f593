import errno
import itertools
import os
import random
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import grpc
import pytest
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as HttpExporter
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from replaygate.ingest import assembler, pending, writer
from replaygate.ingest.otlp import from_protobuf
from replaygate.ingest.reading.spans import TraceReader
from replaygate.ingest.receiver import backlog
from replaygate.ingest.receiver.backlog import Backlog
from replaygate.ingest.receiver.draining import drain
from replaygate.ingest.receiver.journal import Journal, default_folder
from replaygate.ingest.scrubbing.scrubber import Scrubber
from replaygate.schemas.config import load_config
from replaygate.schemas.errors import UserError
from replaygate.schemas.store.files import LocalFiles
from replaygate.schemas.store.rows import Rows
from replaygate.schemas.store.store import Store
from support.otlp import chat, key_values, logs, request, span, tool, trace_id
from support.receiver import count, eventually, on_disk, receiver_process, receiving, store

JOURNAL = Path("store/journal")


def acknowledged_then_killed(*bodies):
    left = Backlog(store(), load_config(), JOURNAL)
    for body in bodies:
        left.add("traces", from_protobuf("traces", body), body)
    left.journal.close()
    return max(JOURNAL.glob("*.journal"))


def restart():
    with receiving():
        pass


def no_space(*_):
    raise OSError(errno.ENOSPC, "No space left on device")


def test_kills_under_load_lose_and_double_nothing(cli):
    rng, numbers, acknowledged = random.Random(1), itertools.count(1), set()

    def send(receiver):
        with suppress(grpc.RpcError):
            for number in numbers:
                receiver.call(request(chat(number, 2, "I am ada@example.com"), span(number)))
                acknowledged.add(f"{number:032x}")
                time.sleep(0.03)

    for seconds in (0.2, 2 + rng.random() / 10):
        with receiver_process() as receiver, ThreadPoolExecutor() as pool:
            senders = [pool.submit(send, receiver) for _ in range(3)]
            eventually(lambda: acknowledged)
            time.sleep(seconds)
            receiver.process.kill()
        assert [sender.result() for sender in senders] and "ada@example.com" not in on_disk()
    restart()
    stored = {row["trace_id"]: row["n"] for row in cli.sql("SELECT trace_id, count(*) AS n FROM spans GROUP BY 1")}
    assert acknowledged <= stored.keys() and set(stored.values()) == {2}


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_during_the_start_ends_cleanly(cli, number):
    acknowledged_then_killed(request(chat(1)))
    words = ["-X", "importtime", "-m", "replaygate.cli", "serve", "--grpc", "127.0.0.1:0", "--http", "127.0.0.1:0"]
    with subprocess.Popen([sys.executable, *words], stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "asyncio" in line)
        process.send_signal(number)
        process.communicate(timeout=60)
    assert process.returncode == 0 and count(cli, "runs") == 1


def test_runs_tells_of_spans_that_wait_in_the_journal(cli):
    store()
    assert "journal" not in cli("runs", status=2).output
    acknowledged_then_killed(request(chat(1)))
    assert "spans wait in the journal" in cli("runs", status=2).output
    restart()
    cli("runs")


def test_a_crash_at_any_step_of_recovery_loses_and_doubles_nothing(cli, monkeypatch):
    class Crash(BaseException):
        pass

    def crashing(function):
        def call(*arguments):
            result = function(*arguments)
            if next(steps) >= crash_at:
                raise Crash
            return result

        return call

    acknowledged_then_killed(request(chat(1, 2)))
    restart()
    acknowledged_then_killed(request(span(1), chat(2)))
    for crash_at in itertools.count():  # noqa: B007
        steps, recovering = itertools.count(), Backlog(store(), load_config(), JOURNAL)
        with monkeypatch.context() as patch, suppress(Crash):
            for name in ("write", "create", "delete"):
                patch.setattr(LocalFiles, name, crashing(getattr(LocalFiles, name)))
            recovering.recover()
            break
        recovering.journal.close()
        assert count(cli, "spans") in (1, 3)
    assert crash_at > 7 and count(cli, "spans") == 3 and not list(JOURNAL.glob("0*"))


def test_no_acknowledgement_comes_before_its_fsync_and_waiting_requests_share_one(monkeypatch):
    left, synced, fsync = Backlog(store(), load_config(), JOURNAL), [0], os.fsync
    left.journal_works()

    def slow_fsync(descriptor):
        size = os.fstat(descriptor).st_size
        time.sleep(0.1)
        fsync(descriptor)
        synced.append(size)

    def send(number):
        left.add("traces", from_protobuf("traces", body := request(chat(number))), body)
        (durable := Path(f"durable{number}")).write_bytes(next(JOURNAL.glob("*.journal")).read_bytes()[: synced[-1]])
        assert ("traces", body) in left.journal.frames.read(durable)

    monkeypatch.setattr(os, "fsync", slow_fsync)
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(send, range(1, 17)))
    assert len(synced) < 10


def test_after_a_failed_fsync_nothing_more_is_trusted_to_that_file(monkeypatch):
    journal = Journal(JOURNAL, store())
    file, end = journal.append(b"frame")
    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(os, "fsync", no_space)
        file.sync(end)
    with pytest.raises(OSError):
        file.sync(end)
    assert journal.append(b"frame")[0] is not file


def test_damage_anywhere_in_a_journal_costs_only_the_frames_that_it_touches():
    rng, frames = random.Random(1), Journal(Path("journal"), store()).frames
    bodies = [rng.randbytes(50) for _ in range(6)]
    packed = [frames.pack("logs", body) for body in bodies]
    ends = list(itertools.accumulate(map(len, packed), initial=4))
    whole, path = b"RGJ1" + b"".join(packed), Path("file")
    for at in range(4, len(whole)):
        path.write_bytes(whole[:at] + rng.choice([b"", bytes(5)]))
        kept = [frame[1] for frame in frames.read(path) if frame]
        assert kept[: sum(end <= at for end in ends[1:])] == [b for b, end in zip(bodies, ends[1:]) if end <= at]  # noqa: B905
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << rng.randrange(8)]) + whole[at + 1 :])
        untouched = {body for body, (a, b) in zip(bodies, itertools.pairwise(ends), strict=True) if not a <= at < b}
        assert untouched <= {frame[1] for frame in frames.read(path) if frame} <= set(bodies)


@pytest.mark.parametrize(("harm", "spans", "reported"), [("torn", 2, False), ("zeros", 3, False), ("rot", 2, True)])
def test_a_harmed_journal_is_recovered(cli, caplog, harm, spans, reported):
    path = acknowledged_then_killed(*(request(chat(number)) for number in (1, 2, 3)))
    whole = path.read_bytes()
    harmed = {"torn": whole[:-20], "zeros": whole + bytes(4096), "rot": whole[:40] + bytes(8) + whole[48:]}
    path.write_bytes(harmed[harm])
    restart()
    assert count(cli, "spans") == spans
    assert ("damaged" in caplog.text) == path.with_suffix(".damaged").exists() == reported


def test_a_journal_belongs_to_one_store_and_one_receiver(cli, monkeypatch):
    acknowledged_then_killed(request(chat(1)))
    with pytest.raises(UserError, match="another store"):
        Journal(JOURNAL, Store("other", create=True))
    with receiving(), pytest.raises(UserError, match="Another receiver"):
        Journal(JOURNAL, store())
    assert count(cli, "runs") == 1

    remote, folders = store(), []
    remote.files.folder = None
    for remote.files.location, folder in [("s3://a/b", "."), ("s3://a/b", "other"), ("s3://a/c", ".")]:
        monkeypatch.chdir(folder)
        folders.append(default_folder(remote).absolute())
    assert folders[0] == folders[1] != folders[2]


@pytest.mark.parametrize("reverse", [False, True])
def test_neither_order_nor_restarts_nor_redelivery_change_the_run(cli, reverse):
    child, root = request(chat(1, 2), resource={"env": "stg"}), request(span(1), resource={"env": "prod"})
    for bodies in ([root], [child, root]) if reverse else ([child], [root, child]):
        with receiving() as receiver:
            for body in bodies:
                receiver.call(body)
    assert cli.sql("SELECT resource ->> 'env' AS env FROM runs") == [{"env": "prod"}]
    assert count(cli, "spans") == 2


def test_a_late_span_amends_its_run_without_waiting_for_the_time_out(cli):
    with receiving(trace_timeout=600) as receiver:
        receiver.call(request(chat(1, 2), span(1), chat(2, 2)))
        eventually(lambda: receiver.metric("backlog_records") == 1)
        receiver.call(request(chat(1, 3)))
        eventually(lambda: receiver.metric("backlog_records") == 1)
        assert cli.sql("SELECT model_calls FROM runs") == [{"model_calls": 2}]
        assert receiver.metric('runs_written_total{readiness="replay_ready"}') == 2


def test_traces_without_a_root_or_an_end_are_written_and_leave_the_journal(cli, monkeypatch):
    monkeypatch.setattr(backlog, "_SETTLE_SECONDS", 600)
    numbers = itertools.count(3)
    with receiving(trace_timeout=0.3) as receiver:
        receiver.call(request(chat(1, 2), chat(2, 2)))
        first = next(JOURNAL.glob("*.journal"))
        eventually(lambda: receiver.call(request(chat(2, next(numbers)))) == b"" and not first.exists())
        assert count(cli, "runs") == 2


def test_a_full_disk_is_refused_retryably_and_needs_no_restart(cli, monkeypatch):
    def half_written(descriptor, content, offset, pwrite=os.pwrite):
        pwrite(descriptor, content[: len(content) // 2], offset)
        no_space()

    with receiving() as receiver:
        receiver.call(request(chat(1, 2)))
        with monkeypatch.context() as patch:
            patch.setattr(os, "pwrite", half_written)
            reply = receiver.post(request(chat(2)))
            assert (reply.status, reply.headers["retry-after"]) == (503, "1")
            with pytest.raises(grpc.RpcError) as refused:
                receiver.call(request(chat(2)))
            assert refused.value.code() == grpc.StatusCode.UNAVAILABLE
            status = Status.FromString(dict(refused.value.trailing_metadata())["grpc-status-details-bin"])
            assert status.details[0].Is(RetryInfo.DESCRIPTOR) and "No space" in status.message
            assert (receiver.get("/healthz").status, receiver.get("/livez").status) == (503, 200)
        eventually(lambda: receiver.get("/healthz").status == 200)
        receiver.call(request(chat(2)))
    assert count(cli, "spans") == 2


@pytest.mark.parametrize("transport", ["grpc", "http"])
def test_the_real_exporters_retry_a_refusal(cli, monkeypatch, transport):
    append = Journal.append

    def fail_once(*_):
        monkeypatch.setattr(Journal, "append", append)
        no_space()

    with receiving() as receiver:
        monkeypatch.setattr(Journal, "append", fail_once)
        url, provider = f"http://{receiver.http}/v1/traces", TracerProvider()
        exporter = GrpcExporter(receiver.grpc, insecure=True) if transport == "grpc" else HttpExporter(url)
        provider.add_span_processor(SimpleSpanProcessor(exporter))
        provider.get_tracer("test").start_span("work").end()
        provider.shutdown()
        assert receiver.metric('refused_requests_total{reason="unavailable"}') == 1
    assert count(cli, "spans") == 1


@pytest.mark.parametrize("failure", ["stalled", "failing"])
def test_a_store_in_trouble_bounds_the_backlog_and_loses_nothing(cli, monkeypatch, failure):
    mended, write, limit = threading.Event(), LocalFiles.write, 200_000

    def troubled(*arguments):
        if not mended.wait(None if failure == "stalled" else 0):
            no_space()
        write(*arguments)

    bodies = [request(chat(number, asked=f"question {number} " * 1000)) for number in range(1, 41)]
    monkeypatch.setattr(backlog, "_FULL_BYTES", limit)
    with receiving() as receiver:
        monkeypatch.setattr(LocalFiles, "write", troubled)
        try:
            refused = [body for body in bodies if receiver.post(body).status == 503]
            assert 10 < len(refused) < 40 and receiver.metric("backlog_bytes") < 1.2 * limit
            assert receiver.metric("ready") == 0
        finally:
            mended.set()
        for body in refused:
            eventually(lambda body=body: receiver.post(body).status == 200)
    assert count(cli, "spans") == 40


def test_stopping_while_the_store_fails_says_so_and_keeps_the_journal(cli, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(UserError, match="No space"), receiving() as receiver:
        patch.setattr(LocalFiles, "write", no_space)
        receiver.call(request(chat(1)))
    restart()
    assert count(cli, "runs") == 1


@pytest.mark.parametrize("compressible", [True, False])
def test_unfinished_traces_that_hold_too_much_are_compressed_or_else_written_early(cli, monkeypatch, compressible):
    rng = random.Random(1)
    texts = [" ".join("word" if compressible else str(rng.random())[:6] for _ in range(2000)) for _ in range(40)]
    monkeypatch.setattr(assembler, "OPEN_BYTES", 150_000)
    with receiving(trace_timeout=600) as receiver:
        receiver.call(request(*(chat(number, 2, text) for number, text in enumerate(texts, 1))))
        eventually(lambda: receiver.metric("backlog_bytes") <= 150_000)
        assert (count(cli, "runs") == 0) == compressible
        receiver.call(request(*(chat(number, 3, text) for number, text in enumerate(texts, 1))))
    assert cli.sql("SELECT model_calls, count(*) AS n FROM runs GROUP BY 1") == [{"model_calls": 2, "n": 40}]


@pytest.mark.parametrize("unread_bytes", [0, 2**19])
def test_a_trace_that_is_compressed_between_its_records_is_read_the_same(monkeypatch, unread_bytes):
    monkeypatch.setattr(pending, "_UNREAD_BYTES", unread_bytes)
    event = LogRecord(trace_id=trace_id(1), span_id=(2).to_bytes(8), event_name="gen_ai.user.message")
    event.body.kvlist_value.values.extend(key_values({"content": "yes"}))
    spans = [chat(1, number, f"question {number} " * 50) for number in (2, 3, 3, 4, 5, 6)]
    requests = [from_protobuf("traces", request(one)) for one in (*spans, span(1))]
    requests.insert(2, from_protobuf("logs", logs(event, event)))
    plain, pressed = assembler.Assembler(b"key"), assembler.Assembler(b"key")
    for one in requests:
        assert plain.add(one) == pressed.add(one)
        (own := pressed.pending[trace_id(1)]).compress()
        assert own.has_root == plain.pending[trace_id(1)].has_root
    assert own.reader().trace() == plain.pending[trace_id(1)].reader().trace()
    assert len(own.reader().trace().spans) == 8


def test_a_name_that_a_crash_left_uncommitted_does_not_outlast_its_being_revealed(monkeypatch):
    said = request(chat(1, 2, "Is it for zorblat?"))
    with monkeypatch.context() as patch, pytest.raises(UserError), receiving() as receiver:
        patch.setattr(LocalFiles, "create", no_space)
        receiver.call(said)
    assert "zorblat" in on_disk()
    with receiving() as receiver:
        receiver.call(request(tool(1, 3, {"last_name": "zorblat"})))
    assert "zorblat" not in on_disk()


def test_a_name_that_a_failed_write_left_does_not_outlast_its_being_revealed(monkeypatch):
    with receiving() as receiver:
        with monkeypatch.context() as patch:
            patch.setattr(LocalFiles, "create", no_space)
            receiver.call(request(chat(1, asked="Is it for zorblat?")))
            eventually(lambda: receiver.metric("write_failures_total"))
        receiver.call(request(tool(1, 3, {"last_name": "zorblat"})))
    assert "zorblat" not in on_disk()


def test_a_name_that_an_interrupted_import_left_does_not_outlast_its_being_revealed(cli, monkeypatch):
    store()
    Path("said.pb").write_bytes(request(chat(1, asked="Is it for zorblat?")))
    Path("shown.pb").write_bytes(request(tool(1, 3, {"last_name": "zorblat"})))
    with monkeypatch.context() as patch:
        patch.setattr(LocalFiles, "create", no_space)
        cli("import", "said.pb", status=2)
    assert "zorblat" in on_disk()
    cli("import", "said.pb", "shown.pb")
    assert "zorblat" not in on_disk()


def poisoned(function):
    def call(*arguments):
        if "poison" in repr(arguments):
            raise ValueError("a fault of ours, quoting ada@example.com")
        return function(*arguments)

    return call


@pytest.mark.parametrize(("owner", "name"), [(Scrubber, "scrub"), (writer, "run_of"), (Rows, "add")])
def test_a_trace_that_we_fail_on_is_kept_and_stalls_no_other(cli, monkeypatch, caplog, owner, name):
    with monkeypatch.context() as patch:
        patch.setattr(owner, name, poisoned(getattr(owner, name)))
        with receiving() as receiver:
            receiver.call(request(chat(1, conversation="talk-1"), chat(2, 2, "poison", "talk-1"), chat(3)))
            receiver.call(request(tool(2, 3, "fine"), span(2)))
        restart()
        assert count(cli, "runs") == 2 and not drain(store(), load_config())
    assert "could not be written" in caplog.text and "ada@" not in caplog.text
    restart()
    assert (count(cli, "runs"), count(cli, "spans")) == (3, 5) and not list(JOURNAL.glob("0*"))


def test_a_span_that_we_cannot_read_is_rejected_alone(cli, monkeypatch):
    monkeypatch.setattr(TraceReader, "add_span", poisoned(TraceReader.add_span))
    with receiving() as receiver:
        reply = receiver.call(request(span(1), span(1, 2, name="poison"), span(1, 3)))
    assert b"could not be read" in reply and b"ada@" not in reply
    assert count(cli, "spans") == 2


def test_draining_empties_the_journal_with_or_without_its_receiver(cli):
    acknowledged_then_killed(request(chat(1)))
    assert drain(store(), load_config()) and count(cli, "runs") == 1
    with receiving() as receiver:
        receiver.call(request(chat(2)))
        assert drain(store(), load_config()) and count(cli, "runs") == 2
