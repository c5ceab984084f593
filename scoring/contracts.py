"""Checks calls against the JSON Schemas of the tools that the candidate has."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NoReturn

from replaygate.schemas.case import Case
from replaygate.schemas.jsontext import parsed
from replaygate.schemas.messages import Message
from replaygate.schemas.run import Run, Step, ToolCall
from replaygate.schemas.scores import Score
from replaygate.schemas.shapes import stand_ins
from replaygate.schemas.tokens import Identifier, restore
from replaygate.scoring.calls import definitions
from replaygate.scoring.effects import failed

RECORDED_CALL = "the schema no longer accepts a recorded call"


class UnusableSchema(Exception):
    """It is no JSON Schema, or refers to one elsewhere."""


def declared_tools(step: Step | None) -> Message | None:
    """Definitions that were inferred from calls are a guess, and bind nobody."""
    return step.tools if step and step.tools_version != "inferred" else None


def score_call(call: ToolCall, tools: Message | None, identifiers: Sequence[Identifier], run: int) -> Score:
    try:
        problem = violation(call, tools, identifiers)
    except UnusableSchema:
        return Score("schema", "errored", f"the schema of {call.name} is not valid JSON Schema", run, call.step)
    if problem:
        return Score("schema", "failed", problem, run, call.step, actual=f"{call.name}({call.arguments})")
    return Score("schema", "passed", "", run, call.step)


def broken_calls(case: Case, tools: Message) -> list[Score]:
    """The recorded calls that worked, and that these definitions refuse. No model is asked."""
    return [
        score
        for position, run in enumerate(case.runs)
        for call in run.tool_calls
        for score in broken_call(case, position, call, tools)
    ]


def broken_call(case: Case, position: int, call: ToolCall, tools: Message, cap: bool = True) -> Iterator[Score]:
    before = step_of(case.runs[position], call)
    if failed(call) or (before and before.tools == tools):
        return
    score = score_call(call, tools, case.identifiers, position)
    if score.outcome == "failed" and score_call(call, declared_tools(before), case.identifiers, 0).outcome != "failed":
        score.detail, score.cap = f"{RECORDED_CALL}: {score.detail}", cap
        yield score


def step_of(run: Run, call: ToolCall) -> Step | None:
    """The step that asked for the call."""
    if call.step is not None and call.step < len(run.steps) and run.steps[call.step].seq == call.step:
        return run.steps[call.step]
    return next((step for step in run.steps if step.seq == call.step), None)


def violation(call: ToolCall, tools: Message | None, identifiers: Sequence[Identifier]) -> str:
    """What is wrong with the call, without any of its values; empty if nothing is."""
    if tools and call.name not in definitions(tools):
        return f"{call.name} is not among the tools"
    validator, text = _validator(tools, call.name), call.arguments or "{}"
    shown: dict[str, str] = {}
    if validator and "\\u003e" in text:
        # A token that escapes its closing bracket stands for a bare number. Others are strings, as their values were.
        shown = {i.token: _stand_in(i) for i in identifiers if f"{i.token[:-1]}\\u003e" in text}
    arguments = parsed(restore(text, shown) if shown else text)
    if not isinstance(arguments, dict):
        is_free_form = tools and not validator
        return "" if is_free_form else f"the arguments of {call.name} are not a JSON object"
    if not validator or validator.is_valid(arguments):
        return ""
    for error in validator.iter_errors(arguments):
        # A hidden value keeps its type, but need not seem to meet a pattern, range or enum that it does meet.
        value = error.instance
        is_hidden = "pii_" in value if isinstance(value, str) else str(value) in shown.values()
        if not is_hidden or error.schema_path[-1:] == ["type"]:
            place = ".".join(str(key) for key in error.instance_path if isinstance(key, str))
            return f"{call.name}{'.' if place else ''}{place}: {error.message}"
    return ""


@lru_cache(maxsize=16384)
def _stand_in(identifier: Identifier) -> str:
    return stand_ins([identifier], "")[identifier.token]


@lru_cache(maxsize=4096)
def _validator(tools: Message | None, name: str) -> Any:
    if not (schema := definitions(tools).get(name)):
        return None
    import jsonschema_rs

    try:
        return jsonschema_rs.validator_for(schema, retriever=_refuse, mask="the value")
    except (ValueError, jsonschema_rs.ReferencingError):
        raise UnusableSchema from None


def _refuse(uri: str) -> NoReturn:
    raise ValueError("a schema may not refer to another document")
