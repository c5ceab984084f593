"""Reads each message of a trace once, although every model span repeats the history."""

import re
from collections.abc import Callable, Hashable
from typing import Any

from replaygate.ingest.reading.plain import read_plain
from replaygate.ingest.reading.shapes import extend, read_message
from replaygate.schemas.jsontext import as_recorded, items_of
from replaygate.schemas.messages import Message

_WITHHELD = re.compile(r"(?:__REDACTED__|<elided>|\[REDACTED\]|<redacted>|redacted-by-litellm|\[Scrubbed due .*)\Z")
_SHORTENED = re.compile(r"[\[<(]truncated[^\]>)]*[\]>)]\Z", re.IGNORECASE)
_MARK_ENDS = frozenset("_>])m")
_MARK_LENGTH = 60


def flaw_of(text: str) -> str | None:
    """The gap that an instrumentation's own mark in a text stands for."""
    if text[-1:] not in _MARK_ENDS:
        return None
    if _WITHHELD.match(text):
        return "no_content"
    return "shortened" if _SHORTENED.search(text[-_MARK_LENGTH:]) else None


class History:
    """The lists that it returns are shared, and must not be changed."""

    def __init__(self) -> None:
        self.reply = Message("assistant", ())
        """The latest reply, which the next prompt very likely repeats."""
        self.flattened: dict[str, Any] = {}
        self.flaws: dict[Message, str] = {}
        self._prefix = ""
        self._latest: list[Message] = []
        self._known: dict[Hashable, Message] = {}

    def read(self, value: Any) -> list[Message] | None:
        """The messages of a list, or of its JSON text. None if it is neither, as when it was cut short."""
        if not isinstance(value, str):
            return extend([], [self.noted(read_message(item)) for item in value]) if isinstance(value, list) else None
        known, latest = len(self._prefix), self._latest
        continues = bool(latest) and value[known : known + 1] == "," and value.startswith(self._prefix)
        added = "[" + value[known + 1 :] if continues else value
        # What extends the last prompt has seldom come before, so it is not looked up.
        if (continues or not latest) and (plain := read_plain(added)):
            messages = plain[0]
            if messages and messages[0] == self.reply:
                messages[0] = self.reply
            for message in messages:
                self.noted(message)
        elif (items := items_of(added)) is not None:
            messages = [self._known.get(text := bytes(item)) or self.once(text, _from_json, text) for item in items]
        else:
            loosely = as_recorded(value)
            return self.read(loosely) if isinstance(loosely, list) else None
        self._latest = extend(latest.copy() if continues else [], messages)
        self._prefix = value.rstrip()[:-1]
        return self._latest

    def once(self, key: Hashable, read: Callable[..., Message], *recorded: Any) -> Message:
        if (message := self._known.get(key)) is None:
            message = self._known[key] = self.noted(read(*recorded))
        return message

    def noted(self, message: Message) -> Message:
        for part in message.parts:
            # A tool may shorten its own output, and then the model saw the mark too.
            flaw = part.content[-1:] in _MARK_ENDS and flaw_of(part.content)
            if flaw and (flaw == "no_content" or part.type != "tool_result"):
                self.flaws[message] = flaw
        return message

    def flaw_in(self, messages: list[Message]) -> str | None:
        return next(filter(None, map(self.flaws.get, messages)), None) if self.flaws else None


def _from_json(text: bytes) -> Message:
    spelled = text.decode()
    return plain[0][0] if (plain := read_plain(f"[{spelled}]")) else read_message(as_recorded(spelled))
