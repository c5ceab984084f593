"""Drafts `replaygate.toml` from what the store holds."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from replaygate.schemas.config.sample import TaskConfig
from replaygate.schemas.errors import UserError
from replaygate.schemas.jsontext import parsed
from replaygate.schemas.store.store import Store
from replaygate.schemas.store.views import query
from replaygate.schemas.tool_names import looks_read_only
from replaygate.scoring.fields import decision_fields

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# Room above the traffic, since a small store has not shown the longest run of an unchanged agent.
_SLACK = {"steps": 6, "retries": 3, "loops": 3, "tool_errors": 3}
_MOST_ARGUMENTS = 24
_SOME_TEXT = "some words"

_SPENT = """
SELECT model_calls AS steps, retries, coalesce(loops, 0) AS loops, tool_errors,
    input_tokens + output_tokens AS tokens, latency_ms
FROM runs LEFT JOIN (
    SELECT trace_id, count(*) - count(DISTINCT hash(name, arguments)) AS loops FROM tool_calls GROUP BY trace_id
) USING (trace_id)
"""
_RECENT = "SELECT trace_id FROM runs QUALIFY row_number() OVER (PARTITION BY tools_version ORDER BY start_ns DESC) = 1"
_DEFINITIONS = f"""
SELECT DISTINCT part.name, part.content FROM (
    SELECT unnest(parts) AS part FROM messages WHERE role = 'tools' AND trace_id IN ({_RECENT})
) ORDER BY ALL
"""
# Grouping by the names of the arguments keeps a rare one from being missed.
_CALLS = """
SELECT name, count(*), min_by(arguments, hash(arguments), 50) FROM tool_calls
GROUP BY name, CASE WHEN json_valid(arguments) THEN json_keys(arguments) END ORDER BY name, 2 DESC
"""


@dataclass
class Tool:
    name: str
    calls: int = 0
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
    """For each budget that was recorded, the 99th percentile and the maximum."""


def survey(store: Store) -> Survey:
    def ask(connection: "DuckDBPyConnection") -> Survey:
        [(runs,)] = connection.execute("SELECT count(*) FROM runs").fetchall()
        if not runs:
            raise UserError("The store holds no runs; fill it with `replaygate serve` or `replaygate import`.")
        figures = connection.execute(f"SELECT quantile_disc(COLUMNS(*), [0.99, 1]) FROM ({_SPENT})")
        names = [column[0] for column in figures.description or ()]
        spent = {name: (own[0], own[1]) for name, own in zip(names, figures.fetchall()[0], strict=True) if own}
        return Survey(runs, _tools(connection), spent)

    return query(store, TaskConfig(), ask)


def _tools(connection: "DuckDBPyConnection") -> list[Tool]:
    tools: dict[str, Tool] = {}
    for name, calls, examples in connection.execute(_CALLS).fetchall():
        tool = tools.setdefault(name, Tool(name))
        tool.calls += calls
        for arguments in map(parsed, examples):
            tool.note(arguments if isinstance(arguments, dict) else {})
    for name, definition in connection.execute(_DEFINITIONS).fetchall():
        tool = tools.setdefault(name, Tool(name))
        # An argument that nobody has passed yet still counts when a candidate starts to.
        match parsed(definition):
            case {"parameters": {"properties": dict(properties)}}:
                tool.note({key: _SOME_TEXT for key in properties if key not in tool.decides})
    return sorted((tool for tool in tools.values() if tool.name), key=lambda t: (looks_read_only(t.name), t.name))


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
    yield "\n# Caps on one run: a run beyond any of them blocks. Each leaves room above the traffic."
    yield "[budgets]"
    for name, (usual, most) in found.spent.items():
        if name in _SLACK:
            yield f"{name} = {_cap(usual, most) + _SLACK[name]}  # 99th percentile {usual:.0f}, most {most:.0f}"
    if unstable := {name: own for name, own in found.spent.items() if name not in _SLACK and own[1]}:
        yield "# These also depend on the provider and on the CI machine, so try them before you rely on them."
    for name, (usual, most) in unstable.items():
        yield f"# {name} = {_cap(usual, most)}  # 99th percentile {usual:.0f}, most {most:.0f}"
    for tool in found.tools:
        yield f"\n[tools.{_key(tool.name)}]  # {tool.calls:,} calls"
        if looks_read_only(tool.name):
            yield "side_effect = false  # REVIEW: the name suggests a read."
        else:
            yield "side_effect = true  # REVIEW: counted as a write, since the name does not suggest a read."
        if tool.match_on:
            yield f"match_on = [{', '.join(map(_string, tool.match_on))}]"


def _cap(usual: float, most: float) -> int:
    return math.ceil(max(2 * usual, most))


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _string(name)


def _string(text: str) -> str:
    escaped = (c if c.isprintable() and c not in '"\\' else f"\\U{ord(c):08x}" for c in text)
    return f'"{"".join(escaped)}"'
