"""Reads lists that were flattened into one attribute per field, such as `llm.input_messages.3.message.role`."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

from msgspec import Struct

from replaygate.ingest.reading.draft import Draft
from replaygate.ingest.reading.shapes import extend
from replaygate.schemas.jsontext import dumps
from replaygate.schemas.messages import Message

Fields = dict[str, Any]

_PLACE = re.compile(r"([0-9]{1,9})\.?(.*)", re.DOTALL)
_NO_RESULT = Message("tool", ())


class _Prompt(Struct):
    keys: list[str]
    values: list[Any]
    messages: list[Message]
    texts: list[str]
    """The longest values, which are those that a limit would have cut."""
    indexes: int = 0
    gap: str | None = None


def take_list(attributes: Fields, prefix: str) -> dict[int, Fields]:
    """Remove the attributes under a prefix, and return their fields by index, in order."""
    keys = keys_under(attributes, prefix)
    return _grouped(keys, map(attributes.pop, keys), prefix) if keys else {}


def take_prompt(draft: Draft, prefix: str, read: Callable[[Fields], Message]) -> None:
    """Only what a prompt adds to the one before it is read."""
    if not (keys := keys_under(draft.attributes, prefix)):
        return
    values = list(map(draft.attributes.pop, keys))
    before: _Prompt = draft.history.flattened.get(prefix) or _NO_PROMPT
    known = len(before.keys)
    continues = keys[:known] == before.keys and values[:known] == before.values
    items = _grouped(keys[known:], values[known:], prefix) if continues else {}
    if not items or min(items) < before.indexes:
        before, known, items = _NO_PROMPT, 0, _grouped(keys, values, prefix)
    added = [draft.history.once(dumps(fields), read, fields) for fields in items.values()]
    longest = before.texts
    for value in values[known:]:
        if type(value) is str and (not longest or len(value) >= len(longest[0])) and value not in longest:
            longest = [longest[0], value] if longest and len(value) == len(longest[0]) else [value]
    prompt = _Prompt(keys, values, extend(before.messages.copy(), added), longest, max(items) + 1, before.gap)
    if prompt.indexes > before.indexes + len(items):
        prompt.gap = "attribute_limit"
    elif _NO_RESULT in added:
        prompt.gap = prompt.gap or "missing_history"
    draft.history.flattened[prefix] = prompt
    gap = "attribute_limit" if draft.dropped_attributes else prompt.gap
    if not gap and any(draft.is_cut(text, len(longest) > 1) for text in longest):
        gap = "cut_short"
    draft.offer_prompt(prompt.messages, gap)


def keys_under(attributes: Fields, prefix: str) -> list[str]:
    # Comparing is cheaper than `startswith`, and these are the keys in which a digit follows the prefix.
    first, past = prefix + "0", prefix + ":"
    return [key for key in attributes if first <= key < past]


def _grouped(keys: list[str], values: Iterable[Any], prefix: str) -> dict[int, Fields]:
    items: dict[int, Fields] = {}
    for key, value in zip(keys, values, strict=True):
        index, field = _place(key, len(prefix))
        if index in items:
            items[index][field] = value
        else:
            items[index] = {field: value}
    return items if len(items) == 1 else dict(sorted(items.items()))


@lru_cache(maxsize=8192)
def _place(key: str, start: int) -> tuple[int, str]:
    match = _PLACE.match(key, start)
    return (int(match[1]), match[2]) if match else (0, key)


_NO_PROMPT = _Prompt([], [], [], [])
