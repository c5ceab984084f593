"""Which recorded prompts and tools a candidate's files replace, and what the gate makes of the others."""

import json
from pathlib import Path

import pytest

from support import otlp

PREAMBLE = (
    "You are one of several agents that hand a conversation to one another. Never mention a hand-over to the user.\n"
)
BILLING, TRIAGE = PREAMBLE + "Answer questions about invoices.", PREAMBLE + "Find out what is wanted."


def said(role, *texts):
    return {"role": role, "parts": [{"type": "text", "content": text} for text in texts]}


def chat(trace, system, agent="main", tool="get_invoice", number=1, history=(), calls=False):
    reply = said("assistant", "Yes")
    if calls:
        reply["parts"] = [{"type": "tool_call", "id": "c", "name": tool, "arguments": {}}]
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.agent.name": agent,
        "gen_ai.request.model": "m",
        "gen_ai.tool.definitions": json.dumps([{"name": tool}]),
        "gen_ai.input.messages": json.dumps([*system, said("user", f"Question {trace}?"), *history]),
        "gen_ai.output.messages": json.dumps([reply]),
    }
    return otlp.span(trace, number, attributes, "chat", otlp.START_NS + trace * 10**6)


@pytest.fixture
def approve(cli, model):
    def approve(spans):
        Path("all.traces.pb").write_bytes(otlp.request(*spans))
        cli("import", "all.traces.pb")
        cli("freeze", "--size", 100)
        model.reply_with(lambda request: {"content": "Yes"})
        cli("baseline", "--repeats", 1)
        model.requests.clear()

    return approve


def gate(cli, prompt, status):
    Path("prompt.txt").write_text(prompt)
    return cli("gate", "--prompt", "prompt.txt", status=status).stdout


def test_an_edit_to_a_rare_agent_is_judged_on_that_agents_cases(cli, model, approve):
    billing = [chat(n, [said("system", BILLING)], "billing") for n in range(1, 9)]
    approve(billing + [chat(n, [said("system", TRIAGE)], "triage") for n in range(9, 100)])
    assert "lacks" in gate(cli, BILLING + " Be brief.", status=3)
    assert {request["messages"][0]["content"] for request in model.requests} == {BILLING + " Be brief."}
    gate(cli, TRIAGE + " Be brief.", status=0)
    gate(cli, BILLING, status=0)


def test_new_tools_for_one_agent_do_not_refuse_anothers_calls(cli, approve):
    billing = [chat(n, [said("system", BILLING)], "billing") for n in range(1, 50)]
    approve(billing + [chat(n, [said("system", TRIAGE)], "triage", "get_topic", calls=True) for n in range(50, 55)])
    Path("tools.json").write_text('[{"name": "get_invoice", "description": "One invoice."}]')
    cli("gate", "--tools", "tools.json")


@pytest.mark.parametrize("is_one_message", [False, True])
def test_only_the_edited_block_of_system_text_is_replaced(cli, model, approve, is_one_message):
    def system(number):
        texts = f"Seat {number} of the call centre.", BILLING
        return [said("system", *texts)] if is_one_message else [said("system", text) for text in texts]

    approve([chat(n, system(n)) for n in range(1, 50)])
    gate(cli, PREAMBLE + "Answer questions about receipts.", status=0)
    sent = [json.dumps(request["messages"]) for request in model.requests]
    assert sent and all("receipts" in text and "invoices" not in text and "Seat " in text for text in sent)


def test_a_changed_contact_address_reaches_the_model(cli, model, approve):
    approve([chat(n, [said("system", f"{BILLING} Send complaints to old@example.org today.")]) for n in range(1, 50)])
    gate(cli, new := f"{BILLING} Send complaints to new@example.org today.", status=0)
    assert {request["messages"][0]["content"] for request in model.requests} == {new}


@pytest.mark.parametrize(
    ("whole", "status", "words"),
    [(1, 3, "steps can be replayed"), (2, 0, "recorded steps cannot be sent, and went unmeasured")],
)
def test_the_verdict_counts_skipped_steps_and_is_no_pass_if_they_are_most(cli, approve, whole, status, words):
    orphan = [{"role": "tool", "parts": [{"type": "tool_call_response", "id": "lost", "response": "42"}]}]
    system = [said("system", BILLING)]
    approve([chat(n, system, number=s, history=orphan * (s > whole)) for n in range(1, 50) for s in (1, 2, 3)])
    assert words in cli("gate", status=status).stdout.splitlines()[0]
