import asyncio
import re
import time
from pathlib import Path

import pytest

from replaygate.cli.demo.model import completion
from replaygate.replay.providers.anthropic_messages import AnthropicMessages
from replaygate.replay.providers.openai_chat import OpenAIChat
from replaygate.replay.providers.pool import ModelPool
from replaygate.replay.providers.wire import flaw_of
from replaygate.schemas.config.replay import ReplayConfig
from replaygate.schemas.errors import UserError
from replaygate.schemas.messages import Message, Part, text_message
from replaygate.scoring.models import ModelError
from support.strict import strictly

LONG_ID = "call." + "x" * 48
IMAGE = Part("media", '{"type":"blob","mime_type":"image/png","content":"AAAA"}')
TOOLS = Message("tools", (Part("tool_definition", '{"parameters":{"type":"object"}}', name="crm.get"),))
HISTORY = [
    text_message("system", "Be brief."),
    Message("user", (Part("text", "Look twice."), IMAGE)),
    *(
        message
        for result in ("pending", "done")
        for message in (
            Message("assistant", (Part("reasoning", "hmm"), Part("tool_call", '{"a": 1}', LONG_ID, "crm.get"))),
            Message("tool", (Part("tool_result", result, LONG_ID),)),
        )
    ),
]
HELLO = [text_message("user", "hello")]


def ask(model, prompt=HELLO, tools=None, parameters=None, times=1, **settings):
    async def run():
        pool = ModelPool(ReplayConfig(**settings))
        try:
            return [await pool.complete(model, prompt, tools, parameters or {}) for _ in range(times)][-1]
        finally:
            await pool.close()

    return asyncio.run(run())


def test_openai_gets_ids_and_names_that_it_accepts(model):
    def call_first_tool(request):
        function = {"name": request["tools"][0]["function"]["name"], "arguments": "{}"}
        return {"tool_calls": [{"id": "c", "function": function}]}

    model.reply_with(call_first_tool)
    reply = ask("openai:m", HISTORY, TOOLS)
    messages = model.requests[0]["messages"]
    calls = [message["tool_calls"][0] for message in messages[2::2]]
    assert [call["id"] for call in calls] == [message["tool_call_id"] for message in messages[3::2]]
    assert len({call["id"] for call in calls}) == 2
    assert all(re.fullmatch(r"[\w-]{1,40}", text) for call in calls for text in (call["id"], call["function"]["name"]))
    assert calls[0]["function"]["arguments"] == '{"a": 1}'
    assert messages[1]["content"][1]["image_url"]["url"] == "data:image/png;base64,AAAA"
    assert reply.message.calls[0].name == "crm.get"
    assert "hmm" not in str(messages)
    assert "reasoning" in reply.notes[0]


def test_the_same_recording_replays_on_anthropic(model):
    usage = {"input_tokens": 5, "cache_read_input_tokens": 50, "output_tokens": 2}
    model.respond = lambda request: (200, {"content": [{"type": "text", "text": "ok"}], "usage": usage})
    reply = ask("anthropic:m", HISTORY, TOOLS, {"tool_choice": "required"})
    [request] = model.requests
    assert (request["system"], request["tool_choice"]) == ("Be brief.", {"type": "any"})
    assert [turn["role"] for turn in request["messages"]] == ["user", "assistant", "user", "assistant", "user"]
    use, result = (turn["content"][0] for turn in request["messages"][3:])
    assert (use["input"], result["content"], result["tool_use_id"]) == ({"a": 1}, "done", use["id"])
    assert request["messages"][0]["content"][1]["source"]["data"] == "AAAA"
    assert (reply.message.text, reply.input_tokens, reply.cached_tokens) == ("ok", 55, 50)


def test_an_unanswered_call_is_a_flaw():
    assert flaw_of(HISTORY) is None
    assert "without its result" in flaw_of([*HISTORY[:3], *HELLO])
    assert "without its call" in flaw_of([HISTORY[3]])


def test_refused_parameters_are_renamed_or_left_out_and_disclosed(model):
    def strict(request):
        for name in {"temperature", "max_tokens"} & request.keys():
            return 400, {"error": {"message": f"Unsupported parameter: '{name}'"}}
        return 200, completion(request, {"content": "ok"})

    model.respond = strict
    reply = ask("openai:m", parameters={"temperature": 0, "max_tokens": 9}, times=2)
    assert len(model.requests) == 4
    assert model.requests[-1].keys() - {"model", "messages"} == {"max_completion_tokens"}
    assert len(reply.notes) == 2


def test_a_brief_rate_limit_is_waited_out_and_a_lasting_one_is_an_error(model):
    limited = 429, {"error": {"message": "slow down"}}
    model.respond = lambda request: (
        limited if len(model.requests) < 2 else (200, completion(request, {"content": "ok"}))
    )
    assert ask("openai:m").message.text == "ok"
    model.respond = lambda request: limited
    with pytest.raises(ModelError, match="slow down"):
        ask("openai:m", retries=1)
    assert len(model.requests) == 4


def test_a_reply_in_another_format_is_an_error(model):
    model.respond = lambda request: (200, {"choices": []})
    with pytest.raises(ModelError, match="format"):
        ask("openai:m")


def call(number):
    return Part("tool_call", "{}", f"c{number}", "crm.get")


ANSWERS = Message("tool", (Part("tool_result", "one", "c1"), Part("tool_result", "", "c2")))
BARE = Message("tools", (Part("tool_definition", '{"parameters":{}}', name="crm.get"),))
FORCED = {"tool_choice": {"type": "function", "function": {"name": "crm.get"}}}


@pytest.mark.parametrize("name", ["openai:gpt", "anthropic:claude"])
@pytest.mark.parametrize(
    ("prompt", "tools", "parameters"),
    [
        (HISTORY, TOOLS, FORCED),
        (HISTORY, None, {}),
        ([*HELLO, Message("assistant", (call(1),)), Message("assistant", (call(2),)), ANSWERS], BARE, {}),
        ([text_message("system", "Write a haiku.")], None, {"temperature": 1.5, "max_tokens": 16384}),
    ],
)
def test_a_strict_provider_takes_an_awkward_recording(model, name, prompt, tools, parameters):
    model.respond = strictly
    assert ask(name, prompt, tools, parameters).message.text == "ok"


def test_a_setting_that_the_provider_lacks_is_disclosed(model):
    model.respond = strictly
    assert ask("anthropic:claude", parameters={"seed": 1}).notes == [
        "anthropic:claude has no setting seed, so it was left out"
    ]


def test_every_instrumentations_recordings_replay_on_both_providers(cli, model):
    cli("import", *(Path(__file__).parents[1] / "dialects").glob("**/*.pb.gz"))
    cli("freeze", "--size", 80)
    model.respond = strictly
    for name in ("openai:gpt", "anthropic:claude"):
        cli("baseline", "--model", name, "--repeats", 1, "--reason", name)
    assert len(model.requests) > 300
    assert all(strictly(request)[0] == 200 for request in model.requests)


@pytest.mark.parametrize(
    ("provider", "variables", "expected"),
    [
        (
            OpenAIChat,
            {"API_KEY": "k", "ORG_ID": "o", "PROJECT_ID": "p", "CUSTOM_HEADERS": "X-Team: a:b\nnothing"},
            {"authorization": "Bearer k", "openai-organization": "o", "openai-project": "p", "x-team": "a:b"},
        ),
        (AnthropicMessages, {"API_KEY": "k"}, {"x-api-key": "k", "authorization": None}),
        (AnthropicMessages, {"API_KEY": "", "AUTH_TOKEN": "t"}, {"x-api-key": None, "authorization": "Bearer t"}),
    ],
)
def test_a_provider_reads_the_variables_of_its_sdk(model, monkeypatch, provider, variables, expected):
    monkeypatch.delenv("ANTHROPIC_AUTH_TOKEN", raising=False)
    for name, value in variables.items():
        monkeypatch.setenv(f"{provider.name.upper()}_{name}", value)
    headers = provider(timeout=1).client.headers
    assert {name: headers.get(name) for name in expected} == expected


def test_a_missing_key_is_named_and_a_malformed_one_is_not_quoted(model, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    with pytest.raises(UserError, match="OPENAI_API_KEY"):
        ask("openai:m")
    monkeypatch.setenv("OPENAI_API_KEY", "hunter2\n")
    with pytest.raises(ModelError) as failure:
        ask("openai:m", retries=0)
    assert "hunter2" not in str(failure.value)


def test_a_slow_server_is_a_time_out(model):
    model.respond = lambda request: time.sleep(0.3) or (200, {})
    with pytest.raises(ModelError, match="timed out"):
        ask("openai:m", retries=0, timeout=0.05)
