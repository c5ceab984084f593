"""Lays a recorded conversation and its replay side by side, and finds where they first part."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from functools import partial
from itertools import takewhile, zip_longest
from operator import is_not
from typing import Literal

from msgspec import Struct, field

from replaygate.replay.reports.findings import first_problem
from replaygate.schemas.case import Case
from replaygate.schemas.jsontext import parsed
from replaygate.schemas.run import Run
from replaygate.schemas.scores import Result

LONGEST_TEXT = 20_000


class Event(Struct, omit_defaults=True, gc=False):
    kind: Literal["user", "model", "call", "retrieval", "answer", "end"]
    name: str | None = None
    """The model, tool or retriever, or the terminal state."""
    text: str | None = None
    """What was said, the arguments, or the query."""
    result: str | None = None
    """What the tool returned, or the retrieved documents."""
    step: int | None = None
    agent: str | None = None
    error: str | None = None
    policy: str | None = None
    retries: int = 0
    latency_ms: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None


class Row(Struct, omit_defaults=True, gc=False):
    run: int
    recorded: Event | None
    candidate: Event | None
    differs: bool = False
    """In what was done. Wording does not count."""
    scores: list[int] = field(default_factory=list)
    """The positions of the scores that belong here."""


def rows_of(case: Case, result: Result | None) -> list[Row]:
    if result is None:
        return [Row(number, event, None) for number, run in enumerate(case.runs) for event in _framed(run)]
    rows: list[Row] = []
    for number, (recorded, replayed) in enumerate(zip_longest(case.runs, result.trial.runs)):
        if recorded is None or replayed is None:
            pairs = zip_longest(_framed(recorded) if recorded else [], _framed(replayed) if replayed else [])
            rows += [Row(number, *pair, differs=True) for pair in pairs]
        elif result.trial.mode == "step":
            rows += _by_step(number, recorded, replayed)
        else:
            rows += _by_content(number, _framed(recorded), _framed(replayed))
    for position, score in enumerate(result.scores):
        if score.outcome != "passed" and score.step is not None and (own := _at(rows, score.run, score.step)):
            rows[own[0]].scores.append(position)
    return rows


def first_divergence(rows: Sequence[Row], result: Result) -> int | None:
    """The row of the first wrong step, or in a trial without one, the first row where the two did something else."""
    differing = [number for number, row in enumerate(rows) if row.differs]
    if (place := result.cause or first_problem(result)) is None:
        return next(iter(differing), None)
    at_step = _at(rows, place.run, place.step) if place.step is not None else []
    in_run = [number for number in differing if rows[number].run == place.run]
    ends = [number for number, row in enumerate(rows) if row.run == place.run][-1:]
    return next(iter(at_step or in_run or differing or ends), None)


def _at(rows: Sequence[Row], run: int, step: int) -> list[int]:
    """The rows of one step of the candidate, those that differ first."""
    own = [n for n, row in enumerate(rows) if row.run == run and row.candidate and row.candidate.step == step]
    return sorted(own, key=lambda number: not rows[number].differs)


def _by_step(number: int, recorded: Run, replayed: Run) -> Iterator[Row]:
    """Step mode sends each recorded prompt, so steps pair by their number, and the user's turn is the same."""
    before, after = _by_seq(recorded), _by_seq(replayed)
    if recorded.request:
        yield Row(number, user := Event("user", text=_clipped(recorded.request)), user)
    for seq, events in before.items():
        if seq not in after:
            yield from (Row(number, event, None) for event in events)
            continue
        yield from _by_content(number, [event for event in events if event.kind != "retrieval"], after[seq])
        yield from (Row(number, event, None) for event in events if event.kind == "retrieval")
    yield Row(number, _end(recorded), _end(replayed))


def _by_content(number: int, recorded: Sequence[Event], replayed: Sequence[Event]) -> Iterator[Row]:
    sides = (recorded, replayed)
    # An agent whose model calls are not traced is compared on the rest, with the other side's steps laid in between.
    traced = all(any(event.kind == "model" for event in side) for side in sides)
    waiting = [iter(side) for side in sides]
    for before, after in _pairs(*([e for e in side if traced or e.kind != "model"] for side in sides)):
        if before:
            yield from (Row(number, step, None) for step in takewhile(partial(is_not, before), waiting[0]))
        if after:
            yield from (Row(number, None, step) for step in takewhile(partial(is_not, after), waiting[1]))
        yield Row(number, before, after, _action(before) != _action(after))


def _pairs(recorded: Sequence[Event], replayed: Sequence[Event]) -> Iterator[tuple[Event | None, Event | None]]:
    """The common beginning comes first: left to itself, the matcher may pair a call with its last repeat."""
    agreed = list(takewhile(lambda pair: _same(*pair), zip(recorded, replayed, strict=False)))
    yield from agreed
    recorded, replayed = recorded[len(agreed) :], replayed[len(agreed) :]
    matcher = SequenceMatcher(None, list(map(_key, recorded)), list(map(_key, replayed)), autojunk=False)
    for _, start, stop, other_start, other_stop in matcher.get_opcodes():
        yield from zip_longest(recorded[start:stop], replayed[other_start:other_stop])


def _same(one: Event, other: Event) -> bool:
    return one.kind == other.kind and _action(one) == _action(other)


def _key(event: Event) -> tuple[str, str | None]:
    return event.kind, event.name if event.kind in ("call", "retrieval") else None


def _action(event: Event | None) -> object:
    return (event.name, parsed(event.text or "")) if event and event.kind in ("call", "retrieval") else None


def _framed(run: Run) -> list[Event]:
    """The run from the user's turn to its end."""
    events = [event for own in _by_seq(run).values() for event in own]
    if run.final_answer:
        if events and events[-1].kind == "model" and events[-1].text == _clipped(run.final_answer):
            events[-1].kind = "answer"
        else:
            events.append(Event("answer", text=_clipped(run.final_answer)))
    return [*([Event("user", text=_clipped(run.request))] if run.request else []), *events, _end(run)]


def _by_seq(run: Run) -> dict[int | None, list[Event]]:
    """Each step with the calls and retrievals that followed it. Those that belong to no step come first."""
    events: dict[int | None, list[Event]] = {None: []}
    for step in run.steps:
        said = _clipped(step.reply.text) if step.reply else None
        event = Event("model", step.model, said or None, step=step.seq, error=step.error, retries=step.retries)
        event.agent = step.agent if step.depth else None
        event.latency_ms = step.latency_ms
        event.input_tokens, event.output_tokens = step.input_tokens, step.output_tokens
        events[step.seq] = [event]
        # Where one trace holds a whole conversation, only the prompts show the user's later turns.
        if step.seq and not step.depth and step.prompt and (last := step.prompt[-1]).role == "user" and last.text:
            events[step.seq].insert(0, Event("user", text=_clipped(last.text)))
    for call in run.tool_calls:
        event = Event("call", call.name, _clipped(call.arguments), _clipped(call.result), call.step)
        event.error = "refused" if call.refused else "failed" if call.is_error else None
        event.policy, event.retries, event.latency_ms = call.policy_decision, call.retries, call.latency_ms
        events.get(call.step, events[None]).append(event)
    for found in run.retrievals:
        event = Event("retrieval", found.name, _clipped(found.query), _clipped(found.documents), found.step)
        event.latency_ms = found.latency_ms
        events.get(found.step, events[None]).append(event)
    return {seq: own for seq, own in events.items() if own}


def _end(run: Run) -> Event:
    return Event(
        "end",
        run.terminal_state,
        policy=run.policy_decision,
        retries=run.retries,
        latency_ms=run.latency_ms or None,
        input_tokens=run.input_tokens,
        output_tokens=run.output_tokens,
    )


def _clipped(text: str | None) -> str | None:
    if text is None or len(text) <= LONGEST_TEXT:
        return text
    return f"{text[:LONGEST_TEXT]}… ({len(text) - LONGEST_TEXT:,} more characters)"
