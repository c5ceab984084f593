"""Real receivers, each a process with its own journal, that share only a bucket and a key."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from replaygate.schemas.store.manifest import latest
from support.receiver import eventually, receiver_process
from support.shop import shop_traffic

EVERYTHING = """SELECT trace_id, readiness, trajectory, request, final_answer, model_calls,
    (SELECT count(*) FROM spans WHERE spans.trace_id = runs.trace_id) AS spans FROM runs ORDER BY trace_id"""


def receiver(journal):
    return receiver_process("--journal", journal, "--trace-timeout", "0.2")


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


def test_traces_split_between_receivers_are_whole_runs(cli, bucket, shop_file, expected):
    """They start at once too, so each may be the one that creates the store."""
    together = threading.Barrier(3, timeout=60)

    def receive(journal, body):
        with receiver(journal) as client:
            together.wait()
            assert client.post(body).status == 200
        return client.process.returncode

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(receive, "abc", dealt(shop_file, 3))) == [0, 0, 0]
    assert cli.sql(EVERYTHING) == expected


@pytest.mark.parametrize("killed", [False, True])
def test_an_outage_in_mid_write_loses_and_doubles_nothing(cli, bucket, shop_file, expected, killed):
    """Some of a segment's files arrive. Later, the reply to the commit is lost too."""
    refused, lost = [], iter(["lose reply"])

    def outage(method, path):
        if refused or (method == "PUT" and re.search("/(messages|spans|vault)/", path)):
            refused.append((method, path))
            return "refuse"
        return None

    with ExitStack() as started:
        client = started.enter_context(receiver("journal"))
        bucket.fault = outage
        assert client.post(shop_file.read_bytes()).status == 200
        # Unless killed, the receiver outlasts its storage client's own retries, and starts the write again.
        eventually(lambda: refused and (killed or (refused.count(refused[0]) > 5 and refused[-1][0] == "GET")))
        if killed:
            client.process.kill()
            client.process.wait()
        bucket.fault = lambda method, path: next(lost, None) if method == "PUT" and "/manifest/" in path else None
        if killed:
            started.enter_context(receiver("journal"))
        eventually(lambda: latest(bucket.files).segments)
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
    cli("shard", "1/1", *agent, "--rehydrate")
    cli("calibrate", *agent, "--rehydrate", "--gates", 1)
    for version in "12":
        (project / "live.pb").write_bytes(shop_traffic(4, resource={"service.version": version}))
        cli("import", "live.pb")
    assert "4 conversations of 2" in cli("canary", "2", status=3).stdout
