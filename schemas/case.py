"""A case: a frozen conversation with what is expected of it, and its form as a file."""

from itertools import groupby
from typing import Any

import msgspec

from replaygate.schemas.expectations import Expectations
from replaygate.schemas.messages import Message
from replaygate.schemas.run import Run
from replaygate.schemas.texts import messages_of
from replaygate.schemas.tokens import Identifier


class Case(msgspec.Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    id: str
    task: str
    trajectory: str
    traits: list[str] = msgspec.field(default_factory=list)
    """Those of its runs, and `state_change`."""
    notes: list[str] = msgspec.field(default_factory=list)
    """What `freeze` had to assume. The receipt repeats them."""
    expect: Expectations = msgspec.field(default_factory=Expectations)
    runs: list[Run]
    identifiers: list[Identifier] = msgspec.field(default_factory=list)
    """Tokens with their kinds and shapes, never values."""


def case_to_json(case: Case) -> bytes:
    """Each message stands once, under `messages`. Steps name them by position: `"prompt": "0-4,7"`."""
    numbers = {message: number for number, message in enumerate(messages_of(*case.runs))}
    document = msgspec.to_builtins(msgspec.structs.replace(case, runs=[]))
    document["messages"] = list(numbers)
    for run in case.runs:
        steps = [
            msgspec.to_builtins(msgspec.structs.replace(step, prompt=[], reply=None, tools=None))
            | {"prompt": _ranges([numbers[message] for message in step.prompt])}
            | {key: numbers[message] for key in ("reply", "tools") if (message := getattr(step, key))}
            for step in run.steps
        ]
        document["runs"].append(msgspec.to_builtins(msgspec.structs.replace(run, steps=[])) | {"steps": steps})
    return msgspec.json.format(msgspec.json.encode(document), indent=1) + b"\n"


def case_from_json(content: bytes) -> Case:
    """Raises ValueError if it is not a case."""
    try:
        document = msgspec.json.decode(content, type=dict[str, Any])
        messages = msgspec.convert(document.pop("messages"), list[Message])
        for step in (step for run in document["runs"] for step in run["steps"]):
            step["prompt"] = [messages[number] for number in _numbers(step["prompt"])]
            step |= {key: messages[step[key]] for key in ("reply", "tools") if step.get(key) is not None}
    except (LookupError, TypeError, AttributeError):
        raise ValueError("its steps do not fit its messages") from None
    return msgspec.convert(document, Case)


def _ranges(numbers: list[int]) -> str:
    spans = [[number for _, number in run] for _, run in groupby(enumerate(numbers), lambda p: p[1] - p[0])]
    return ",".join(f"{span[0]}-{span[-1]}" if len(span) > 1 else str(span[0]) for span in spans)


def _numbers(ranges: str) -> list[int]:
    bounds = [span.split("-") for span in ranges.split(",") if span]
    return [number for bound in bounds for number in range(int(bound[0]), int(bound[-1]) + 1)]
