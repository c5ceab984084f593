"""From the spans of a trace to its run."""

import json

import pytest
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import SpanLimits, TracerProvider

from replaygate.ingest.otlp import request_from
from replaygate.ingest.reading.run import run_of
from replaygate.ingest.reading.spans import records_of
from replaygate.schemas.trace import in_order
from support.otlp_spans import (
    TRACE,
    agent,
    asks,
    chat,
    document,
    log,
    read,
    says,
    shows,
    span,
    tool,
    trace_of,
    traces_in,
)

HI, DONE = says("user", "Hi"), says("assistant", "Done.")
LOOK = asks(("c1", "look", {"id": 1}))
ERROR = {"code": 2, "message": "boom"}


def texts(step):
    return [part.content for message in step.prompt for part in message.parts]


def flattened(numbers):
    fields = ((f"llm.input_messages.{n}.message.", n) for n in numbers)
    messages = {key + field: text for key, n in fields for field, text in (("role", "user"), ("content", f"m{n}"))}
    return {**messages, "openinference.span.kind": "LLM"}


def through_the_sdk(attributes, **limits):
    recorded = TracerProvider(span_limits=SpanLimits(**limits)).get_tracer("app").start_span("chat")
    recorded.set_attributes(attributes)
    recorded.end()
    [trace] = traces_in(records_of(encode_spans([recorded]))).values()
    return run_of(trace)


def test_a_prompt_clipped_by_the_attribute_limit_is_not_whole():
    for run in through_the_sdk(flattened(range(70))), read(span(1, flattened(range(3, 9)))):
        assert run.readiness == "not_replayable"
        assert "ATTRIBUTE_COUNT_LIMIT" in run.readiness_reason
    [step] = through_the_sdk(flattened(range(70)), max_span_attributes=1000).steps
    assert (step.gap, texts(step)) == (None, [f"m{n}" for n in range(70)])


def test_flattened_text_cut_by_the_length_limit_is_not_whole():
    attributes = {
        "llm.request.type": "chat",
        "gen_ai.prompt.0.role": "user",
        "gen_ai.prompt.0.content": "a long text " * 90,
    }
    assert through_the_sdk(attributes).readiness == "replay_ready"
    assert "VALUE_LENGTH_LIMIT" in through_the_sdk(attributes, max_span_attribute_length=400).readiness_reason


@pytest.mark.parametrize("part", [{"type": "text"}, {"kind": "text"}, {"type": "text", "content": "__REDACTED__"}])
def test_a_skeleton_is_not_a_prompt(part):
    run = read(chat(1, [says("system", "Be brief."), {"role": "user", "parts": [part]}], DONE, scope="pydantic-ai"))
    assert run.readiness == "not_replayable"
    assert "include_content=True" in run.readiness_reason


def test_tokens_are_counted_once():
    used = "gen_ai.usage.input_tokens"
    run = read(
        agent(1, "main", {used: 113}, until=9),
        chat(2, [HI], LOOK, {used: 56}, parent=1),
        chat(3, [HI, LOOK, shows("c1", "x")], DONE, {used: 57, "gen_ai.usage.cache_read.input_tokens": 50}, parent=1),
    )
    assert (run.input_tokens, run.cached_tokens) == (113, 50)


def test_parallel_calls_pair_with_spans_that_ran_in_reverse():
    reply = asks(("a", "look", {"id": 1}), ("b", "look", {"id": 2}))
    run = read(chat(1, [HI], reply), tool(2, "look", '{"id": 2}', "two"), tool(3, "look", "{'id': 1}", "one"))
    assert [(call.arguments, call.result) for call in run.tool_calls] == [('{"id":1}', "one"), ('{"id":2}', "two")]


def test_glued_arguments_are_flagged():
    [call] = read(chat(1, [HI], asks(("a", "look", '{"a":1}{"b":2}')))).tool_calls
    assert call.malformed
    assert json.loads(call.arguments) == {"malformed_arguments": '{"a":1}{"b":2}'}


def test_a_repeated_call_id_pairs_within_its_turn():
    first = [HI, LOOK, shows("c1", "pending")]
    steps = chat(1, [HI], LOOK), chat(2, first, LOOK), chat(3, [*first, LOOK, shows("c1", "done")], LOOK)
    run = read(*steps)
    assert ([call.result for call in run.tool_calls], run.readiness) == (["pending", "done", None], "partial")


def test_content_in_logs_joins_its_span():
    logs = log(1, "gen_ai.user.message", {"content": "Hi"}), log(1, "gen_ai.choice", {"message": {"content": "Done."}})
    for run in read(chat(1), *logs), read(*logs, chat(1)), read(*logs):
        assert (run.readiness, run.model_calls, run.request, run.final_answer) == ("replay_ready", 1, "Hi", "Done.")
    assert "export logs" in read(chat(1)).readiness_reason


def test_history_is_rebuilt_from_earlier_steps_or_marked_missing():
    second = chat(3, [shows("c1", "found")], DONE)
    run = read(chat(1, [HI], LOOK), second)
    assert (run.steps[1].gap, texts(run.steps[1])) == (None, ["Hi", '{"id":1}', "found"])
    assert read(second).steps[0].gap == "missing_history"
    continued = chat(1, [HI], DONE, {"gen_ai.request.previous_response.id": "resp_1"})
    assert "previous_response_id" in read(continued).readiness_reason


def test_a_tool_span_that_no_prompt_mentions_stays():
    run = read(chat(1, [HI], LOOK), tool(2, "look", result="a"), tool(3, "audit", "x", "b"), chat(4, [HI], DONE))
    assert [(c.name, c.arguments, c.result) for c in run.tool_calls] == [
        ("look", '{"id":1}', "a"),
        ("audit", '{"input":"x"}', "b"),
    ]


def test_a_sub_agent_is_kept_apart_and_a_hand_off_is_not_one():
    delegate = asks(("c1", "delegate", {}))
    inner = [
        agent(4, "expert", parent=3, until=6),
        chat(5, [says("user", "Sub")], says("assistant", "Inner"), parent=4),
    ]
    outer = [agent(1, "boss", until=9), chat(2, [HI], delegate, parent=1)]
    resumed = chat(8, [HI, delegate, shows("c1", "Inner")], DONE, parent=1)
    for between in tool(3, "delegate", parent=1, until=7), span(3, parent=1, until=7):
        run = read(*outer, between, *inner, resumed)
        assert [(step.agent, step.depth) for step in run.steps] == [("boss", 0), ("expert", 1), ("boss", 0)]
        assert (run.request, run.final_answer) == ("Hi", "Done.")
    handed = read(*outer, span(3, parent=1, until=7), *inner)
    assert ([step.depth for step in handed.steps], handed.final_answer) == ([0, 0], "Inner")


def test_a_model_call_inside_an_untraced_tool_is_a_sub_agent():
    run = read(
        chat(1, [HI], LOOK), chat(2, [says("user", "Sum up")], DONE), chat(3, [HI, LOOK, shows("c1", "x")], DONE)
    )
    assert [step.depth for step in run.steps] == [0, 1, 0]


def test_an_agent_that_runs_during_a_tool_is_a_sub_agent_even_outside_its_span():
    boss = [agent(1, "boss", until=9), chat(2, [HI], LOOK, parent=1), tool(3, "look", parent=1, until=7)]
    expert = [agent(4, "expert", until=6), chat(5, [says("user", "Sub")], DONE, parent=4)]
    run = read(*boss, *expert, chat(8, [HI, LOOK, shows("c1", "x")], DONE, parent=1))
    assert [step.depth for step in run.steps] == [0, 1, 0]


def test_flattened_messages_win_over_values_that_only_look_like_bodies():
    reply = {"llm.output_messages.0.message.content": '{"choices": ["a"]}', "output.value": '{"choices": ["a"]}'}
    run = read(span(1, {**flattened(range(3)), "input.value": '{"input": "m2"}', **reply}))
    assert (texts(run.steps[0]), run.final_answer) == (["m0", "m1", "m2"], '{"choices": ["a"]}')


def test_mcp_client_and_server_spans_are_one_call():
    mcp = {"mcp.method.name": "tools/call"}
    envelope = json.dumps({"content": [{"type": "text", "text": "No such id"}], "isError": True})
    client = span(3, mcp, parent=2, name="tools/call look", scope="mcp")
    server = span(4, {**mcp, "gen_ai.tool.call.result": envelope}, parent=3, name="tools/call look", scope="mcp")
    [call] = read(chat(1, [HI], LOOK), tool(2, "look", until=5), client, server).tool_calls
    assert (call.name, call.result, call.is_error) == ("look", "No such id", True)


def test_two_instrumentations_side_by_side_are_one_call_but_parallel_calls_are_not():
    assert read(chat(1, [HI], DONE, until=3), chat(2, [HI], DONE, scope="other")).model_calls == 1
    assert read(chat(1, [HI], DONE, until=3), chat(2, [HI], DONE)).model_calls == 2


def test_retries_are_counted():
    run = read(chat(1, [HI], status=ERROR), chat(2, [HI], status=ERROR), chat(3, [HI], DONE))
    assert ([step.retries for step in run.steps], run.retries, run.terminal_state) == ([0, 1, 2], 2, "answered")


@pytest.mark.parametrize(
    "denial",
    [
        [tool(2, "look", more={"replaygate.policy_decision": "deny"})],
        [tool(2, "look"), span(3, {"openinference.span.kind": "GUARDRAIL", "output.value": "BLOCKED"}, parent=2)],
        [chat(2, [HI, LOOK, shows("c1", "The tool call was denied.")], DONE)],
    ],
)
def test_a_refused_call_needs_no_result(denial):
    run = read(chat(1, [HI], LOOK), *denial)
    assert (run.readiness, run.tool_calls[0].refused) == ("replay_ready", True)
    assert {"unsafe_tool_denial", "policy_gated"} <= set(run.traits)


def test_retrieval_spans_keep_query_ids_and_scores():
    found = {"retrieval.documents.0.document.id": "d1", "retrieval.documents.0.document.score": 0.5}
    search = span(1, {"openinference.span.kind": "RETRIEVER", "input.value": "returns", **found})
    [retrieval] = read(search, chat(2, [HI], DONE)).retrievals
    assert (retrieval.query, retrieval.documents) == ("returns", '[{"id":"d1","score":0.5}]')


def test_a_service_trace_is_no_run_and_keeps_its_attributes():
    attributes = {"http.route": "/cart", "input.value": "x", "gen_ai.operation.name": "embeddings"}
    trace = trace_of(span(1, attributes))
    assert (run_of(trace), json.loads(trace.spans[0].attributes)) == (None, attributes)


def test_parents_that_form_a_cycle_do_no_harm():
    run = read(agent(1, "a", parent=2), agent(2, "b", parent=1), chat(3, [HI], DONE, parent=3))
    assert (run.model_calls, run.final_answer) == (1, "Done.")


def test_text_that_breaks_off_at_the_same_odd_length_twice_is_cut():
    attributes = {"llm.request.type": "chat"}
    for index, word in enumerate(("alpha", "omega")):
        attributes |= {f"gen_ai.prompt.{index}.role": "user", f"gen_ai.prompt.{index}.content": f"{word} " * 200 + "."}
    assert through_the_sdk(attributes).readiness == "replay_ready"
    assert through_the_sdk(attributes, max_span_attribute_length=777).steps[0].gap == "cut_short"


def test_a_message_said_twice_within_one_tick_is_kept_and_a_redelivery_is_not():
    said = [("user", "Yes"), ("assistant", "Sure?"), ("user", "Yes")]
    logs = [log(1, f"gen_ai.{role}.message", {"content": text}, at=10**9) for role, text in said]
    bodies = [document(log(1, "gen_ai.choice", {"message": {"content": "Done."}}, at=10**9)), *2 * [document(*logs)]]
    records = [record for body in (*bodies, document(chat(1))) for record in records_of(request_from(body))]
    [step] = run_of(*traces_in(records).values()).steps
    assert (texts(step), step.reply.text) == (["Yes", "Sure?", "Yes"], "Done.")


def test_logs_of_one_time_that_were_written_apart_have_no_known_order():
    halves = [trace_of(chat(1), log(1, "gen_ai.user.message", {"content": text})) for text in ("Hi", "Bye")]
    spans = {span.span_id: span for half in halves for span in half.spans}
    assert run_of(in_order(TRACE, spans.values())).steps[0].gap == "unordered"


@pytest.mark.parametrize(("operation", "calls"), [("llm.invoke", 1), ("embeddings", 0)])
def test_an_unknown_operation_is_a_model_call_if_it_looks_like_one(operation, calls):
    more = {"gen_ai.operation.name": operation, "gen_ai.request.model": "m", "gen_ai.response.finish_reasons": ["stop"]}
    assert read(agent(9, "a"), chat(1, [HI], DONE, more)).model_calls == calls


def test_an_agent_keeps_its_name_in_a_prompt_and_a_user_does_not():
    [step] = read(chat(1, [{**HI, "name": "Ada"}, {**DONE, "name": "critic"}], DONE)).steps
    assert [message.parts[0].name for message in step.prompt] == [None, "critic"]


def test_a_flattened_tool_message_with_nothing_but_its_role_is_not_whole():
    rest = {"llm.input_messages.1.message.role": "assistant", "llm.input_messages.2.message.role": "tool"}
    assert read(span(1, flattened([0]) | rest)).readiness == "not_replayable"
