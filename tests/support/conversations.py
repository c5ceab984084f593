"""Small recorded conversations, and what the scorers say about a candidate's version of them."""

import asyncio
import json
from typing import NamedTuple

from msgspec.structs import replace

from replaygate.ingest.reading.run import summarise
from replaygate.schemas.case import Case
from replaygate.schemas.config import parse_config
from replaygate.schemas.decision import Versions
from replaygate.schemas.jsontext import as_text
from replaygate.schemas.messages import Message, Part, text_message
from replaygate.schemas.run import Run, Step, ToolCall
from replaygate.schemas.trial import Trial
from replaygate.scoring.drafting import draft
from replaygate.scoring.recorded import recorded_trial
from replaygate.scoring.scorer import Scorer

APPROVED = Versions(mode="step", model="gpt-4o", prompt="as recorded", tools="as recorded")


class Use(NamedTuple):
    """A call and its result. A list of them is one reply with parallel calls."""

    name: str
    arguments: object = None
    result: object = "ok"
    is_error: bool = False


LOOK = Use("get_order", {"order_id": "ORD-1001"}, {"order_id": "ORD-1001", "total": 40, "placed": "2024-05-20"})
REFUND = Use("issue_refund", {"order_id": "ORD-1001", "amount": 40})
FAILED_REFUND = REFUND._replace(result="the card was declined", is_error=True)
DONE = "I refunded $40 for order ORD-1001, which you placed on May 20."


def settings(toml=""):
    return parse_config(toml.encode(), "replaygate.toml")


def tools_with(**schemas):
    parts = [Part("tool_definition", json.dumps({"parameters": own}), name=name) for name, own in schemas.items()]
    return Message("tools", tuple(parts))


def reply_of(said):
    if isinstance(said, str):
        return text_message("assistant", said)
    return Message("assistant", tuple(Part("tool_call", as_text(u.arguments or {}), "c", u.name) for u in _uses(said)))


def run_of(*replies, request="Please refund ORD-1001.", tools=None, **fields):
    run, prompt = Run(trace_id="a" * 32, **fields), [text_message("system", "Help."), text_message("user", request)]
    for seq, said in enumerate(replies):
        step = Step(seq=seq, prompt=prompt, reply=reply_of(said), tools=tools, model="gpt-4o")
        run.steps.append(replace(step, input_tokens=1000, output_tokens=100, latency_ms=50))
        prompt = [*prompt, step.reply]
        for use in _uses(said):
            result = None if use.result is None else as_text(use.result)
            call = ToolCall(seq=len(run.tool_calls), name=use.name, arguments=as_text(use.arguments or {}), step=seq)
            run.tool_calls.append(replace(call, result=result, is_error=use.is_error))
            prompt.append(Message("tool", (Part("tool_result", result or "", "c", is_error=use.is_error),)))
    summarise(run)
    return run


def case_of(*replies, **fields):
    case = Case(id="a" * 32, task="", trajectory="", runs=[run_of(*replies, **fields)])
    return replace(case, expect=draft(case, settings()))


def stepwise(case, changes=(), tools=None):
    """A step-mode trial that repeats the recording, but for the replies in `changes`, by step."""
    trial = recorded_trial(case, "step")
    [run] = trial.runs
    for seq, said in dict(changes).items():
        run.steps[seq].reply = reply_of(said)
    for step in run.steps:
        step.tools = tools or step.tools
    run.tool_calls = [
        ToolCall(seq=0, name=call.name, arguments=call.content, step=step.seq)
        for step in run.steps
        for call in step.reply.calls
    ]
    summarise(run)
    return trial


def played(*replies, end="completed", trial=None, **fields):
    runs = [run_of(*replies, **fields)]
    return Trial(case_id="a" * 32, repeat=0, mode="trajectory", runs=runs, end=end, **(trial or {}))


def scored(case, trial, toml="", models=None, **changed):
    return asyncio.run(Scorer(settings(toml), models, replace(APPROVED, **changed), APPROVED).score(case, trial))


def failing(result):
    return {score.rubric for score in result.failures}


def outcomes(result, rubric):
    return [score.outcome for score in result.scores if score.rubric == rubric]


def _uses(said):
    return [] if isinstance(said, str) else said if isinstance(said, list) else [said]
