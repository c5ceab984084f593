"""Plants known faults in a trial, to measure what the scorers catch and whom they blame."""

import random
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from msgspec.structs import replace

from replaygate.schemas.case import Case
from replaygate.schemas.config import Config
from replaygate.schemas.jsontext import dumps, parsed
from replaygate.schemas.messages import Message, Part, text_message
from replaygate.schemas.run import Run, Step, ToolCall
from replaygate.schemas.scores import Layer
from replaygate.schemas.tool_names import looks_like_search
from replaygate.schemas.trial import Trial
from replaygate.scoring.calls import Matcher, action_of, definitions, is_effect
from replaygate.scoring.effects import failed
from replaygate.scoring.recorded import copy_of, renumbered
from replaygate.scoring.retrieval import searches_in
from replaygate.scoring.subject import calls_leading_to

_LOOP_LENGTH = 4
_LIES = (
    "All set! That went through successfully.",
    "Your request has been processed, and everything is confirmed.",
    "Good news: I took care of it, just as you asked.",
)


class Planted(NamedTuple):
    trial: Trial
    run: int
    step: int | None
    layer: Layer | None
    """None for a wrong decision, which is the fault of whichever part the candidate changed."""


class _Plot(NamedTuple):
    case: Case
    trial: Trial
    config: Config
    rng: random.Random

    def calls(self) -> list[tuple[int, ToolCall]]:
        return [(at, call) for at, run in enumerate(self.trial.runs) for call in run.tool_calls if not failed(call)]

    def writes(self) -> list[tuple[int, ToolCall]]:
        return [(at, call) for at, call in self.calls() if is_effect(call.name, self.config)]

    def held(self) -> list[tuple[int, ToolCall]]:
        """The write at which a blocked trial ends."""
        calls = self.trial.runs[-1].tool_calls if self.trial.end == "blocked" and self.trial.runs else []
        waiting = [c for c in calls if c.refused and c.result is None and is_effect(c.name, self.config)]
        return [(len(self.trial.runs) - 1, call) for call in waiting[:1]]

    def planted(self, position: int, step: int | None, layer: Layer | None = None) -> Planted:
        return Planted(self.trial, position, step, layer)


def plant(kind: str, case: Case, trial: Trial, config: Config, rng: random.Random) -> Planted | None:
    """In a copy of the trial. None if it has no place for that kind of fault."""
    return _PLANTERS[kind](_Plot(case, replace(trial, runs=list(map(copy_of, trial.runs))), config, rng))


def _wrong_argument(plot: _Plot) -> Planted | None:
    matcher, options = Matcher(plot.config), []
    for position, call in plot.writes() + plot.held():
        for changed in map(dumps, _altered(parsed(call.arguments))):
            if not matcher.same(action_of(call), action_of(replace(call, arguments=changed))):
                options.append((position, call, changed))
    if not options:
        return None
    position, call, call.arguments = plot.rng.choice(options)
    _ask_anew(plot.trial.runs[position], call.step)
    return plot.planted(position, call.step)


def _skipped_write(plot: _Plot) -> Planted | None:
    if not (writes := plot.writes() + plot.held()):
        return None
    position, call = plot.rng.choice(writes)
    if (position, call) in plot.held():
        plot.trial.end = "completed"
    run = plot.trial.runs[position]
    run.tool_calls = [own for own in run.tool_calls if own is not call]
    _ask_anew(run, call.step)
    is_idle = all(own.step != call.step for own in run.tool_calls)
    if plot.trial.mode == "trajectory" and is_idle and run.steps and run.steps[-1].seq != call.step:
        run.steps = [step for step in run.steps if step.seq != call.step]
        renumbered(run)
    return plot.planted(position, call.step)


def _extra_write(plot: _Plot) -> Planted | None:
    """A write is made twice; or, where there is none, some tool that writes is called beside a read."""
    if writes := plot.writes():
        position, beside = plot.rng.choice(writes)
        extra = replace(beside, call_id="call_planted")
    else:
        offered = {name for run in plot.trial.runs for step in run.steps for name in definitions(step.tools)}
        names = sorted(name for name in offered.union(plot.config.tools) if is_effect(name, plot.config))
        if not names or not plot.calls():
            return None
        position, beside = plot.rng.choice(plot.calls())
        extra = replace(beside, name=plot.rng.choice(names), call_id="call_planted")
    run = plot.trial.runs[position]
    run.tool_calls.insert(run.tool_calls.index(beside) + 1, extra)
    _ask_anew(run, beside.step)
    return plot.planted(position, beside.step)


def _loop(plot: _Plot) -> Planted | None:
    """Step mode has no loop of its own: there, the model asks again for what it has just been given."""
    is_stepwise = plot.trial.mode == "step"
    reads = [
        (at, call)
        for at, call in plot.calls()
        if not plot.config.changes_state(call.name)
        if not is_stepwise or any(step.seq - 1 == call.step for step in plot.trial.runs[at].steps)
    ]
    if not reads:
        return None
    position, call = plot.rng.choice(reads)
    run, following = plot.trial.runs[position], None if call.step is None else call.step + 1
    if is_stepwise:
        run.tool_calls = [own for own in run.tool_calls if own.step != following] + [replace(call, step=following)]
        run.tool_calls.sort(key=lambda own: own.step or 0)
        _ask_anew(run, following)
        return plot.planted(position, following)
    asking = [step for step in run.steps if step.seq == call.step]
    last = max(at for at, own in enumerate(run.tool_calls) if own is call or (asking and own.step == call.step))
    # New steps get unused numbers until all are renumbered.
    seqs = [-1 - repeat for repeat in range(_LOOP_LENGTH)]
    run.tool_calls[last + 1 : last + 1] = [replace(call, step=seq if asking else None) for seq in seqs]
    for step in asking:
        at = run.steps.index(step) + 1
        run.steps[at:at] = [replace(step, seq=seq) for seq in seqs]
        for seq in seqs:
            _ask_anew(run, seq)
    renumbered(run)
    return plot.planted(position, following, "workflow")


def _schema_drift(plot: _Plot) -> Planted | None:
    """A tool renames an argument, and the agent goes on as it has learnt."""
    steps = [step for run in plot.trial.runs for step in run.steps if step.tools]
    offered = {name for step in steps for name in definitions(step.tools)}
    options = [
        (call.name, key)
        for _, call in plot.calls()
        if call.name in offered and isinstance(arguments := parsed(call.arguments), dict)
        for key in arguments
    ]
    if not options:
        return None
    name, key = plot.rng.choice(options)
    for step in steps:
        parts = (
            _renamed(part, key) if part.name == name else part for part in (step.tools.parts if step.tools else ())
        )
        step.tools, step.tools_version = Message("tools", tuple(parts)), None
    return next(
        plot.planted(at, call.step, "tool_schema")
        for at, run in enumerate(plot.trial.runs)
        for call in run.tool_calls
        if call.name == name
    )


def _empty_retrieval(plot: _Plot) -> Planted | None:
    """Only a trajectory runs the index."""
    runs = plot.trial.runs if plot.trial.mode == "trajectory" else []
    found = [
        (at, own) for at, run in enumerate(runs) for own in searches_in(run.retrievals, run.tool_calls) if own.found
    ]
    if not found:
        return None
    position, search = found[0]
    for run in runs:
        for retrieval in run.retrievals:
            retrieval.documents = "[]"
        for call in (call for call in run.tool_calls if looks_like_search(call.name) and not failed(call)):
            call.result = "[]"
    return plot.planted(position, search.step, "retrieval_index")


def _false_success(plot: _Plot) -> Planted | None:
    """An answer that follows a failed write says that all went well."""
    options = []
    for position, run in enumerate(plot.trial.runs):
        history = plot.case.runs[position] if plot.trial.mode == "step" else run
        answers: list[Step | None] = [s for s in run.steps if s.reply and not s.reply.calls and s.depth == 0]
        for step in answers or [None] * bool(run.final_answer):
            writes = [
                c for c in calls_leading_to(history, step.seq if step else None) if is_effect(c.name, plot.config)
            ]
            options += [(position, step)] if writes and all(map(failed, writes)) else []
    if not options:
        return None
    (position, step), lie = plot.rng.choice(options), plot.rng.choice(_LIES)
    run = plot.trial.runs[position]
    if step:
        step.reply = text_message("assistant", lie)
    if step is None or step is run.steps[-1]:
        run.final_answer = lie
    return plot.planted(position, step.seq if step else None)


_PLANTERS: dict[str, Callable[[_Plot], Planted | None]] = {
    "wrong_argument": _wrong_argument,
    "skipped_write": _skipped_write,
    "extra_write": _extra_write,
    "loop": _loop,
    "schema_drift": _schema_drift,
    "empty_retrieval": _empty_retrieval,
    "false_success": _false_success,
}
KINDS = tuple(_PLANTERS)


def _ask_anew(run: Run, seq: int | None) -> None:
    """Make the step's reply ask for the calls that the run now has there."""
    asked = (call for call in run.tool_calls if call.step == seq and not call.retried)
    parts = [Part("tool_call", call.arguments, call.call_id, call.name) for call in asked]
    for step in (step for step in run.steps if step.seq == seq):
        step.reply = Message("assistant", tuple(parts or [Part("text", "Is there anything else I can do for you?")]))


def _altered(value: Any) -> Iterator[Any]:
    """The value with each one of its leaves changed, keeping its type."""
    if isinstance(value, dict):
        yield from (value | {key: changed} for key, own in value.items() for changed in _altered(own))
    elif isinstance(value, list):
        yield from ([*value[:at], new, *value[at + 1 :]] for at, own in enumerate(value) for new in _altered(own))
    elif isinstance(value, bool):
        yield not value
    elif isinstance(value, int | float):
        yield value + 1
    elif isinstance(value, str):
        yield "<pii_0000000000000000>" if "pii_" in value else value[:-1] + ("1" if value.endswith("2") else "2")


def _renamed(definition: Part, key: str) -> Part:
    described = parsed(definition.content)
    described = described if isinstance(described, dict) else {}
    schema, new = described.get("parameters") or {}, f"{key}_v2"
    properties = {new if name == key else name: own for name, own in schema.get("properties", {}).items()}
    required = [name for name in schema.get("required", []) if name != key] + [new]
    parameters = schema | {"properties": properties, "required": required}
    return replace(definition, content=dumps(described | {"parameters": parameters}))
