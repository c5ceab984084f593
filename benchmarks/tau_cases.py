"""tau-bench's conversations as scrubbed cases, and as scripts for an agent that repeats them."""

import json
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from replaygate.ingest.reading.run import summarise
from replaygate.ingest.reading.shapes import read_message
from replaygate.ingest.scrubbing.scrubber import Scrubber
from replaygate.schemas.case import Case
from replaygate.schemas.config import Config
from replaygate.schemas.run import Run, Step, ToolCall
from replaygate.schemas.tokens import values_by_token

Json = dict[str, Any]

SCRUBBER = Scrubber(bytes(32), Config().scrub)


def records_in(path: Path) -> list[Json]:
    return json.loads(path.read_bytes())


def case_of(talk: list[Json], number: int) -> tuple[Case, dict[str, str]]:
    """The case, and the real value of each of its tokens."""
    messages, run = list(map(read_message, talk)), Run(trace_id=f"{number + 1:032x}")
    for at, message in enumerate(messages):
        if message.role == "assistant":
            for call, result in zip(message.calls, talk[at + 1 :], strict=False):
                made = ToolCall(seq=len(run.tool_calls), name=call.name, arguments=call.content, call_id=call.id)
                made.step, made.result, made.is_error = len(run.steps), result["content"], is_error(result)
                run.tool_calls.append(made)
            run.steps.append(Step(seq=len(run.steps), prompt=messages[:at], reply=message, model="gpt-4o"))
    summarise(run)
    [(run, found)] = SCRUBBER.scrub([run])
    identifiers = [replace(identifier, value=None) for identifier in found]
    case = Case(id=run.trace_id, task=run.task, trajectory=run.trajectory, runs=[run], identifiers=identifiers)
    return case, values_by_token(found)


def is_error(result: Json) -> bool:
    return result["content"].startswith("Error")


def calls_in(talk: list[Json]) -> list[tuple[str, Json]]:
    functions = (call["function"] for message in talk for call in message.get("tool_calls") or ())
    return [(function["name"], json.loads(function["arguments"])) for function in functions]
