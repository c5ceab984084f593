import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import msgspec
import pytest

from replaygate.replay.cache import Cache
from replaygate.replay.spending import Wallet
from replaygate.schemas.messages import text_message
from replaygate.schemas.run import Step
from support.agents import SIMULATE, answer, call, case, replay, turn

LOOP = """
    @tool
    def get_order(order_id): ...
    @tool
    def issue_refund(order_id, amount): ...
    NAMES = ("get_order", "issue_refund")
    def agent(messages):
        messages = [{"role": "system", "content": "Be kind."}, *messages]
        tools = [{"type": "function", "function": {"name": name, "parameters": {}}} for name in NAMES]
        while True:
            messages.append(reply := complete({"model": "m", "messages": messages, "tools": tools}))
            if not reply.get("tool_calls"):
                return reply["content"]
            for call in reply["tool_calls"]:
                result = globals()[call["function"]["name"]](**json.loads(call["function"]["arguments"]))
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": json.dumps(result)})
    URL = os.environ.pop("OPENAI_BASE_URL") + "/chat/completions"
"""
URLLIB = """
    import urllib.request
    def complete(body):
        with urllib.request.urlopen(URL, json.dumps(body).encode()) as response:
            return json.load(response)["choices"][0]["message"]
"""
CLIENT = """
    def complete(body):
        import {0}
        return {0}.post(URL, json=body).json()["choices"][0]["message"]
"""
REFUND = case(
    turn(
        "Please refund ORD-1",
        call("get_order", {"order_id": "ORD-1"}, {"total": 5}),
        call("issue_refund", {"order_id": "ORD-1", "amount": 5}, {"amount": 5}),
    )
)


@pytest.mark.parametrize("client", [URLLIB, CLIENT.format("httpx"), CLIENT.format("requests")], ids=list("uhr"))
def test_an_uninstrumented_agents_model_calls_are_steps_and_take_the_candidates_model_and_prompt(model, client):
    [trial] = replay(LOOP + client, REFUND, config=SIMULATE, model="openai:other", prompt="Be brief, and nothing else.")
    assert answer(trial) == "I refunded $5 for order ORD-1."
    [run] = trial.runs
    assert [(made.name, made.step) for made in run.tool_calls] == [("get_order", 0), ("issue_refund", 1)]
    assert (run.model_calls, run.model, run.steps[0].prompt[0].text) == (3, "other", "Be brief, and nothing else.")
    assert run.input_tokens > run.output_tokens > 0 and len(run.steps[0].tools.parts) == 2
    assert {(one["model"], one["messages"][0]["content"]) for one in model.requests} == {
        ("other", "Be brief, and nothing else.")
    }


@pytest.mark.parametrize("client", [URLLIB, CLIENT.format("httpx"), CLIENT.format("requests")], ids=list("uhr"))
def test_unchanged_requests_come_from_the_cache_and_repeats_stay_apart(model, client):
    model.reply_with(lambda request: {"content": next(numbers)})
    numbers, cache = iter("abcd"), Cache(1)
    [first] = replay(LOOP + client, REFUND, cache=cache)
    again, other = replay(LOOP + client, REFUND, cache=cache, repeats=2)
    assert (answer(again), again.cache_hits, other.cache_hits, len(model.requests)) == (answer(first), 1, 0, 2)
    assert answer(other) != answer(first) and again.runs[0].steps[0].latency_ms == first.runs[0].steps[0].latency_ms


@pytest.mark.parametrize(("said", "rehydrate"), [("Hello.", True), ("Ask ann@example.com.", False)])
def test_a_reply_that_may_hold_a_real_value_is_not_cached(model, said, rehydrate):
    model.reply_with(lambda request: {"content": said})
    for _ in range(2):
        replay(LOOP + URLLIB, REFUND, cache=Cache(1), rehydrate=rehydrate)
    assert len(model.requests) == 2


def test_an_edited_prompt_keeps_the_values_that_the_agent_put_into_its_own(model):
    def recorded(name):
        prompt = [text_message("system", f"You serve {name} in our shop. Be kind."), text_message("user", "Hi")]
        return case(turn("Hi", steps=[Step(seq=0, prompt=prompt, reply=None)]))

    source = (LOOP + URLLIB).replace("Be kind.", "You serve Cy in our shop. Be kind.")
    replay(source, recorded("Ann"), recorded("Bob"), prompt="You serve {name} in our shop. Be brief.")
    assert {one["messages"][0]["content"] for one in model.requests} == {"You serve Cy in our shop. Be brief."}


SHAPED = """
    from dataclasses import dataclass, field
    from pydantic import BaseModel
    @dataclass
    class Query:
        order_id: str
        region: str = "eu"
        columns: list = field(default_factory=list)
    class Refund(BaseModel):
        order_id: str
        amount: int
    @tool(name="get_order")
    def read(session, query): ...
    @tool(name="issue_refund")
    def write(refund, user_id, waive_fee=False): ...
    def get_order(**given): return read({{"started": time.time()}}, Query(**given))
    def issue_refund(order_id, amount): return write(Refund(order_id=order_id, amount={}), 7, **{})
"""


@pytest.mark.parametrize("is_seen", [True, False])
@pytest.mark.parametrize(
    ("amount", "options", "written"),
    [("amount", {}, {}), ("2 * amount", {}, {"amount": 10}), ("amount", {"waive_fee": True}, {"waive_fee": True})],
)
def test_arguments_in_an_object_or_beside_the_codes_own_are_read_as_the_models(
    model, is_seen, amount, options, written
):
    calls = [msgspec.structs.replace(one, step=0) for one in REFUND.runs[0].tool_calls]
    unseen = "    def agent(messages): get_order(order_id='ORD-1'); issue_refund('ORD-1', 5)"
    source = LOOP + URLLIB + SHAPED.format(amount, options) + ("" if is_seen else unseen)
    [trial] = replay(source, case(turn("Please refund ORD-1", *calls)), config=SIMULATE)
    assert trial.end == "completed", trial.detail
    assert [json.loads(made.arguments) for made in trial.runs[0].tool_calls] == [
        {"order_id": "ORD-1"},
        {"order_id": "ORD-1", "amount": 5} | written,
    ]
    assert "the agent's code gave issue_refund its `user_id`, which no recording shows" in trial.notes


def test_the_models_call_is_answered_by_the_last_attempt_of_the_code(model):
    source = """
    @tool(name="get_order")
    def read(order_id): ...
    @tool
    def issue_refund(order_id, amount): ...
    def get_order(order_id):
        try:
            return read(order_id)
        except ToolError:
            return read(order_id)
    """
    first, *rest = REFUND.runs[0].tool_calls
    failure = msgspec.structs.replace(first, result="reset", is_error=True, retried=True)
    [trial] = replay(LOOP + URLLIB + source, case(turn("Please refund ORD-1", failure, first, *rest)), config=SIMULATE)
    made = [(one.step, one.is_error, one.retried) for one in trial.runs[0].tool_calls]
    assert made == [(0, True, True), (0, False, False), (1, False, False)]


def test_an_option_that_changed_nothing_is_noted():
    [trial] = replay("def agent(messages): ...", REFUND, model="openai:other")
    assert trial.notes == ["--model changed nothing: no model call was seen that it applies to"]


@pytest.mark.parametrize("config", ["", SIMULATE])
@pytest.mark.parametrize("option", [{"model": "openai:other"}, {"prompt": "Be brief."}])
def test_an_option_that_cannot_reach_the_agents_model_calls_measures_nothing(model, config, option):
    unseen = """
    import http.client, urllib.parse
    def complete(body):
        url = urllib.parse.urlsplit(URL)
        connection = http.client.HTTPConnection(url.netloc)
        connection.request("POST", url.path, json.dumps(body))
        return json.load(connection.getresponse())["choices"][0]["message"]
    """
    step = Step(seq=0, prompt=[text_message("user", "Please refund ORD-1")], reply=None)
    recorded = case(turn("Please refund ORD-1", *REFUND.runs[0].tool_calls, steps=[step]))
    [trial] = replay(LOOP + unseen, recorded, config=config, **option)
    assert trial.end == "errored" and "could not be applied" in trial.detail
    assert {request["model"] for request in model.requests} == {"m"}


@pytest.mark.parametrize(("status", "ends"), [(500, ["errored", "errored"]), (400, ["crashed", "completed"])])
def test_an_outage_is_the_providers_even_if_the_agent_apologises(model, status, ends):
    model.respond = lambda request: (status, {"error": {"message": "no"}})
    apologises = """
    plain = agent
    def agent(messages):
        try:
            return plain(messages)
        except Exception:
            if messages[0]["content"] == "raise":
                raise
            return "Sorry."
    """
    trials = replay(LOOP + URLLIB + apologises, case(turn("raise")), case(turn("swallow")))
    assert [trial.end for trial in trials] == ends


def test_a_rate_limit_that_the_agent_waited_out_costs_no_step_and_no_latency(model):
    respond, limits = model.respond, [(429, {"error": {"message": "slow down"}})] * 2
    model.respond = lambda request: limits.pop() if limits else respond(request)
    source = """
    def agent(messages):
        times = []
        while True:
            times.append(time.time_ns())
            try:
                complete({"model": "m", "messages": messages})
                return str((times[-1] - times[1]) // 10**6)
            except OSError:
                time.sleep(0.2)
    """
    [trial] = replay(LOOP + URLLIB + source, REFUND)
    [run] = trial.runs
    assert (run.model_calls, run.retries) == (1, 0)
    assert run.latency_ms + int(answer(trial)) < (time.time_ns() - run.start_ns) / 1e6


def test_calls_asked_for_beside_the_one_that_ended_the_trial_are_reported(model):
    calls = [
        {"id": name, "type": "function", "function": {"name": "issue_refund", "arguments": json.dumps(arguments)}}
        for name in "ab"
        for arguments in [{"order_id": name, "amount": 1}]
    ]
    model.reply_with(lambda request: {"content": None, "tool_calls": calls})
    [trial] = replay(LOOP + URLLIB, REFUND)
    assert trial.end == "blocked"
    assert [(made.call_id, made.result) for made in trial.runs[0].tool_calls] == [("a", None), ("b", None)]


def test_an_unwrapped_side_effect_that_the_guard_cannot_see_is_stopped_when_the_model_asks_for_it(model):
    source = (LOOP + URLLIB).replace("@tool\n    def issue_refund(order_id, amount): ...", "")
    [trial] = replay(source + "    def issue_refund(**arguments): Path('ran').touch()", REFUND, config=SIMULATE)
    assert trial.end == "crashed" and "issue_refund is a side effect that nothing intercepts" in trial.detail
    assert not Path("ran").exists()


@pytest.fixture
def server(monkeypatch):
    """Answers each path with `server.events` as a stream, and keeps the paths in `server.paths`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            own.paths.append(self.path)
            self.send_response(200)
            self.send_header("content-type", "text/event-stream")
            self.end_headers()
            for event in own.events.get(self.path, []):
                name = f"event: {event['type']}\n" if "type" in event else ""
                self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

        def log_message(self, *arguments): ...

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as own:
        own.paths, own.events = [], {}
        threading.Thread(target=own.serve_forever, args=(0.02,), daemon=True).start()
        for name in ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "OTEL_EXPORTER_OTLP_ENDPOINT"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{own.server_port}")
        yield own
        own.shutdown()


def test_streamed_replies_reach_the_agent_and_are_put_together(server):
    def chunk(**delta):
        return {"choices": [{"index": 0, "delta": delta}]}

    def piece(**function):
        return chunk(tool_calls=[{"index": 0, "id": "c", "function": function}])

    def block(index, **delta):
        return {"type": "content_block_delta", "index": index, "delta": delta}

    output = [
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Hello"}]},
        {"type": "function_call", "call_id": "c", "name": "get", "arguments": '{"a":1}'},
    ]
    usage = {"input_tokens": 7, "output_tokens": 2}
    server.events = {
        "/chat/completions": [
            *(chunk(content="Hel"), chunk(content="lo"), piece(name="get", arguments='{"a"'), piece(arguments=":1}")),
            {"choices": [], "usage": {"prompt_tokens": 7, "completion_tokens": 2}},
        ],
        "/responses": [
            {"type": "response.created", "response": {}},
            {"type": "response.completed", "response": {"object": "response", "output": output, "usage": usage}},
        ],
        "/v1/messages": [
            {"type": "message_start", "message": {"role": "assistant", "usage": {"input_tokens": 7}}},
            {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
            *(block(0, text="Hel"), block(0, text="lo")),
            {
                "type": "content_block_start",
                "index": 1,
                "content_block": {"type": "tool_use", "id": "c", "name": "get"},
            },
            *(block(1, partial_json='{"a"'), block(1, partial_json=":1}")),
            {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 2}},
        ],
    }
    source = """
        import anthropic, openai
        gpt, claude = openai.AsyncOpenAI(), anthropic.AsyncAnthropic()
        async def agent(messages):
            streams = [
                await gpt.chat.completions.create(model="m", messages=messages, stream=True),
                await gpt.responses.create(model="m", input=messages, stream=True),
                await claude.messages.create(model="m", messages=messages, max_tokens=9, stream=True),
            ]
            return [len([event async for event in stream]) for stream in streams]
    """
    [trial] = replay(source, case(turn("Hi")))
    assert json.loads(answer(trial)) == [5, 2, 8]
    assert [step.provider for step in trial.runs[0].steps] == ["openai", "openai", "anthropic"]
    for step in trial.runs[0].steps:
        assert (step.prompt[0].text, step.reply.text, step.input_tokens, step.output_tokens) == ("Hi", "Hello", 7, 2)
        assert [(part.name, json.loads(part.content)) for part in step.reply.calls] == [("get", {"a": 1})]


def test_the_agents_own_spans_are_read_once_and_never_exported(server):
    server.events = {"/chat/completions": [{"choices": [{"delta": {"content": "wire"}}]}]}
    source = """
        import urllib.request
        from opentelemetry import trace
        from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as Grpc
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as Http
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor, SimpleSpanProcessor
        provider = TracerProvider()
        provider.add_span_processor(SimpleSpanProcessor(Http()))
        provider.add_span_processor(BatchSpanProcessor(Grpc()))
        IMPORTER = os.getpid()
        def span(operation, **attributes):
            attributes = {f"gen_ai.{key}": value for key, value in attributes.items()}
            attributes["gen_ai.operation.name"] = operation
            return provider.get_tracer("bot").start_as_current_span(operation, attributes=attributes)
        def said(role, text): return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])
        def agent(messages):
            with span("invoke_agent", **{"agent.name": "bot"}):
                with span("retrieval", **{"retrieval.query.text": "tea", "retrieval.documents": '[{"id": "d1"}]'}): ...
                content = {"input.messages": said("user", "Hi"), "output.messages": said("assistant", "own")}
                with span("chat", **content): ...
                with span("chat"):
                    body = json.dumps({"model": "m", "messages": messages}).encode()
                    urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)
            provider.force_flush()
            return "forked" if IMPORTER != os.getpid() else "imported again"
    """
    [trial] = replay(source, case(turn("Hi")))
    assert answer(trial) == "forked"
    assert [(step.agent, step.reply.text) for step in trial.runs[0].steps] == [("bot", "own"), ("bot", "wire")]
    assert [json.loads(one.documents) for one in trial.runs[0].retrievals] == [[{"id": "d1"}]]
    assert server.paths == ["/chat/completions"]


@pytest.mark.parametrize("path", ["/v1/chat/completions", "/v1/unseen"])
def test_a_spending_cap_holds_without_token_counts(server, monkeypatch, path):
    server.events[path] = [{"model": "gpt-4o", "choices": [{"delta": {"content": "Done."}, "finish_reason": "stop"}]}]
    monkeypatch.setenv("MODEL_PATH", path)
    source = """
        import urllib.parse, urllib.request
        def agent(messages):
            url = urllib.parse.urljoin(os.environ["OPENAI_BASE_URL"], os.environ["MODEL_PATH"])
            body = {"model": "gpt-4o", "stream": True, "messages": [{"role": "user", "content": "word " * 8000}]}
            urllib.request.urlopen(url, json.dumps(body).encode()).read()
            return "Done."
    """
    step = Step(seq=0, prompt=[text_message("user", "go")], reply=None, model="gpt-4o", input_tokens=20_000)
    trials = replay(source, case(turn("go", steps=[step])), repeats=10, wallet=Wallet(0.22))
    assert len(server.paths) == 3
    assert [trial.detail for trial in trials].count("the spending cap was reached") == 7
