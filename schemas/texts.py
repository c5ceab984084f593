"""Reaches every text in a record that may hold an identifier: the fields that its class names in `TEXTS`."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain
from operator import attrgetter, itemgetter
from typing import Any, Generic, TypeVar

from msgspec.structs import astuple, replace

from replaygate.schemas.messages import Message, Part
from replaygate.schemas.run import Retrieval, Run, Step, ToolCall
from replaygate.schemas.trace import Span, Trace

Record = TypeVar("Record", Trace, Run)
Holder = Part | Span | Step | ToolCall | Retrieval | Run
_OF_SPAN, _OF_STEP = attrgetter("inputs", "output", "tools"), attrgetter("prompt", "reply", "tools")
Row = tuple[str, ...]
Flat = TypeVar("Flat", bound=Holder)


def messages_of(*records: Trace | Run) -> list[Message]:
    """Each message once, in order of first use."""
    used: list[Message | None] = []
    last: list[Message] = []
    for record in records:
        for prompt, reply, tools in (
            map(_OF_SPAN, record.spans) if isinstance(record, Trace) else map(_OF_STEP, record.steps)
        ):
            # A prompt mostly continues the one before, and comparing is far quicker than hashing.
            used += prompt[len(last) :] if prompt[: len(last)] == last else prompt
            used += (reply, tools)
            last = prompt if len(prompt) > 1 else last
    return [message for message in dict.fromkeys(used) if message is not None]


class Texts(Generic[Record]):
    """One walk over a record, for both reading and replacing its texts."""

    def __init__(self, record: Record) -> None:
        self._record: Record = record
        self._messages: list[Message] = messages_of(record)
        groups: list[Sequence[Holder]] = [[part for message in self._messages for part in message.parts]]
        if isinstance(record, Trace):
            groups.append(record.spans)
        else:
            groups += ([record], record.steps, record.tool_calls, record.retrievals)
        self._rows = [list(map(_texts_getter(type(g[0])), map(astuple, g))) if g else [] for g in groups]
        """The texts of each holder, group by group."""
        texts = dict.fromkeys(chain.from_iterable(chain.from_iterable(self._rows)))
        self.all: list[str] = list(filter(None, texts))
        """Each text once, in the order of the conversation."""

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
        record, rows = self._record, self._rows
        messages: dict[Any, Any] = {None: None}
        of_parts, unchanged = iter(rows[0]), changes.keys().isdisjoint
        for message in self._messages:
            parts = tuple(
                [
                    part if unchanged(row := next(of_parts)) else replace(part, **_changed(part, row, changes))
                    for part in message.parts
                ]
            )
            messages[message] = message if parts == message.parts else Message(message.role, parts)
        changed = messages.__getitem__
        if isinstance(record, Trace):
            spans = _copies(record.spans, rows[1], changes)
            for span, prompt in zip(spans, _changed_prompts([span.inputs for span in spans], changed), strict=True):
                span.inputs, span.output, span.tools = prompt, changed(span.output), changed(span.tools)
            return replace(record, spans=spans)
        [run] = _copies([record], rows[1], changes)
        run.steps = _copies(run.steps, rows[2], changes)
        for step, prompt in zip(run.steps, _changed_prompts([step.prompt for step in run.steps], changed), strict=True):
            step.prompt, step.reply, step.tools = prompt, changed(step.reply), changed(step.tools)
        run.tool_calls = _copies(run.tool_calls, rows[3], changes)
        run.retrievals = _copies(run.retrievals, rows[4], changes)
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
def _texts_getter(kind: type[Holder]) -> Callable[[tuple[Any, ...]], Row]:
    """From a holder's fields as a tuple, which is several times quicker than by name."""
    return itemgetter(*map(kind.__struct_fields__.index, kind.TEXTS))


def _changed_prompts(
    prompts: Iterable[list[Message]], changed: Callable[[Message], Message]
) -> Iterator[list[Message]]:
    last: list[Message] = []
    done: list[Message] = []
    for prompt in prompts:
        shared = len(last) if prompt[: len(last)] == last else 0
        own = [*done[:shared], *map(changed, prompt[shared:])]
        if len(prompt) > 1:
            last, done = prompt, own
        yield own


def _copies(holders: Sequence[Flat], rows: Sequence[Row], changes: Mapping[str, str]) -> list[Flat]:
    """Most spans of a trace have the same texts as another."""
    fields = {row: _changed(holders[0], row, changes) for row in set(rows)}
    return [replace(holder, **fields[row]) for holder, row in zip(holders, rows, strict=True)]


def _changed(holder: Holder, row: Row, changes: Mapping[str, str]) -> dict[str, Any]:
    return {name: changes[text] for name, text in zip(holder.TEXTS, row, strict=True) if text in changes}
