import asyncio
import inspect
import subprocess
import sys

import pytest
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from replaygate.replay import initial_state, tool


@pytest.fixture
def exporter(monkeypatch):
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    return exporter


def test_in_production_a_tool_runs_and_is_recorded(exporter, cli, project):
    failures = [TimeoutError("too slow")]

    @tool
    def get_stock(item, shelf=1):
        if failures:
            raise failures.pop()
        return {"left": 3}

    @tool(side_effect=True)
    async def reserve(item: str) -> str:
        """Holds one."""
        return "held"

    with trace.get_tracer("test").start_as_current_span("turn"):
        assert initial_state(lambda: {"left": 3}) == {"left": 3}
        with pytest.raises(TimeoutError, match="too slow"):
            get_stock("pot")
        assert get_stock(item="pot") == {"left": 3}
        assert asyncio.run(reserve("pot")) == "held"
    assert inspect.iscoroutinefunction(reserve) and reserve.__doc__ == "Holds one."
    spans = exporter.get_finished_spans()
    assert (spans[0].attributes["error.type"], spans[1].attributes["replaygate.retries"]) == ("TimeoutError", 1)
    (project / "a.pb").write_bytes(encode_spans(spans).SerializeToString())
    cli("import", "a.pb")
    calls = cli.sql("select name, arguments->>'item' as item, result, is_error from tool_calls order by seq")
    assert [(row["name"], row["item"], row["is_error"]) for row in calls] == [
        ("get_stock", "pot", True),
        ("get_stock", "pot", False),
        ("reserve", "pot", False),
    ]
    assert "too slow" in calls[0]["result"] and calls[2]["result"] == "held"
    assert cli.sql("select initial_state->>'left' as stock from runs") == [{"stock": "3"}]


def test_a_call_that_the_agent_timed_out_is_recorded_as_a_time_out(exporter, cli, project):
    @tool
    async def get_stock():
        await asyncio.Event().wait()

    with trace.get_tracer("test").start_as_current_span("turn"), pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(get_stock(), 0.01))
    (project / "a.pb").write_bytes(encode_spans(exporter.get_finished_spans()).SerializeToString())
    cli("import", "a.pb")
    [row] = cli.sql("select is_error, result from tool_calls")
    assert row["is_error"] and row["result"].startswith("TimeoutError: ")


def test_recording_never_breaks_a_call(exporter):
    loop = []
    loop.append(loop)
    assert tool(lambda value: value)(loop) is loop
    assert tool(lambda value: value)("\ud83d") == "\ud83d"
    assert len(exporter.get_finished_spans()) == 2


def test_a_mistake_in_the_declaration_shows_at_once():
    with pytest.raises(TypeError, match="match_on names order"):
        tool(match_on=["order"])(lambda order_id: None)
    with pytest.raises(TypeError, match="name="):
        tool("refund")


def test_a_generator_is_refused_when_it_is_decorated():
    def pages():
        yield 1

    async def pieces():
        yield 1

    for function in (pages, pieces):
        with pytest.raises(TypeError, match="return a list"):
            tool(function)


def test_importing_it_loads_no_heavy_library():
    code = "import sys; from replaygate.replay import tool; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert {"pydantic", "pyarrow", "duckdb", "opentelemetry", "asyncio", "openai"}.isdisjoint(loaded)
