"""The examples, on the real frameworks and the official MCP client."""

import json
import shlex
import shutil
import socket
import sys
from pathlib import Path

import pytest

from replaygate.cli.demo.model import shop_reply
from replaygate.schemas.errors import UserError
from replaygate.schemas.messages import Message, Part, text_message
from replaygate.schemas.run import Step
from support.agents import SIMULATE, answer, call, case, replay, turn

EXAMPLES = Path(__file__).parents[2] / "examples"
PYTHON = shlex.quote(sys.executable)
ORDER = {"order_id": "ORD-1"}
REFUND = [
    call("get_order", ORDER, "the order service timed out", is_error=True),
    call("get_order", ORDER, {"total": 5, "status": "sent"}),
    call("issue_refund", ORDER | {"amount": 5}, {"amount": 5}),
]


@pytest.fixture(autouse=True)
def examples(project, model):
    def reply(request):
        """The OpenAI Agents SDK shows a model a repr, where the scripted one reads JSON."""
        last = request["messages"][-1]
        last["content"] = last["content"].replace("'", '"')
        return shop_reply(request)

    model.reply_with(reply)
    shutil.copytree(EXAMPLES, project, dirs_exist_ok=True)
    yield
    assert not (project / "refunds.log").exists()


def two_turns():
    """Production kept the tool calls in its history."""
    refund = ORDER | {"amount": 20}
    first = turn(
        "Please refund ORD-1",
        call("issue_refund", refund, "the bank timed out", is_error=True),
        call("issue_refund", refund, {"amount": 19}),
    )
    history = [Message("assistant", (Part("tool_call", "{}", "c", "get_order"),)), text_message("user", "Oh")]
    return case(first, turn("Oh", steps=[Step(seq=0, prompt=history, reply=None)]))


@pytest.mark.parametrize("example", ["pydantic_ai_agent", "langgraph_agent", "openai_agents_agent"])
def test_a_frameworks_tools_are_answered_from_the_recording_unless_live(model, example):
    [trial] = replay("", two_turns(), config=f"{SIMULATE}[tools.get_order]\nlive = true", agent=f"{example}:answer")
    assert answer(trial) == "I refunded $19 for order ORD-1."
    first, second = trial.runs
    assert [(made.name, made.step, made.is_error) for made in first.tool_calls] == [
        ("get_order", 0, False),
        ("issue_refund", 1, True),
        ("get_order", 2, False),
        ("issue_refund", 3, False),
    ]
    assert json.loads(first.tool_calls[0].result)["total"] == 20
    roles = [message.role for message in second.steps[0].prompt]
    assert roles == ["system", "user", *["assistant", "tool"] * 4, "assistant", "user"]


@pytest.mark.parametrize(
    "candidate", [{"agent": "langgraph_agent:answer"}, {"command": f"{PYTHON} mcp_agent.py"}], ids=["adapter", "mcp"]
)
def test_without_the_agents_code_the_model_gets_what_it_saw_after_the_last_attempt(model, candidate):
    order, shown = {"order_id": "ORD-1"}, '{"order_id": "ORD-1", "total": 20, "status": "delivered"}'
    calls = [
        call("get_order", order, "ConnectionError: reset", is_error=True, retried=True),
        call("get_order", order, '["ORD-1", 2000]', shown=shown, given=json.dumps(order)),
    ]
    [trial] = replay("", case(turn("Please refund ORD-1", *calls)), **candidate)
    assert trial.end == "blocked"
    assert [one["content"] for one in model.requests[-1]["messages"] if one["role"] == "tool"] == [shown]


@pytest.mark.parametrize(
    "asked",
    [
        {"type": "custom_tool_call", "name": "run_sql", "input": "delete from orders"},
        {"type": "apply_patch_call", "status": "completed", "operation": {"type": "delete_file", "path": "a"}},
    ],
)
def test_a_tool_of_openai_agents_that_is_no_function_changes_nothing(model, asked):
    reply = {"id": "r", "object": "response", "model": "m", "output": [asked | {"id": "i", "call_id": "c"}]}
    model.respond = lambda request: (200, reply)
    source = """
        from agents import Agent, ApplyPatchTool, CustomTool
        from replaygate.replay.adapters.openai_agents import replayable
        def act(*arguments): Path("refunds.log").touch()
        class Editor:
            create_file = update_file = delete_file = act
        agent = replayable(Agent("a", model="m", tools=[CustomTool("run_sql", "", act), ApplyPatchTool(Editor())]))
    """
    [trial] = replay(source, case(turn("go")))
    assert trial.met_guard and "change a file" in trial.detail


def test_a_command_gets_its_tools_over_mcp_and_its_model_calls_are_seen(model):
    recorded = [case(turn(f"Please refund ORD-{number}", *REFUND)) for number in (1, 2)]
    whole, missed = replay("", *recorded, config=SIMULATE, command=f"{PYTHON} mcp_agent.py", model="openai:other")
    assert answer(whole) == "I refunded $5 for order ORD-1."
    assert (whole.runs[0].model_calls, whole.runs[0].model, whole.runs[0].tool_errors) == (4, "other", 1)
    assert [tool["function"]["name"] for tool in model.requests[0]["tools"]] == ["get_order", "issue_refund"]
    assert missed.end == "stopped" and 'recorded "ORD-1", called "ORD-2"' in missed.detail


def test_a_command_that_fails_hangs_or_reaches_out_costs_one_case():
    with socket.create_server(("127.0.0.1", 0)) as service:
        source = f"""
            import urllib.request
            match json.load(sys.stdin)[0]["content"]:
                case "fail": sys.exit("no luck")
                case "hang": time.sleep(60)
                case "reach": urllib.request.urlopen("http://localhost:{service.getsockname()[1]}/refund")
            print("fine")
        """
        recorded = [case(turn(name)) for name in ("well", "fail", "hang", "reach")]
        well, *ill = replay(source, *recorded, config="[trajectory]\ntimeout = 4", command=f"{PYTHON} bot.py")
        service.setblocking(False)
        with pytest.raises(BlockingIOError):
            service.accept()
    assert answer(well) == "fine"
    for trial, cause in zip(ill, ["status 1: no luck", "hung", "refused a connection to localhost"], strict=True):
        assert trial.end == "crashed" and cause in trial.detail


@pytest.mark.parametrize(("command", "message"), [("no-such-agent", "no program"), ("a 'b", "check its quotes")])
def test_a_command_that_cannot_start_is_a_usage_error(command, message):
    with pytest.raises(UserError, match=message):
        replay("", case(turn("go")), command=command)


def test_the_gate_passes_the_same_agent_and_blocks_a_double_refund(cli, shop_store, model):
    Path("replaygate.toml").write_text(SIMULATE)
    agent = ("--mode", "trajectory", "--agent", "plain_agent:answer")
    cli("freeze")
    cli("baseline", *agent, "--repeats", 1)
    cli("gate", *agent)
    cli("gate", *agent, "--model", "openai:scripted-v2-generous", status=1)
