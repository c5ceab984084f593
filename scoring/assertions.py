"""The user's own checks: conditions in CEL, and scorers in Python."""

import hashlib
import importlib
import inspect
import math
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from numbers import Real
from pathlib import Path
from typing import Any

from replaygate.schemas.config import Config
from replaygate.schemas.config.scoring import AssertionConfig
from replaygate.schemas.errors import UserError
from replaygate.schemas.jsontext import parsed
from replaygate.schemas.printable import one_line
from replaygate.schemas.run import Run, Step, ToolCall
from replaygate.schemas.scores import Outcome, Score
from replaygate.scoring.effects import failed
from replaygate.scoring.subject import Subject

Variables = Mapping[str, Callable[[], Any]]

_OF_RUN = ("calls", "steps", "request", "answer", "documents", "initial_state")
_VARIABLES = {"run": _OF_RUN, "step": (*_OF_RUN, "step", "previous"), "call": (*_OF_RUN, "call", "args", "before")}
_BUILT_IN = frozenset(
    "budget chain checks citations completion effects equals errors facts honesty json_match loops meaning not_equals "
    "order retrieval safety schema should_escalate tool_choice".split()
)


def prepare(config: Config) -> None:
    """Refuse a faulty check before anything is spent on a replay."""
    own = config.scoring.assertions
    for name in [*own, *(rubric for rubric in config.judge.rubrics if rubric != "meaning")]:
        if name in _BUILT_IN or (name in own and name in config.judge.rubrics):
            raise UserError(f"the rubric name `{name}` is taken; choose another.")
    for condition in config.scoring.gated.values():
        _compiled(condition, "call")
    for assertion in own.values():
        if assertion.python:
            _imported(assertion.python)
        else:
            _compiled(assertion.check or "", assertion.on)


def source_hashes(config: Config) -> list[str]:
    """Of the files that hold the Python scorers, since an edit changes what they score."""
    named = [assertion.python for assertion in config.scoring.assertions.values() if assertion.python]
    files = [inspect.getmodule(_imported(name)) for name in named]
    texts = [Path(path).read_bytes() for module in files if (path := getattr(module, "__file__", None))]
    return [hashlib.sha256(text.replace(b"\r\n", b"\n")).hexdigest() for text in texts]


def score_assertions(subject: Subject) -> Iterator[Score]:
    own = [*subject.config.scoring.assertions.items()]
    for name, assertion in own + [("checks", AssertionConfig(check=check)) for check in subject.expect.checks]:
        for score in (
            [_run_python(name, assertion, subject)] if assertion.python else _run_cel(name, assertion, subject)
        ):
            score.safety = assertion.safety
            yield score


def allows(condition: str, run: Run, call: ToolCall, before: list[ToolCall]) -> tuple[Outcome, str]:
    variables = {"call": lambda: _call(call), "args": lambda: parsed(call.arguments or "{}")}
    return _evaluate(condition, "call", {**_of_run(run), **variables, "before": lambda: list(map(_call, before))})


def _run_cel(name: str, assertion: AssertionConfig, subject: Subject) -> Iterator[Score]:
    check = assertion.check or ""
    if assertion.on == "call":
        scores = [
            Score(name, *allows(check, subject.runs[position], call, before), position, call.step)
            for position, call, before in subject.attempts()
        ]
        yield from scores or [Score(name, "passed")]
        return
    for position, run in enumerate(subject.runs):
        if assertion.on == "run":
            yield Score(name, *_evaluate(check, "run", _of_run(run)), position)
        elif not run.steps:
            yield Score(name, "unscored", "the run has no model steps", position)
        else:
            for previous, step in zip([None, *run.steps], run.steps, strict=False):
                pair = {"step": lambda own=step: _step(own), "previous": lambda own=previous: own and _step(own)}
                yield Score(name, *_evaluate(check, "step", {**_of_run(run), **pair}), position, step.seq)


def _evaluate(condition: str, on: str, variables: Variables) -> tuple[Outcome, str]:
    expression, used = _compiled(condition, on)
    try:
        value = expression.eval(data={name: variables[name]() for name in used}).value()
    except (RuntimeError, OverflowError, TypeError, ValueError):
        value = "its data cannot be represented"
    # A run-time error comes back as a string, which would be truthy.
    if not isinstance(value, bool):
        return "errored", f"`{condition}` gave neither true nor false: {one_line(str(value), 160)}"
    return ("passed", "") if value else ("failed", f"`{condition}` is false")


@cache
def _compiled(condition: str, on: str) -> tuple[Any, list[str]]:
    from cel_expr_python import cel  # type: ignore[import-untyped]

    try:
        expression = _environment(on).compile(condition)
    except RuntimeError as error:
        problem = one_line(str(error).partition("\n")[0].rpartition("<input>:")[2], 160)
        raise UserError(f"`{one_line(condition, 80)}` is not valid CEL ({problem}); correct it.") from None
    if expression.return_type() not in (cel.Type.BOOL, cel.Type.DYN):
        raise UserError(f"`{one_line(condition, 80)}` is not a condition; make it give true or false.")
    return expression, [name for name in _VARIABLES[on] if re.search(rf"\b{name}\b", condition)]


@cache
def _environment(on: str) -> Any:
    from cel_expr_python import cel

    return cel.NewEnv(variables=dict.fromkeys(_VARIABLES[on], cel.Type.DYN))


def _of_run(run: Run) -> Variables:
    return {
        "calls": lambda: list(map(_call, run.tool_calls)),
        "steps": lambda: list(map(_step, run.steps)),
        "request": lambda: run.request or "",
        "answer": lambda: run.final_answer or "",
        "documents": lambda: [document for retrieval in run.retrievals for document in parsed(retrieval.documents)],
        "initial_state": lambda: parsed(run.initial_state or "null"),
    }


def _call(call: ToolCall) -> dict[str, Any]:
    result = None if call.result is None else parsed(call.result)
    return {"name": call.name, "args": parsed(call.arguments or "{}"), "result": result, "failed": failed(call)}


def _step(step: Step) -> dict[str, Any]:
    calls = (
        [{"name": call.name, "args": parsed(call.content or "{}")} for call in step.reply.calls] if step.reply else []
    )
    return {"text": step.reply.text if step.reply else "", "calls": calls, "agent": step.agent or ""}


def _run_python(name: str, assertion: AssertionConfig, subject: Subject) -> Score:
    scorer = _imported(assertion.python or "")
    try:
        value = scorer(list(subject.runs), subject.case)
    except (Exception, SystemExit) as error:
        return Score(name, "errored", f"{assertion.python} raised {type(error).__name__}")
    if isinstance(value, bool):
        return Score(name, "passed") if value else Score(name, "failed", f"{assertion.python} returned False")
    if value is None or (isinstance(value, Real) and not math.isfinite(value)):
        return Score(name, "unscored", f"{assertion.python} returned {value}")
    if not isinstance(value, Real):
        return Score(name, "errored", f"{assertion.python} returned a {type(value).__name__}, not a bool or a number")
    if float(value) >= assertion.threshold:
        return Score(name, "passed")
    return Score(name, "failed", f"{assertion.python} is below {assertion.threshold:g}: {float(value):g}")


def _imported(name: str) -> Callable[..., object]:
    module, _, function = name.partition(":")
    if module not in sys.modules and str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))
    try:
        scorer: Callable[..., object] = getattr(importlib.import_module(module), function)
    except (Exception, SystemExit) as error:
        cause = one_line(f"{type(error).__name__}: {error}", 120)
        raise UserError(f"the scorer {name} cannot be imported ({cause}); correct it.") from None
    return scorer
