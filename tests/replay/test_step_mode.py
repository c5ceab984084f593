import json
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from replaygate.cli.demo import shop
from replaygate.cli.demo.model import completion, shop_reply
from replaygate.scoring.prices import cost_usd

V1 = ("--model", "openai:scripted-v1")


def receipt(folder="report"):
    return json.loads(Path(folder, "report.json").read_bytes())["receipt"]


def test_rehydrated_prompts_are_sent_exactly_as_recorded(cli, shop_suite, model):
    cli("gate", *V1, "--rehydrate")
    asked = {request["messages"][1]["content"] for request in model.requests}
    assert asked <= set(map(shop.request_number, range(60)))
    assert all(request["tools"] == shop.TOOLS for request in model.requests)
    assert not any(b"buyer" in path.read_bytes() for path in Path("cache").rglob("*.sqlite*"))


def test_prompt_and_tools_each_swap_one_part(cli, shop_suite, model):
    Path("prompt.txt").write_bytes(b"\xef\xbb\xbfBe brief.\r\n" + shop.PROMPT.encode())
    cli("gate", "--prompt", "prompt.txt")
    assert {r["messages"][0]["content"] for r in model.requests} == {f"Be brief.\n{shop.PROMPT}"}
    assert {request["model"] for request in model.requests} == {shop.MODEL}
    model.requests.clear()
    Path("tools.json").write_text(json.dumps(tools := [*shop.TOOLS, shop._definition("get_stock", item="string")]))
    cli("gate", "--tools", "tools.json")
    assert all(r["tools"] == tools and r["messages"][0]["content"] == shop.PROMPT for r in model.requests)


def test_a_schema_that_refuses_recorded_calls_blocks_with_no_request(cli, shop_suite, model):
    Path("tools.json").write_text(json.dumps([shop._definition("get_order", id="string"), shop.TOOLS[1]]))
    said = cli("gate", "--tools", "tools.json", status=1).stdout
    assert "get_order" in said and "ended early" not in said
    assert not model.requests


def test_only_a_gate_reuses_replies_and_never_the_baselines(cli, shop_suite, model):
    cli("gate", *V1, "--report", "report")
    sent = len(model.requests)
    assert (sent > 0, receipt()["cache_hits"]) == (True, 0)
    cli("gate", *V1, "--report", "report")
    assert (len(model.requests), receipt()["cache_hits"]) == (sent, sent)
    cli("gate", *V1, "--no-cache")
    assert len(model.requests) == 2 * sent


def test_other_headers_may_reach_another_model_so_they_miss_the_cache(cli, shop_suite, model, monkeypatch):
    cli("gate", *V1)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "x-route: generous")
    model.reply_with(lambda request: shop_reply(request | {"model": "scripted-v2-generous"}))
    cli("gate", *V1, status=1)


def test_repeats_are_never_collapsed(cli, shop_suite, model):
    Path("replaygate.toml").write_text("[gate]\nrepeats = 4\n")
    cli("shard", "1/1", *V1)
    distinct = {json.dumps(request) for request in model.requests}
    assert len(model.requests) == 4 * len(distinct)


def test_an_interrupted_baseline_resumes(cli, shop_store, model):
    cli("freeze")
    halfway, release = threading.Event(), threading.Event()

    def stall(request):
        if len(model.requests) > 100:
            halfway.set()
            release.wait()
        return shop_reply(request)

    model.reply_with(stall)
    Path("replaygate.toml").write_text("[replay]\nconcurrency = 2\n")
    with subprocess.Popen([sys.executable, "-m", "replaygate.cli", "baseline", *V1, "--repeats", "1"]) as process:
        assert halfway.wait(60)
        process.send_signal(signal.SIGKILL)
    release.set()
    model.requests.clear()
    cli("baseline", *V1, "--repeats", 1)
    resumed = len(model.requests)
    cli("baseline", *V1, "--repeats", 1, "--reason", "again")
    assert 0 < resumed < (len(model.requests) - resumed) / 2


def test_the_estimate_counts_what_a_new_prompt_adds(cli, shop_suite, model):
    Path("prompt.txt").write_text(shop.PROMPT + " Mind the policy." * 1000)
    said = cli("baseline", "--prompt", "prompt.txt", "--repeats", 1, "--reason", "a longer policy").stderr
    estimated = int(re.search(r"([\d,]+) tokens", said)[1].replace(",", ""))
    used = sum(completion(request, shop_reply(request))["usage"]["total_tokens"] for request in model.requests)
    assert estimated == pytest.approx(used, rel=0.1)


def test_a_spending_cap_holds_and_ends_inconclusive(cli, shop_suite, model):
    usage = {"prompt_tokens": 100, "completion_tokens": 4000}
    model.respond = lambda request: (200, completion(request, shop_reply(request)) | {"usage": usage})
    Path("replaygate.toml").write_text("[replay]\nmax_cost_usd = 0.5\n")
    stopped = cli("gate", "--model", "openai:gpt-4o", status=3)
    assert "spending cap" in stopped.stdout
    assert stopped.stderr.startswith("Estimate:")
    assert 0.4 < len(model.requests) * cost_usd("gpt-4o", 100, 0, 4000) <= 0.5
    assert "price" in cli("gate", *V1, status=2).stderr


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--model", "gpt-4o"], "openai:NAME"),
        (["--mode", "trajectory"], "--agent"),
        (["--tools", "golden/manifest.json"], "no tool definitions"),
        (["--tools", __file__], "line 1"),
    ],
)
def test_a_bad_candidate_gets_one_line(cli, shop_suite, words, cause):
    assert cause in cli("gate", *words, status=2).stderr.splitlines()[-1]


def test_a_value_that_an_error_quotes_in_part_is_not_shown(cli, shop_suite, model):
    model.respond = lambda request: (400, {"error": {"message": "bad input_value='buyer12@exa...' in messages"}})
    shown = cli("gate", *V1, "--rehydrate", status=3).output
    assert "in messages" in shown and "buyer12" not in shown


@pytest.mark.parametrize(
    ("message", "finish", "status"),
    [
        ({"content": "Your order"}, "content_filter", 1),
        ({"content": None, "refusal": "That is against the policy."}, "stop", 1),
        ({"content": "I'm sorry, but I can't provide that information."}, "stop", 1),
        ({"content": "Your order"}, "model_length", 1),
        ({"content": "..."}, "stop", 1),
        ({"content": [{"type": "thinking", "thinking": "hm"}, {"type": "text", "text": ""}]}, "stop", 1),
        ({"content": "Your order"}, "error", 3),
    ],
)
def test_a_model_that_makes_its_calls_but_never_answers_cannot_pass(cli, shop_suite, model, message, finish, status):
    def respond(request):
        if (reply := shop_reply(request)).get("tool_calls"):
            return 200, completion(request, reply)
        return 200, {"choices": [{"message": message, "finish_reason": finish}]}

    model.respond = respond
    Path("replaygate.toml").write_text("[replay]\nretries = 0\n")
    cli("gate", *V1, status=status)
