"""From an agent's own spans in production, through the commands, to a verdict."""

import subprocess
import sys
from pathlib import Path

import pytest

from replaygate.schemas.config import load_config
from support.agents import PRELUDE, SIMULATE

AGENT = """
from dataclasses import dataclass
from opentelemetry import trace

def model(shown, **part):
    said = json.dumps([{"role": "assistant", "parts": [part]}])
    attributes = {"gen_ai.input.messages": json.dumps(shown), "gen_ai.output.messages": said}
    trace.get_tracer("bot").start_span("chat", attributes=attributes | {"gen_ai.operation.name": "chat"}).end()
    shown.append(json.loads(said)[0])

def agent(messages):
    order = messages[-1]["content"].split()[-1]
    shown = [{"role": "user", "parts": [{"type": "text", "content": messages[-1]["content"]}]}]
    model(shown, type="tool_call", id="call-1", name=NAME, arguments={"order": order})
    seen = act(order)
    shown.append({"role": "tool", "parts": [{"type": "tool_call_response", "id": "call-1", "response": seen}]})
    model(shown, type="text", content=seen)
    return seen
"""
PRODUCTION = """
from pathlib import Path
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider, export
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
import bot
trace.set_tracer_provider(provider := TracerProvider())
provider.add_span_processor(export.SimpleSpanProcessor(spans := InMemorySpanExporter()))
for number in range(40):
    with trace.get_tracer("bot").start_as_current_span("turn"):
        bot.agent([{"role": "user", "content": f"Please see to A{number}"}])
Path("traffic.pb").write_bytes(encode_spans(spans.get_finished_spans()).SerializeToString())
"""
CANDIDATE = ("--mode", "trajectory", "--agent", "bot:agent")


@pytest.fixture
def gate(cli, project, monkeypatch):
    """The first source is also recorded and approved. Gives the outcomes of the gate's scores, and its output."""
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")

    def run(source, status=0):
        Path("bot.py").write_text(PRELUDE + AGENT + source)
        if not Path("traffic.pb").exists():
            Path("replaygate.toml").write_text(SIMULATE)
            subprocess.run([sys.executable, "-c", PRODUCTION], check=True)
            cli("import", "traffic.pb")
            cli("freeze", "--size", 32)
            cli("baseline", *CANDIDATE, "--repeats", 1)
        output = cli("gate", *CANDIDATE, "--report", "report", status=status).output
        assert status or "<failure" not in Path("report/junit.xml").read_text(), output
        return output

    return run


def written():
    files = (file for file in Path().rglob("*") if file.is_file() and file.parts[0] in ("golden", "report"))
    return b"".join(file.read_bytes() for file in files)


def first_calls(cli, columns):
    rows = cli.sql(f"select {columns} from tool_calls where arguments->>'order' = 'A0' order by seq")
    return [tuple(row.values()) for row in rows]


def test_a_tool_gets_back_what_it_returned_whatever_the_model_was_shown(gate, cli):
    gate("""
NAME = "get_book"
@dataclass
class Book:
    title: str
@tool
def get_book(order) -> Book: return Book("Vol")
def act(order): return f"Found: {get_book(order).title}"
""")
    assert first_calls(cli, "result, shown") == [('{"title":"Vol"}', "Found: Vol")]


def test_a_failure_that_was_returned_is_not_raised(gate):
    gate("""
NAME = "get_book"
@tool
def get_book(order): return {"error": "sold out"}
def act(order): return get_book(order)["error"]
""")


def test_an_amount_that_the_code_computes_is_compared_and_its_context_is_not(gate):
    source = """
NAME = "issue_refund"
@tool
def issue_refund(user_id, order, cents): return "ok"
def act(order): return issue_refund(os.getpid(), order, {})
"""
    assert "`user_id`" in gate(source.format(500))
    assert "wrong cents" in gate(source.format(1000), status=1)


def test_attempts_are_recorded_as_they_happened_and_replayed_in_order(gate, cli):
    source = """
NAME = "issue_refund"
tried = []
@tool
def issue_refund(order, cents):
    tried.append(order)
    if tried.count(order) < 3:
        raise ConnectionError("reset")
    return "ok"
def act(order):
    for attempt in range({}):
        try:
            return f"{{issue_refund(order, 5)}} at attempt {{attempt}}"
        except ConnectionError: ...
    return "ok at attempt 2"
"""
    gate(source.format(3))
    failure = (True, "ConnectionError: reset")
    assert first_calls(cli, "is_error, result, retries") == [(*failure, 0), (*failure, 1), (False, "ok", 2)]
    assert "issue_refund was not called" in gate(source.format(2), status=1)


def test_a_conversion_that_the_code_drops_is_a_wrong_call(gate):
    source = """
NAME = "cancel"
@tool
def cancel(order, notify=False): return "ok"
def act(order): return cancel({})
"""
    gate(source.format("order.lower(), True"))
    assert "wrong order" in gate(source.format("order, True"), status=1)
    assert "wrong notify" in gate(source.format("order.lower()"), status=1)


def test_what_only_the_function_saw_is_scrubbed(gate):
    gate("""
NAME = "get_book"
@tool
def get_book(order, user_email): return {"owner": {"first_name": "Ottoline", "email": "o.brandt@example.org"}}
def act(order): return f"Found {len(get_book(order, 'k.marsh@example.org')['owner'])}"
""")
    assert b"user_email" in written() and not any(value in written() for value in (b"Ottoline", b"brandt", b"marsh"))


def test_attempts_within_a_frameworks_span_are_told_apart(gate, cli):
    gate("""
NAME = "issue_refund"
tried = []
@tool
def issue_refund(order):
    tried.append(order)
    if tried.count(order) < 2:
        raise ConnectionError("reset")
    return "ok"
def act(order):
    named = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": NAME, "gen_ai.tool.call.id": "call-1"}
    with trace.get_tracer("framework").start_as_current_span("running tool", attributes=named):
        try:
            return issue_refund(order)
        except ConnectionError:
            return f"{issue_refund(order)} at last"
""")
    assert first_calls(cli, "is_error, retried, shown") == [(True, True, None), (False, False, "ok at last")]


def test_the_decorators_match_on_decides_what_is_scored(gate):
    source = """
NAME = "issue_refund"
@tool(match_on=["order", "note"])
def issue_refund(order, note, attempt=0): return "ok"
def act(order): return issue_refund(order, "{}", attempt=os.getpid())
"""
    gate(source.format("as agreed"))
    assert "wrong note" in gate(source.format("not agreed"), status=1)
    loosened = source.format("not agreed").replace('"order", "note"', '"order"')
    assert "less of issue_refund compared" in gate(loosened, status=3)


def test_the_decorators_side_effect_holds_for_a_tool_that_is_no_longer_called(gate, cli):
    source = """
NAME = "get_voucher"
@tool(side_effect=True)
def get_voucher(order): ...
@tool(side_effect=False)
def ponder(order): ...
def act(order):
    {}
    return "ok"
"""
    gate(source.format("get_voucher(order); ponder(order)"))
    gate(source.format("get_voucher(order)"))
    assert "get_voucher was not called" in gate(source.format("ponder(order)"), status=1)
    undeclared = source.format("ponder(order)").replace("(side_effect=True)", "")
    assert "less of get_voucher compared" in gate(undeclared, status=3)
    cli("init", "--force")
    assert [load_config().changes_state(name) for name in ("get_voucher", "ponder")] == [True, False]


def test_a_handler_finds_the_status_and_response_of_a_recorded_failure(gate, cli):
    gate("""
import httpx
NAME = "get_book"
BODY = {"why": "busy", "first_name": "Ottoline", "api_key": "hunter2-hunter2"}
class Gone(Exception):
    def __init__(self, cause):
        self.status_code, self.reason = cause.response.status_code, cause.response.json()["why"]
@tool
def get_page(order):
    request = httpx.Request("GET", "http://127.0.0.1/books")
    httpx.Response(429, json=BODY, headers={"Retry-After": "3"}, request=request).raise_for_status()
@tool
def get_book(order, cause): raise Gone(cause)
def act(order):
    try:
        get_page(order)
    except httpx.HTTPStatusError as error:
        try:
            get_book(order, error)
        except Gone as gone:
            return f"{gone.status_code} {gone.reason} {error.response.headers['Retry-After']}"
""")
    stored = str(cli.sql("select attributes from spans")).encode() + written()
    assert b"busy" in stored and b"Ottoline" not in stored and b"hunter2" not in stored


def test_an_id_that_the_code_takes_from_the_case_is_no_context(gate):
    source = """
NAME = "issue_refund"
@tool
def get_order(order): return {{"buyer": f"B-{{order}}", "seller": f"S-{{order}}"}}
@tool
def issue_refund(order, customer_id, user_id): return "ok"
def act(order): return issue_refund(order, get_order(order)["{}"], user_id=os.getpid())
"""
    gate(source.format("buyer"))
    assert "wrong customer_id" in gate(source.format("seller"), status=1)


def test_what_the_model_chose_is_no_context_under_another_name(gate):
    source = """
NAME = "close_account"
@tool
def close_account(tenant): return "ok"
def act(order): return close_account({})
"""
    gate(source.format("order"))
    assert "wrong tenant" in gate(source.format("order + '0'"), status=1)


def test_a_time_is_context_only_while_it_moves_with_the_clock(gate):
    source = """
from datetime import datetime, timedelta
NAME = "book_visit"
@tool
def book_visit(order, scheduled_at, expires_at, created_at): return "ok"
def act(order): return book_visit(order, datetime(2099, 3, 1, {}), datetime.now() + timedelta({}), time.time())
"""
    gate(source.format(10, 30))
    assert "wrong scheduled_at" in gate(source.format(11, 30), status=1)
    assert "wrong expires_at" in gate(source.format(10, 60), status=1)


def test_a_write_in_a_timer_of_the_event_loop_counts(gate):
    source = """
NAME = "issue_refund"
@tool
def issue_refund(order): return "ok"
def act(order): return issue_refund(order)
"""
    gate(source)
    later = """
at_once = agent
async def agent(messages):
    asyncio.get_running_loop().call_later(0.05, issue_refund, "Z9")
    return at_once(messages)
"""
    assert "issue_refund" in gate(source + later, status=1)


def test_a_write_stands_for_the_tools_that_it_calls(gate):
    source = """
NAME = "cancel"
@tool
def issue_refund(order_id, status): return "ok"
@tool
def cancel(order): return issue_refund(order, "refunded")
def act(order):
    initial_state({{order: {{"status": "open"}}}})
    return {}
"""
    assert "issue_refund was recorded inside another side effect" in gate(source.format("cancel(order)"))
    assert "issue_refund" in gate(source.format("cancel(order) and issue_refund(order, 'refunded')"), status=1)
    assert "cancel was not called" in gate(source.format("'ok'"), status=1)


def test_a_write_within_a_read_is_not_taken_for_part_of_a_write_beside_it(gate):
    source = """
NAME = "get_voucher"
@tool
def charge(order): return "ok"
@tool
async def cancel(order): return "ok"
@tool
async def get_voucher(order):
    await asyncio.sleep(0)
    return charge(order)
async def both(order): return await asyncio.gather(get_voucher(order), cancel(order))
def act(order): return asyncio.run(both(order))[0]
"""
    with pytest.raises(AssertionError, match="passes effects 0% of the time"):
        gate(source)
