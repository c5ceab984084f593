import random

from replaygate.ingest import index
from support.otlp import chat, request, span, tool
from support.receiver import count, eventually, receiving
from support.s3 import bucket, s3_backend  # noqa: F401


def test_two_receivers_share_a_bucket_that_loses_replies(cli, bucket, project, monkeypatch):  # noqa: F811
    monkeypatch.setenv("XDG_STATE_HOME", str(project / "state"))
    monkeypatch.setattr(index, "_RUNS_WORTH_A_FILE", 2)
    rng = random.Random(1)
    with receiving() as first, receiving(journal=project / "second") as second:
        bucket.fault = lambda method, path: "lose reply" if "manifest/" in path and rng.random() < 0.2 else None
        first.call(request(*(chat(number, 2, "It says Quillfeather") for number in (1, 2, 3)), span(1), span(2)))
        second.call(request(*(tool(number, 3, {"last_name": "Quillfeather"}) for number in (1, 2, 3)), span(3)))
        eventually(lambda: first.metric("backlog_records") + second.metric("backlog_records") == 0)
    bucket.fault = lambda method, path: None
    assert (count(cli, "runs"), count(cli, "spans")) == (3, 9)
    assert "Quillfeather" not in str(cli.sql("FROM messages"))
    assert len(list(project.glob("state/replaygate/journal-*/owner"))) == 1
    cli("compact")
    assert sum("day=" in name for name in bucket.files.names("runs")) == 1
