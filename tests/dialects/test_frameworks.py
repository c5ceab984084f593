"""Real exports of other frameworks. Each agent looks up two cities at once, fails to book a hotel, and answers."""

import random
from pathlib import Path

import pytest

from replaygate.ingest.files import files_in, requests_in
from replaygate.ingest.reading.reprs import from_repr
from replaygate.ingest.reading.run import run_of
from replaygate.ingest.reading.spans import records_of
from replaygate.schemas.jsontext import parsed
from support.otlp_spans import traces_in

TRIPS = Path(__file__).with_name("trips")
ONE_SPAN_FOR_THE_LOOP = {"gemini-otel", "gemini-otel-logs"}


def run_in(name, shuffle=list):
    records = [record for path in files_in([TRIPS / name]) for each in requests_in(path) for record in records_of(each)]
    shuffle(records)
    [run] = filter(None, map(run_of, traces_in(records).values()))
    return run


@pytest.mark.parametrize("name", sorted({path.name for path in TRIPS.glob("*/")} - ONE_SPAN_FOR_THE_LOOP))
def test_the_run_is_what_the_agent_did(name):
    run = run_in(name)
    assert (run.readiness, run.final_answer) == ("replay_ready", "Take a coat.")
    assert [(step.gap, step.depth, len(step.reply.calls)) for step in run.steps] == [(None, 0, n) for n in (2, 1, 0)]
    assert [(call.name.removeprefix("trips-"), parsed(call.arguments), call.is_error) for call in run.tool_calls] == [
        ("get_weather", {"city": "Oslo"}, False),
        ("get_weather", {"city": "Rome"}, False),
        ("book", {"hotel": "Ritz", "nights": 2}, True),
    ]
    weather = parsed(from_repr(run.tool_calls[1].result))
    assert weather.get("result", weather) == {"city": "Rome", "degrees": 3, "dry": True}
    shown = [part.type.removeprefix("tool_") for message in run.steps[-1].prompt for part in message.parts]
    assert shown[-7:] == ["text", "call", "call", "result", "result", "call", "result"]
    assert shown[:-7] == ([] if name == "agents-responses-otel" else ["text"])
    assert run_in(name, random.Random(name).shuffle) == run


def test_an_answer_after_tools_that_the_sdk_ran_is_not_the_reply_to_the_first_prompt():
    [step] = run_in("gemini-otel").steps
    assert [message.role for message in step.prompt] == ["system", "user", *3 * ["assistant", "tool"]]
    assert [step.gap for step in run_in("gemini-otel-logs").steps] == ["inner_calls"]
