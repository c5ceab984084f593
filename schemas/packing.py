"""Runs as JSON with each message once. Steps name messages by position, as in `"prompt": "0-4,7"`."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from replaygate.schemas.case import Case
from replaygate.schemas.messages import Message
from replaygate.schemas.scores import Result
from replaygate.schemas.texts import messages_of
from replaygate.schemas.trial import Trial

Holder = TypeVar("Holder", Case, Trial)
Document = dict[str, Any]


def packed(holder: Holder) -> Document:
    numbers = {message: number for number, message in enumerate(messages_of(*holder.runs))}
    document: Document = msgspec.to_builtins(replace(holder, runs=[]))
    for run in holder.runs:
        steps = [
            msgspec.to_builtins(replace(step, prompt=[], reply=None, tools=None))
            | {"prompt": _ranges([numbers[message] for message in step.prompt])}
            | {key: numbers[message] for key in ("reply", "tools") if (message := getattr(step, key))}
            for step in run.steps
        ]
        document["runs"].append(msgspec.to_builtins(replace(run, steps=[])) | {"steps": steps})
    return document | {"messages": list(numbers)}


def unpacked(document: Document, record: type[Holder]) -> Holder:
    """Raises ValueError if the document is not such a record."""
    try:
        messages = msgspec.convert(document.pop("messages"), list[Message])
        for step in (step for run in document["runs"] for step in run["steps"]):
            step["prompt"] = [messages[number] for number in _numbers(step["prompt"])]
            step |= {key: messages[step[key]] for key in ("reply", "tools") if step.get(key) is not None}
    except (LookupError, TypeError, AttributeError):
        raise ValueError("its steps do not fit its messages") from None
    return msgspec.convert(document, record)


def packed_result(result: Result) -> Document:
    return msgspec.structs.asdict(result) | {"trial": packed(result.trial)}


def unpacked_result(document: Document) -> Result:
    return msgspec.convert(document | {"trial": unpacked(document["trial"], Trial)}, Result)


def _ranges(numbers: Sequence[int]) -> str:
    spans = [[number for _, number in run] for _, run in groupby(enumerate(numbers), lambda p: p[1] - p[0])]
    return ",".join(f"{span[0]}-{span[-1]}" if len(span) > 1 else str(span[0]) for span in spans)


def _numbers(ranges: str) -> list[int]:
    bounds = [span.split("-") for span in ranges.split(",") if span]
    return [number for bound in bounds for number in range(int(bound[0]), int(bound[-1]) + 1)]
