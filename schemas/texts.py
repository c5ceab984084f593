"""Reaches every text in a record that may hold an identifier: the fields that its class names in `TEXTS`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from itertools import chain, compress
from operator import attrgetter
from typing import Any, Generic, TypeVar

from msgspec.structs import force_setattr, replace

from replaygate.schemas.messages import Message, Part
from replaygate.schemas.run import Retrieval, Run, Step, ToolCall
from replaygate.schemas.trace import Span, Trace

Record = TypeVar("Record", Trace, Run)
Holder = Part | Span | Step | ToolCall | Retrieval | Run
Flat = TypeVar("Flat", bound=Holder)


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


class Texts(Generic[Record]):
    """One walk over a record, for both reading and replacing its texts."""

    def __init__(self, record: Record) -> None:
        self._record: Record = record
        self._messages: list[Message] = messages_of(record)
        parts = [part for message in self._messages for part in message.parts]
        groups: list[Sequence[Holder]] = [parts]
        if isinstance(record, Trace):
            groups.append(record.spans)
        else:
            groups += ([record], record.steps, record.tool_calls, record.retrievals)
        texts = dict.fromkeys(
            chain.from_iterable(chain.from_iterable(map(_texts_getter(g[0].TEXTS), g) for g in groups if g))
        )
        self.all: list[str] = list(filter(None, texts))
        """Each text once."""

    def standing(self) -> dict[str, bool]:
        """The texts that come again in every run, each with whether it is a tool's definition."""
        return {
            part.content: message.role == "tools"
            for message in self._messages
            if message.role in ("system", "tools")
            for part in message.parts
        }

    def replaced(self, changes: Mapping[str, str]) -> Record:
        """A copy of the record in which each text that is a key of `changes` is replaced."""
        record, unchanged, of_part = self._record, changes.keys().isdisjoint, _texts_getter(Part.TEXTS)
        messages: dict[Any, Any] = {None: None}
        for message in self._messages:
            for part in message.parts:
                if not unchanged(of_part(part)):
                    messages[message] = Message(message.role, tuple(_copies(message.parts, changes)))
                    break
            else:
                messages[message] = message
        changed = messages.__getitem__
        if isinstance(record, Trace):
            spans = _copies(record.spans, changes)
            for span in spans:
                span.inputs = list(map(changed, span.inputs))
                span.output, span.tools = changed(span.output), changed(span.tools)
            return replace(record, spans=spans)
        [run] = _copies([record], changes)
        run.steps = _copies(run.steps, changes)
        for step in run.steps:
            step.prompt = list(map(changed, step.prompt))
            step.reply, step.tools = changed(step.reply), changed(step.tools)
        run.tool_calls, run.retrievals = _copies(run.tool_calls, changes), _copies(run.retrievals, changes)
        return run


def texts_of(record: Record) -> list[str]:
    return Texts(record).all


def with_texts(record: Record, changes: Mapping[str, str]) -> Record:
    return Texts(record).replaced(changes)


def rewritten(record: Record, rewrite: Callable[[str], str]) -> Record:
    texts = Texts(record)
    return texts.replaced(changes_by(rewrite, texts.all))


def changes_by(rewrite: Callable[[str], str], texts: Iterable[str]) -> dict[str, str]:
    return {text: new for text in texts if (new := rewrite(text)) != text}


@cache
def _texts_getter(names: tuple[str, ...]) -> Callable[[Holder], tuple[str, ...]]:
    return attrgetter(*names)


def _copies(holders: Sequence[Flat], changes: Mapping[str, str]) -> list[Flat]:
    if not holders:
        return []
    copies, names = list(map(replace, holders)), holders[0].TEXTS
    for holder, texts in zip(copies, map(_texts_getter(names), holders), strict=True):
        for name in compress(names, map(changes.__contains__, texts)):
            force_setattr(holder, name, changes[getattr(holder, name)])
    return copies
