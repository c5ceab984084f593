"""What real instrumentation libraries exported is read as what their agents really did."""

import gzip
import json
import random
from pathlib import Path

import pytest

from replaygate.ingest.files import files_in, requests_in
from replaygate.ingest.reading.run import run_of
from replaygate.ingest.reading.spans import records_of
from replaygate.schemas.jsontext import parsed
from support.otlp_spans import traces_in

CAPTURES = Path(__file__).with_name("captures")
TRUTH = json.loads(gzip.decompress((CAPTURES / "truth.json.gz").read_bytes()))
each_capture = pytest.mark.parametrize("name", TRUTH)


def records_in(name):
    return [record for path in files_in([CAPTURES / name]) for each in requests_in(path) for record in records_of(each)]


def runs_of(records):
    return {trace_id: run_of(trace) for trace_id, trace in traces_in(records).items()}


@each_capture
def test_runs_are_what_the_agent_did(name):
    runs = runs_of(records_in(name))
    for real in TRUTH[name]["runs"]:
        run = runs[real["trace_id"]]
        assert (run.readiness, run.model_calls) == (real["readiness"], real["model_calls"])
        if run.readiness == "not_replayable":
            continue
        assert run.final_answer == real["final_answer"]
        asked = [(call.name, json.loads(call.arguments)) for call in run.tool_calls]
        assert asked == [(call["name"], call["arguments"]) for call in real["tool_calls"]]
        if run.readiness == "replay_ready":
            results = ["error" if call.is_error else parsed(call.result) for call in run.tool_calls]
            assert results == ["error" if call["error"] else call["result"] for call in real["tool_calls"]]


@each_capture
def test_order_and_repetition_change_nothing(name):
    records = records_in(name)
    expected, rng = runs_of(records), random.Random(name)
    for _ in range(3):
        mixed = records + rng.sample(records, len(records) // 3)
        rng.shuffle(mixed)
        assert runs_of(mixed) == expected


@each_capture
def test_lost_records_and_mangled_attributes_never_make_a_trace_unreadable(name, caplog):
    rng = random.Random(name)
    junk = ["", "null", "[]", "{}", "[1]", "[[]]", "[{}]", '[{"role":1,"parts":2}]', '{"messages":3}', "[" * 5000, "-1"]
    records = [record for record in records_in(name) if rng.random() < 0.9]
    for record, _, _ in records:
        for pair in record.attributes:
            text, roll = pair.value.string_value, rng.random()
            if roll < 0.08:
                pair.value.string_value = rng.choice(junk)
            elif roll < 0.12:
                pair.value.int_value = rng.choice([-1, 0, 2**63 - 1])
            elif roll < 0.16:
                pair.value.string_value = text[: rng.randrange(len(text) + 1)]
            elif roll < 0.5 and isinstance(decoded := parsed(text), dict | list):
                pair.value.string_value = json.dumps(mangled(decoded, rng))
    for trace in traces_in(records).values():
        assert [span.name for span in trace.spans if span.gap == "unreadable"] == []
        run_of(trace)
    assert not caplog.records


def mangled(item, rng):
    if rng.random() < 0.07:
        return rng.choice([None, 7, 1.5, True, "x", "\ud83d", [], {}, [[]], [None], {"a": {}}, float("nan"), 10**30])
    if isinstance(item, dict):
        return {key: mangled(child, rng) for key, child in item.items()}
    return [mangled(child, rng) for child in item] if isinstance(item, list) else item


@pytest.mark.parametrize("name", ["otel-genai-openai-logs", "smolagents-openinference", "strands"])
def test_importing_file_by_file_and_twice_gives_the_same_store(name, cli, tmp_path):
    query = "SELECT * FROM runs JOIN tool_calls USING (trace_id) ORDER BY ALL"
    cli("import", CAPTURES / name, "--store", tmp_path / "at-once")
    for path in 2 * files_in([CAPTURES / name]):
        cli("import", path)
    rows = cli.sql(query, "--rehydrate")
    assert len(rows) == sum(len(run["tool_calls"]) for run in TRUTH[name]["runs"])
    assert rows == cli.sql(query, "--rehydrate", "--store", tmp_path / "at-once")


def test_runs_groups_by_cause_and_names_the_setting(cli):
    cli("import", *(CAPTURES / name for name in ("truncated", "otel-genai-openai-nocontent", "vercel-ai")))
    groups = [line.strip() for line in cli("runs", "--limit", 0).stdout.splitlines()]
    assert [line.partition(":")[0] for line in groups] == ["6 replay_ready", "6 not_replayable", "6 not_replayable"]
    assert "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT" in groups[1]
    assert "CAPTURE_MESSAGE_CONTENT" in groups[2]
    assert "loosen --where" in cli("runs", "--where", "false", status=2).output


def test_show_prints_a_run_as_text_and_as_json(cli):
    cli("import", CAPTURES / "pydantic-ai")
    real = TRUTH["pydantic-ai"]["runs"][-1]
    text = cli("show", real["trace_id"][:8]).stdout
    assert text.index("search_policy(") < text.index("retrieved") < text.index("escalate(")
    assert "amara.ndiaye" not in text
    run = json.loads(cli("show", real["trace_id"], "--format", "json", "--rehydrate").stdout)
    assert (run["readiness"], run["final_answer"]) == ("replay_ready", real["final_answer"])
    assert [call["is_error"] for call in run["tool_calls"]] == [False, False]
    assert json.loads(run["retrievals"][0]["documents"]) == real["tool_calls"][0]["result"]["documents"]


@pytest.mark.parametrize("path", files_in([CAPTURES.with_name("weather")]), ids=lambda path: path.name)
def test_other_releases_with_sub_agents_hand_offs_and_reasoning(path):
    """Each agent looks up two cities at once: itself, after a hand-off, or through an expert that it calls."""
    runs = [run for run in runs_of(record for each in requests_in(path) for record in records_of(each)).values() if run]
    assert runs
    for run in runs:
        assert (run.readiness, run.final_answer) == ("replay_ready", "Take a coat.")
        assert not any(step.gap for step in run.steps)
        *before, oslo, rome = run.tool_calls
        assert [(parsed(call.arguments), parsed(call.result)["city"]) for call in (oslo, rome)] == [
            ({"city": city}, city) for city in ("Oslo", "Rome")
        ]
        depths = {(): [0, 0], ("transfer_to_weatherman",): [0, 0, 0], ("ask_expert",): [0, 1, 1, 0]}
        assert [step.depth for step in run.steps] == depths[tuple(call.name for call in before)]


def test_model_calls_that_are_each_a_trace_are_grouped_by_conversation():
    runs = runs_of(records_in("openinference-openai-noroot")).values()
    requests = {}
    for run in filter(lambda run: run and run.conversation_id, runs):
        requests.setdefault(run.conversation_id, []).append(run.steps[0].prompt[1].text)
    assert all(len(own) > 1 and len(set(own)) == 1 for own in requests.values())
    assert len({own[0] for own in requests.values()}) == len(requests) > 3
