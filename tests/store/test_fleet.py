"""Real receivers, each a process with its own journal, that share only a bucket and a key."""

import re
import subprocess
import sys
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from replaygate.schemas.store.manifest import latest

EVERYTHING = """SELECT trace_id, readiness, trajectory, request, final_answer, model_calls,
    (SELECT count(*) FROM spans WHERE spans.trace_id = runs.trace_id) AS spans FROM runs ORDER BY trace_id"""


class Receiver:
    def __init__(self, journal):
        words = ["serve", "--grpc", "127.0.0.1:0", "--http", "127.0.0.1:0", "--trace-timeout", "0.2"]
        self.process = subprocess.Popen(
            [sys.executable, "-m", "replaygate.cli", *words, "--journal", journal], stdout=subprocess.PIPE, text=True
        )
        self.address = None

    def send(self, body):
        self.address = self.address or re.search(r"HTTP on (\S+)", self.process.stdout.readline())[1]
        request = urllib.request.Request(f"http://{self.address}/v1/traces", body)
        request.add_header("Content-Type", "application/x-protobuf")
        urllib.request.urlopen(request, timeout=60).close()

    def stop(self):
        self.process.terminate()
        assert self.process.wait(60) == 0


@pytest.fixture
def start(bucket):
    started = []

    def start(journal):
        started.append(Receiver(journal))
        return started[-1]

    yield start
    for receiver in started:
        receiver.process.kill()
        receiver.process.communicate()


@pytest.fixture
def expected(cli, project, shop_file):
    """What one process makes of the traffic, in a folder."""
    cli("import", shop_file, "--store", project / "local")
    return cli.sql(EVERYTHING, "--store", project / "local")


def dealt(path, hands):
    """The spans, dealt out like cards, so that every trace is split."""
    for hand in range(hands):
        request = ExportTraceServiceRequest.FromString(path.read_bytes())
        scope = request.resource_spans[0].scope_spans[0]
        own = list(scope.spans)[hand::hands]
        scope.ClearField("spans")
        scope.spans.extend(own)
        yield request.SerializeToString()


def eventually(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.2)


def test_traces_split_between_receivers_are_whole_runs(cli, bucket, start, shop_file, expected):
    receivers = [start(f"journal-{number}") for number in range(3)]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(Receiver.send, receivers, dealt(shop_file, 3)))
        list(pool.map(Receiver.stop, receivers))
    assert cli.sql(EVERYTHING) == expected
    assert not any(b"@example.com" in bucket.files.read(name) for name in bucket.files.names(""))


@pytest.mark.parametrize("killed", [False, True])
def test_an_outage_in_mid_write_loses_and_doubles_nothing(cli, bucket, start, shop_file, expected, killed):
    """Half of a segment's files arrive. Later, the reply to the commit is lost too."""
    struck, lost = threading.Event(), iter(["lose reply"])
    receiver = start("journal")
    receiver.send(b"")

    def outage(method, path):
        if method == "PUT" and re.search("/(messages|spans|vault)/", path):
            struck.set()
        return "refuse" if struck.is_set() else None

    bucket.fault = outage
    receiver.send(shop_file.read_bytes())
    assert struck.wait(60)
    if killed:
        receiver.process.kill()
        receiver.process.wait()
    else:
        # The client's own retries run out, and the receiver has to start the write again.
        eventually(
            lambda: max(map(bucket.requests.count, bucket.requests)) > 6 and "manifest" in bucket.requests[-1][1]
        )
    bucket.fault = lambda method, path: next(lost, None) if method == "PUT" and "/manifest/" in path else None
    receiver = start("journal") if killed else receiver
    receiver.send(b"")
    eventually(lambda: latest(bucket.files).segments)
    receiver.stop()
    assert next(lost, None) is None
    assert cli.sql(EVERYTHING) == expected


def test_every_command_works_on_a_url(cli, bucket, model, project, shop_file, expected):
    for number, body in enumerate(dealt(shop_file, 2)):
        (project / f"{number}.pb").write_bytes(body)
        cli("import", f"{number}.pb")
    cli("compact", "--keep-days", 30)
    assert cli.sql(EVERYTHING) == expected
    run = next(row for row in expected if row["request"].startswith("My order"))
    assert "replay_ready" in cli("runs").stdout
    [email] = set(re.findall(r"\w+@example\.com", cli("show", run["trace_id"][:10], "--rehydrate").stdout))
    assert email in cli("rehydrate", input=run["request"]).stdout
    assert email in str(cli.sql("SELECT request FROM runs", "--rehydrate"))
    cli("diff", run["trace_id"], run["trace_id"])
    cli("init")
    cli("freeze")
    agent = ("--model", "openai:scripted-v1")
    cli("baseline", *agent, "--repeats", 1)
    cli("gate", *agent, "--rehydrate")
    cli("drift", *agent)
    cli("promote", run["trace_id"])
    cli("rotate-key")
    cli("forget", email)
    assert email not in str(cli.sql("SELECT request FROM runs", "--rehydrate"))
    assert len(cli.sql("FROM runs")) == 60
