"""Reaches every text in a record that may hold an identifier: the fields that its class names in `TEXTS`."""

from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

from msgspec.structs import replace

from replaygate.schemas.messages import Message, Part
from replaygate.schemas.run import Retrieval, Run, Step, ToolCall
from replaygate.schemas.trace import Span, Trace

Record = TypeVar("Record", Trace, Run)
Flat = TypeVar("Flat", bound=Part | Span | Step | ToolCall | Retrieval | Run)


def messages_of(*records: Trace | Run) -> list[Message]:
    """Each message once, in order of first use."""
    used: list[Message | None] = []
    for record in records:
        if isinstance(record, Trace):
            for span in record.spans:
                used += span.inputs
                used += (span.output, span.tools)
        else:
            for step in record.steps:
                used += step.prompt
                used += (step.reply, step.tools)
    return [message for message in dict.fromkeys(used) if message is not None]


def texts_of(record: Trace | Run) -> list[str]:
    """Each text once."""
    holders: list[Part | Span | Step | ToolCall | Retrieval | Run]
    holders = [part for message in messages_of(record) for part in message.parts]
    if isinstance(record, Trace):
        holders += record.spans
    else:
        holders += [record, *record.steps, *record.tool_calls, *record.retrievals]
    return list({text: None for holder in holders for name in holder.TEXTS if (text := getattr(holder, name))})


def with_texts(record: Record, changes: Mapping[str, str]) -> Record:
    """A copy of the record in which each text that is a key of `changes` is replaced."""
    messages = {message: _message_with(message, changes) for message in messages_of(record)}
    if isinstance(record, Trace):
        spans = [_copy(span, changes) for span in record.spans]
        for span in spans:
            span.inputs = [messages[message] for message in span.inputs]
            span.output = span.output and messages[span.output]
            span.tools = span.tools and messages[span.tools]
        return replace(record, spans=spans)
    run = _copy(record, changes)
    run.steps = [_copy(step, changes) for step in run.steps]
    for step in run.steps:
        step.prompt = [messages[message] for message in step.prompt]
        step.reply = step.reply and messages[step.reply]
        step.tools = step.tools and messages[step.tools]
    run.tool_calls = [_copy(call, changes) for call in run.tool_calls]
    run.retrievals = [_copy(retrieval, changes) for retrieval in run.retrievals]
    return run


def rewritten(record: Record, rewrite: Callable[[str], str]) -> Record:
    return with_texts(record, changes_by(rewrite, texts_of(record)))


def changes_by(rewrite: Callable[[str], str], texts: Iterable[str]) -> dict[str, str]:
    return {text: new for text in texts if (new := rewrite(text)) != text}


def _message_with(message: Message, changes: Mapping[str, str]) -> Message:
    return Message(message.role, tuple([_copy(part, changes) for part in message.parts]))


def _copy(holder: Flat, changes: Mapping[str, str]) -> Flat:
    changed = {name: changes[text] for name in holder.TEXTS if (text := getattr(holder, name)) in changes}
    return replace(holder, **changed)
