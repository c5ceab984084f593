"""Reads each message of a trace once, although every model span repeats the history."""

from typing import Any

from replaygate.ingest.reading.shapes import read_message
from replaygate.schemas.jsontext import parsed
from replaygate.schemas.messages import Message


class History:
    def __init__(self) -> None:
        self._prefix = ""
        self._messages: list[Message] = []

    def read(self, value: Any) -> list[Message] | None:
        """The messages of a list, or of its JSON text. None if it is neither, as when it was cut short."""
        if not isinstance(value, str):
            return list(map(read_message, value)) if isinstance(value, list) else None
        known = len(self._prefix)
        continues = bool(self._messages) and value.startswith(self._prefix) and value[known : known + 1] == ","
        items = parsed("[" + value[known + 1 :] if continues else value)
        if not isinstance(items, list):
            return None
        self._messages = (self._messages if continues else []) + list(map(read_message, items))
        self._prefix = value.rstrip()[:-1]
        return self._messages
