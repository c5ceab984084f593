"""Reaches every text in a record that may hold an identifier: the fields that its class names in `TEXTS`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from itertools import chain, islice
from typing import Any, Generic, TypeVar

from msgspec.structs import astuple, replace

from replaygate.schemas.messages import Message, Part, version_of
from replaygate.schemas.run import Retrieval, Run, Step, ToolCall
from replaygate.schemas.trace import Span, Trace

Record = TypeVar("Record", Trace, Run)
Holder = TypeVar("Holder", Part, Span, Step, ToolCall, Retrieval, Run)
_Call = tuple[list[Message], Message | None, Message | None]


def messages_of(*records: Trace | Run) -> list[Message]:
    """Each message once, in order of first use."""
    return list(dict.fromkeys(_uses(chain.from_iterable(map(_calls_in, records)))))


def spoken_in(*records: Trace | Run) -> list[str]:
    """What is said in the prompts and replies, in order, with repeats. A tool's own span would only echo it."""
    calls = chain.from_iterable(_calls_in(record, "tool") for record in records)
    said = [message for message in _uses(calls) if message.role not in ("system", "tools")]
    return [part.content for message in said for part in message.parts if part.content]


def _calls_in(record: Trace | Run, except_role: str = "") -> Iterable[_Call]:
    if isinstance(record, Trace):
        return [(span.inputs, span.output, span.tools) for span in record.spans if span.role != except_role]
    return [(step.prompt, step.reply, step.tools) for step in record.steps]


def _uses(calls: Iterable[_Call]) -> Iterable[Message]:
    used: list[Message | None] = []
    last: list[Message] = []
    for prompt, reply, tools in calls:
        # A prompt mostly continues the one before, and comparing is far quicker than hashing.
        used += prompt[len(last) :] if prompt[: len(last)] == last else prompt
        used += (reply, tools)
        last = prompt if len(prompt) > 1 else last
    return filter(None, used)


class _Columns(Generic[Holder]):
    """Records of one class, field by field, so that each field is handled in one call."""

    def __init__(self, kind: type[Holder], holders: Iterable[Holder]) -> None:
        self._kind: type[Holder] = kind
        self._columns: list[Sequence[Any]] = list(zip(*map(astuple, holders), strict=False))
        self.texts = {at: column for at in _text_fields(kind) if self._columns and any(column := self._columns[at])}

    def replaced(self, changes: Mapping[str, str]) -> list[Holder]:
        columns: list[Iterable[Any]] = [*self._columns]
        for at, column in self.texts.items():
            columns[at] = map(changes.get, column, column)
        return list(map(self._kind, *columns)) if columns else []


class Texts(Generic[Record]):
    """One walk over a record, for both reading and replacing its texts."""

    def __init__(self, record: Record) -> None:
        self._record: Record = record
        self._messages: list[Message] = messages_of(record)
        self._groups: list[_Columns[Any]] = [_Columns(Part, [p for message in self._messages for p in message.parts])]
        if isinstance(record, Trace):
            self._groups.append(_Columns(Span, record.spans))
        else:
            self._groups += (
                _Columns(Run, [record]),
                _Columns(Step, record.steps),
                _Columns(ToolCall, record.tool_calls),
                _Columns(Retrieval, record.retrievals),
            )
        columns = [column for group in self._groups for column in group.texts.values()]
        self.all: list[str] = list(dict.fromkeys(filter(None, chain.from_iterable(columns))))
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
        all_parts, *copies = [group.replaced(changes) for group in self._groups]
        messages: dict[Any, Any] = {None: None}
        rest = iter(all_parts)
        for message in self._messages:
            parts = tuple(islice(rest, len(message.parts)))
            messages[message] = message if parts == message.parts else Message(message.role, parts)
        changed = messages.__getitem__
        if isinstance(self._record, Trace):
            [spans] = copies
            for span in spans:
                span.inputs = list(map(changed, span.inputs))
                span.output, span.tools = messages[span.output], messages[span.tools]
            return replace(self._record, spans=spans)
        [run], steps, calls, retrievals = copies
        for step in steps:
            step.prompt_version = _renewed(step.prompt_version, step.prompt[0] if step.prompt else None, messages)
            step.tools_version = _renewed(step.tools_version, step.tools, messages)
            step.prompt = list(map(changed, step.prompt))
            step.reply, step.tools = messages[step.reply], messages[step.tools]
        copy: Run = replace(run, steps=steps, tool_calls=calls, retrievals=retrievals)
        return copy


def texts_of(record: Record) -> list[str]:
    return Texts(record).all


def with_texts(record: Record, changes: Mapping[str, str]) -> Record:
    return Texts(record).replaced(changes)


def rewritten(record: Record, rewrite: Callable[[str], str]) -> Record:
    texts = Texts(record)
    return texts.replaced(changes_by(rewrite, texts.all))


def changes_by(rewrite: Callable[[str], str], texts: Iterable[str]) -> dict[str, str]:
    return {text: new for text in texts if (new := rewrite(text)) != text}


def _renewed(version: str | None, message: Message | None, messages: Mapping[Message, Message]) -> str | None:
    """A hash of the message as it was would confirm a guess at the value that has left it."""
    if message and (new := messages[message]) is not message and version == version_of(message):
        return version_of(new)
    return version


@cache
def _text_fields(kind: type[Holder]) -> list[int]:
    return list(map(kind.__struct_fields__.index, kind.TEXTS))
