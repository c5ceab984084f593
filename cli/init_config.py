"""Drafts `replaygate.toml` from what the store holds."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from replaygate.replay.step import model_for
from replaygate.schemas.config.budgets import BudgetConfig
from replaygate.schemas.config.sample import TaskConfig
from replaygate.schemas.errors import UserError
from replaygate.schemas.jsontext import parsed
from replaygate.schemas.run import Run
from replaygate.schemas.store.loading import load_runs
from replaygate.schemas.store.store import Store
from replaygate.schemas.store.views import query
from replaygate.schemas.tool_names import looks_read_only
from replaygate.schemas.trial import Candidate
from replaygate.scoring.budgets import spent
from replaygate.scoring.fields import decision_fields

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# These need no tracing of the candidate's model calls.
_ALWAYS_KNOWN = ("loops", "retries", "tool_errors")
# A small store has not yet shown the longest run of an unchanged agent.
_SLACK = {"steps": 6, **dict.fromkeys(_ALWAYS_KNOWN, 3)}
_MOST_ARGUMENTS = 24
_SOME_TEXT = "some words"

# The latest runs lie together, so few row groups are read for them.
_USUAL = "SELECT max_by(trace_id, (start_ns, trace_id), 300), count(*) FROM runs"
_EXTREME = """
SELECT max_by(trace_id, COLUMNS(* EXCLUDE trace_id), 5) FROM (
    SELECT trace_id, model_calls, retries, tool_errors, latency_ms, coalesce(input_tokens, 0) AS tokens,
        len(calls) AS call_count, len(calls) - len(list_distinct(calls)) AS repeats
    FROM (SELECT *, string_split(trajectory, ' > ') AS calls FROM runs)
)
"""
_TOOL_SETS = """
SELECT arg_max(trace_id, start_ns) FROM runs GROUP BY tools_version ORDER BY max(start_ns) DESC LIMIT 100
"""
# Grouping by the names of the arguments keeps a rare one from being missed.
_CALLS = """
SELECT name, count(*), min_by(arguments, hash(arguments), 50) FROM tool_calls
GROUP BY name, CASE WHEN json_valid(arguments) THEN json_keys(arguments) END ORDER BY name, 2 DESC
"""
_DECLARED = """
SELECT name, arg_max(attributes LIKE '%"replaygate.side_effect":true%', start_ns) FROM spans
WHERE attributes LIKE '%"replaygate.side_effect":%' GROUP BY name
"""


@dataclass
class Tool:
    name: str
    calls: int = 0
    declared: bool | None = None
    """Its `side_effect`, if `@tool` recorded that."""
    decides: dict[str, set[bool]] = field(default_factory=lambda: defaultdict(set))
    """For each argument, whether its values were decision fields."""

    def note(self, arguments: dict[str, Any]) -> None:
        for key, value in arguments.items():
            if value is not None:
                self.decides[key].add(key in decision_fields({key: value}))
            # Naming an argument that may hold prose would make its wording decide.
            if isinstance(value, str) and key not in decision_fields({key: _SOME_TEXT}):
                self.decides[key].add(False)

    @property
    def is_read(self) -> bool:
        return looks_read_only(self.name) if self.declared is None else not self.declared

    @property
    def match_on(self) -> list[str]:
        """Empty where a list would do worse than the default, which looks at each value."""
        if len(self.decides) > _MOST_ARGUMENTS or any(len(seen) > 1 for seen in self.decides.values()):
            return []
        return sorted(key for key, seen in self.decides.items() if True in seen)


@dataclass(frozen=True)
class Survey:
    runs: int
    tools: list[Tool]
    spent: dict[str, tuple[float, float]]
    """For each budget that was recorded, the 99th percentile of the latest runs and the most that was seen."""
    model: str | None = None
    """That of the latest runs, as `--model` takes it."""


def survey(store: Store) -> Survey:
    def ask(connection: "DuckDBPyConnection") -> tuple[int, list[str], list[str], dict[str, Tool]]:
        [(usual, count)] = connection.execute(_USUAL).fetchall()
        if not count:
            raise UserError("The store holds no runs; fill it with `replaygate serve` or `replaygate import`.")
        [extremes] = connection.execute(_EXTREME).fetchall()
        notable = [
            trace_id for own in (*extremes, *connection.execute(_TOOL_SETS).fetchall()) for trace_id in own or ()
        ]
        return count, usual, notable, _called_tools(connection)

    count, usual, notable, called = query(store, TaskConfig(), ask)
    runs, figures = load_runs(store, {*usual, *notable}), {}
    for budget in BudgetConfig.model_fields:
        # Measured as the gate will measure it, which the store's own columns only approximate.
        amounts = {run.trace_id: amount for run in runs if (amount := spent(run, budget)) is not None}
        if ranked := sorted(amounts[trace_id] for trace_id in usual if trace_id in amounts):
            figures[budget] = ranked[math.ceil(0.99 * len(ranked)) - 1], max(amounts.values())
    steps = (step for run in runs for step in run.steps if step.depth == 0 and step.model)
    latest = max(steps, key=lambda step: step.start_ns, default=None)
    return Survey(count, _with_definitions(called, runs), figures, model_for(Candidate(), latest) if latest else None)


def _called_tools(connection: "DuckDBPyConnection") -> dict[str, Tool]:
    tools: dict[str, Tool] = {}
    for name, calls, examples in connection.execute(_CALLS).fetchall():
        tool = tools.setdefault(name, Tool(name))
        tool.calls += calls
        for arguments in map(parsed, examples):
            tool.note(arguments if isinstance(arguments, dict) else {})
    for span, side_effect in connection.execute(_DECLARED).fetchall():
        if (name := span.removeprefix("execute_tool ")) in tools:
            tools[name].declared = side_effect
    return tools


def _with_definitions(tools: dict[str, Tool], runs: list[Run]) -> list[Tool]:
    """Writes first."""
    offered = {step.tools for run in runs for step in run.steps if step.tools}
    for name, definition in {(part.name or "", part.content) for message in offered for part in message.parts}:
        tool = tools.setdefault(name, Tool(name))
        # An argument that nobody has passed yet still counts when a candidate starts to.
        match parsed(definition):
            case {"parameters": {"properties": dict(properties)}}:
                tool.note({key: _SOME_TEXT for key in properties if key not in tool.decides})
    return sorted((tool for tool in tools.values() if tool.name), key=lambda t: (t.is_read, t.name))


def config_text(found: Survey) -> str:
    return "\n".join(_lines(found)) + "\n"


def _lines(found: Survey) -> Iterator[str]:
    yield f"# Drafted by `replaygate init` from {found.runs:,} runs. `replaygate init --schema` lists every setting."
    yield "\n[replay]"
    yield 'side_effects = "simulate"  # A write gets its recorded result and the run goes on. It is never executed.'
    yield "\n[scoring]"
    yield "forbidden = []  # REVIEW: tools that the agent must never call. One call blocks."
    yield "\n# Without a judge, long answers are checked only for their amounts, dates and identifiers."
    yield '# [judge]\n# model = "PROVIDER:NAME"'
    yield "\n# Caps on one run, with room above the traffic. A case that overruns one in every repeat blocks."
    yield "[budgets]"
    yield from (_budget(name, *own) for name, own in found.spent.items() if name in _ALWAYS_KNOWN)
    yield "# REVIEW: these need the candidate's model calls traced, and the last ones vary with provider and machine."
    yield from (f"# {_budget(name, *own)}" for name, own in found.spent.items() if name not in _ALWAYS_KNOWN)
    for tool in found.tools:
        yield f"\n[tools.{_key(tool.name)}]  # {tool.calls:,} calls"
        if tool.declared is not None:
            yield f"side_effect = {str(tool.declared).lower()}  # As its `@tool` says."
        elif tool.is_read:
            yield "side_effect = false  # REVIEW: the name suggests a read."
        else:
            yield "side_effect = true  # REVIEW: counted as a write, since the name does not suggest a read."
        if tool.calls and tool.match_on:
            line = f"match_on = [{', '.join(map(_string, tool.match_on))}]"
            yield line if tool.is_read else f"# {line}  # Unless it is set, a new argument counts too."


def _budget(name: str, usual: float, most: float) -> str:
    cap = max(2 * usual, 1.25 * most) + _SLACK.get(name, 0)
    written = math.ceil(100 * cap) / 100 if name == "cost_usd" else math.ceil(cap)
    return f"{name} = {written}  # 99th percentile {usual:g}, most {most:g}"


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _string(name)


def _string(text: str) -> str:
    escaped = (c if c.isprintable() and c not in '"\\' else f"\\U{ord(c):08x}" for c in text)
    return f'"{"".join(escaped)}"'
