import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from distributed import Client, LocalCluster

from replaygate.cli.demo.model import shop_reply
from support.shop import shop_traffic

GOOD = ("--model", "openai:scripted-v2-reworded")
BAD = ("--model", "openai:scripted-v2-generous")
GOOD_AGENT, BAD_AGENT = ("--agent", "bot:good"), ("--agent", "bot:bad")
AGENT = """
import re
from replaygate.replay import ToolError, tool

@tool(side_effect=False)
def get_order(order_id): raise SystemExit

@tool(side_effect=True)
def issue_refund(order_id, amount): raise SystemExit

def good(messages, factor=1):
    asked = messages[-1]["content"]
    if not (order := re.search(r"ORD-\\d+", asked)):
        return "No."
    try:
        found = get_order(order[0])
    except ToolError:
        found = get_order(order[0])
    if "refund" in asked:
        issue_refund(order[0], factor * found["total"])
    return "Done."

def bad(messages):
    return good(messages, 2)
"""


def decision(folder):
    return json.loads(Path(folder, "report.json").read_bytes())["decision"]


def test_shards_merge_into_one_verdict_and_a_missing_one_is_inconclusive(cli, shop_suite):
    for number in (1, 2):
        cli("shard", f"{number}/3", *GOOD)
    assert "3 of 3" in cli("merge", "shards", status=3).stdout
    cli("shard", "3/3", *BAD)
    assert "different gates" in cli("merge", "shards", status=2).stderr
    cli("shard", "3/3", *GOOD)
    cli("merge", "shards")
    for number in (1, 2):
        cli("shard", f"{number}/2", *BAD, "--out", "bad")
    cli("merge", "bad", status=1)
    cli("merge", "nowhere", status=3)


def test_trajectory_mode_runs_in_shards(cli, shop_suite):
    Path("bot.py").write_text(AGENT)
    cli("baseline", *GOOD_AGENT, "--repeats", 1)
    for agent, status in ((GOOD_AGENT, 0), (BAD_AGENT, 1)):
        for number in (1, 2):
            cli("shard", f"{number}/2", *agent)
        cli("merge", "shards", status=status)


@pytest.fixture
def cluster(model, project):
    """A real scheduler and two worker processes, which run in another folder."""
    (project / "elsewhere").mkdir()
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None, processes=False, protocol="tcp") as local:
        words = [sys.executable, "-m", "distributed.cli.dask_worker", local.scheduler_address, "--nthreads", "1"]
        words += ["--no-nanny", "--no-dashboard", "--host", "127.0.0.1"]
        quiet = {"stderr": subprocess.DEVNULL, "cwd": project / "elsewhere", "env": os.environ}
        workers = [subprocess.Popen(words, **quiet) for _ in range(2)]
        try:
            with Client(local, set_as_default=False) as client:
                client.wait_for_workers(2, timeout=60)
            yield ("--scheduler", local.scheduler_address), workers
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


def test_a_cluster_gives_the_same_results_even_when_a_worker_is_killed(cli, cluster, model):
    scheduler, workers = cluster
    for number in range(3):
        Path(f"{number}.traces.pb").write_bytes(shop_traffic(20, first=20 * number))
    cli("import", *Path().glob("*.pb"), *scheduler)
    cli("compact", *scheduler)
    assert cli.sql("SELECT count(*) AS n, count(DISTINCT trace_id) AS ids FROM runs") == [{"n": 60, "ids": 60}]
    cli("freeze")
    cli("baseline", "--model", "openai:scripted-v1", "--repeats", 1, *scheduler)
    cli("gate", *BAD, "--report", "here", "--no-cache", status=1)
    Path("bot.py").write_text(AGENT)
    cli("baseline", *GOOD_AGENT, "--repeats", 1, *scheduler)
    cli("gate", *BAD_AGENT, "--report", "agent-here", status=1)
    cli("gate", *BAD_AGENT, "--report", "agent-there", *scheduler, status=1)
    assert decision("agent-there") == decision("agent-here")
    first = threading.Lock()

    def kill_a_worker(request):
        if first.acquire(blocking=False):
            workers[0].kill()
        return shop_reply(request)

    model.reply_with(kill_a_worker)
    cli("gate", *BAD, "--report", "there", "--no-cache", *scheduler, status=1)
    assert workers[0].wait() < 0
    assert decision("there") == decision("here")


def test_a_scheduler_that_is_not_there_gets_one_line(cli, shop_suite):
    assert "No Dask scheduler" in cli("gate", *GOOD, "--scheduler", "nonsense://x", status=2).stderr
