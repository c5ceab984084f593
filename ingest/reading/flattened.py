"""Reads lists that were flattened into one attribute per field, such as `llm.input_messages.3.message.role`."""

from collections.abc import Callable
from typing import Any

from replaygate.ingest.reading.draft import Draft
from replaygate.ingest.reading.shapes import extend
from replaygate.schemas.jsontext import dumps
from replaygate.schemas.messages import Message

Fields = dict[str, Any]

_LONGEST_INDEX = 9


def take_list(attributes: Fields, prefix: str) -> dict[int, Fields]:
    """Remove the attributes under a prefix, and return their fields by index, in order."""
    items: dict[str, Fields] = {}
    start = len(prefix)
    for key in [key for key in attributes if key.startswith(prefix)]:
        index, _, field = key[start:].partition(".")
        if index in items:
            items[index][field] = attributes.pop(key)
        elif index.isascii() and index.isdigit() and len(index) <= _LONGEST_INDEX:
            items[index] = {field: attributes.pop(key)}
    return {int(index): items[index] for index in sorted(items, key=int)}


def take_prompt(draft: Draft, prefix: str, read: Callable[[Fields], Message]) -> None:
    if not (items := take_list(draft.attributes, prefix)):
        return
    messages, longest, shared = [], "", False
    for fields in items.values():
        key: Any = tuple(fields.items())
        for value in fields.values():
            if not isinstance(value, str):
                key = dumps(fields)
            elif len(value) > len(longest):
                longest, shared = value, False
            elif len(value) == len(longest) and value != longest:
                shared = True
        messages.append(draft.history.once(key, read, fields))
    gap = None
    if draft.dropped_attributes or max(items) >= len(items):
        gap = "attribute_limit"
    elif draft.is_cut(longest, shared):
        gap = "cut_short"
    elif any(message.role == "tool" and not message.parts for message in messages):
        gap = "missing_history"
    draft.offer_prompt(extend([], messages), gap)
