"""What is worked out from a run's texts must not outlive a value that is scrubbed from them."""

import json
from pathlib import Path

from replaygate.schemas.jsontext import content_hash
from replaygate.schemas.messages import Message, Part, text_message
from support.otlp_spans import asks, chat, document, says, shows, tool

AGENT = """
from openai import OpenAI

def answer(messages):
    order = messages[-1]["content"].split()[-1]
    prompt = [{"role": "system", "content": f"You handle {order}."}, *messages]
    tools = [{"type": "function", "function": {"name": f"close_{order}"}}]
    OpenAI().chat.completions.create(model="scripted-v1", messages=prompt, tools=tools)
    return "Done."
"""


def record(cli, order):
    prompt, call = [says("system", f"You handle {order}."), says("user", f"Close {order}")], asks(("c1", "close", {}))
    tools = {"gen_ai.tool.definitions": json.dumps([{"name": f"close_{order}"}])}
    spans = (
        chat(1, prompt, call, tools),
        tool(2, "close", "{}", "ok"),
        chat(3, [*prompt, call, shows("c1", "ok")], says("assistant", "Done."), tools),
    )
    Path("in.json").write_text(json.dumps(document(*spans)))
    cli("import", "in.json")


def giveaways(order, folder):
    """The value, and the unkeyed hashes of texts that hold it, against which it could be guessed."""
    tools = Message("tools", (Part("tool_definition", "{}", name=f"close_{order}"),))
    written = "".join(path.read_text() for path in Path(folder).rglob("*.json"))
    assert "You handle <pii_" in written
    signs = order, content_hash(text_message("system", f"You handle {order}.")), content_hash(tools)
    return [sign for sign in signs if sign in written]


def test_a_rehydrated_trial_keeps_no_trace_of_a_value(cli, model):
    record(cli, "ORD-48213")
    Path("bot.py").write_text(AGENT)
    model.reply_with(lambda request: {"tool_calls": [{"id": "c", **request["tools"][0]}]})
    candidate = ("--mode", "trajectory", "--agent", "bot:answer", "--rehydrate")
    cli("freeze")
    cli("baseline", *candidate, "--repeats", 1, "--reason", "a test")
    cli("shard", "1/1", *candidate)
    assert "ORD-48213" in json.dumps(model.requests[-1])
    assert not giveaways("ORD-48213", "shards")


def test_a_suite_keeps_no_trace_of_what_only_freeze_scrubs(cli):
    record(cli, "zx-q")
    Path("replaygate.toml").write_text("[scrub]\npatterns = ['zx-q']")
    cli("freeze")
    assert not giveaways("zx-q", "golden")
