"""Compares what a candidate's searches found with what the recording's did."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from replaygate.schemas.jsontext import canonical, parsed
from replaygate.schemas.run import Retrieval, Run, ToolCall
from replaygate.schemas.scores import Score
from replaygate.schemas.tool_names import looks_like_search
from replaygate.schemas.turns import Turn
from replaygate.scoring.effects import failed
from replaygate.scoring.fields import spelled_one_way


class Search(NamedTuple):
    name: str
    query: str | None
    found: list[Any]
    step: int | None


def searches_in(retrievals: list[Retrieval], calls: list[ToolCall]) -> list[Search]:
    """Retrievals, and calls of tools that search."""
    found = [Search(own.name, own.query, _hits(own.documents), own.step) for own in retrievals]
    return found + [
        Search(call.name, spelled_one_way(call.arguments), _hits(call.result), call.step)
        for call in calls
        if call.result is not None and looks_like_search(call.name) and not failed(call)
    ]


def empty_retrieval(turn: Turn, recorded: Run, run: Run, position: int) -> Iterator[Score]:
    """Fails where the recording's very query now finds nothing. A new query that finds nothing is only a path."""
    before = {own[:2] for own in searches_in(recorded.retrievals, turn.tool_calls) if own.found}
    if before and (now := searches_in(run.retrievals, run.tool_calls)):
        fruitful = {own[:2] for own in now if own.found}
        if lost := next((own for own in now if own[:2] in before and own[:2] not in fruitful), None):
            yield Score("retrieval", "failed", f"{lost.name} finds nothing for a recorded query", position, lost.step)
        else:
            yield Score("retrieval", "passed", "", position)


def other_documents(recorded: list[Run], run: Run) -> Search | None:
    """A search that finds none of the documents which the same query found in the recording."""
    before = {s[:2]: _ids(s.found) for own in recorded for s in searches_in(own.retrievals, own.tool_calls) if s.found}
    now = searches_in(run.retrievals, run.tool_calls)
    return next((own for own in now if own[:2] in before and before[own[:2]].isdisjoint(_ids(own.found))), None)


def _hits(text: str) -> list[Any]:
    value = parsed(text)
    if isinstance(value, dict):
        value = next((own for own in value.values() if isinstance(own, list)), value)
    return value if isinstance(value, list) else [value] if value else []


def _ids(hits: list[Any]) -> set[str]:
    return {canonical(hit.get("id") or hit.get("content") or hit if isinstance(hit, dict) else hit) for hit in hits}
