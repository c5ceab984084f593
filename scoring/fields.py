"""Tells the fields that carry a decision from prose, and compares values on the former."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from replaygate.schemas.jsontext import canonical, parsed
from replaygate.schemas.tool_names import words_of

_ALWAYS_PROSE = frozenset("thought thoughts thinking summary reasoning rationale explanation justification".split())
_PROSE_UNLESS_ONE_WORD = frozenset(
    "analysis answer body comment comments description details feedback message note notes reason remarks reply "
    "response subject text".split()
)
_NEVER_PROSE = frozenset("address cmd code command expression filter name path pattern script sql statement".split())
_INCIDENTAL = frozenset({"confidence", "idempotency key", "idempotency token", "nonce"})
_ORDERED = frozenset(
    "args argv cmd columns command commands coordinates flights itinerary legs lines messages operations order path "
    "priority ranked ranking route row rows segments sequence sort steps stops values waypoints".split()
)
_RANKED = frozenset("ordered ranked sort sorted top".split())
_LONGEST_LABEL_WORDS = 12
_CODE = re.compile(r"[{}\\]|&&|\w\s?==?\s?\S|\s--\w|^\s*(?:SELECT|INSERT|UPDATE|DELETE|WITH)\s")


class Hints(NamedTuple):
    """Keys about which a tool's schema or the user knows better than their names suggest."""

    enums: frozenset[str] = frozenset()
    ordered: tuple[str, ...] = ()
    unordered: tuple[str, ...] = ()
    labels: frozenset[str] = frozenset()
    """Short phrases that the agent's instructions put in quotes: choices, whatever key they stand under."""


NO_HINTS = Hints()


def is_prose(key: str, value: Any, hints: Hints = NO_HINTS) -> bool:
    """Text under a key that names prose, or long text that is not code."""
    if not isinstance(value, str) or key in hints.enums or value in hints.labels:
        return False
    noun = _spoken(key).rpartition(" ")[2]
    words = len(value.split(maxsplit=_LONGEST_LABEL_WORDS))
    is_wordy = words != 1 if noun in _PROSE_UNLESS_ONE_WORD else words > _LONGEST_LABEL_WORDS
    return noun in _ALWAYS_PROSE or (is_wordy and noun not in _NEVER_PROSE and not _CODE.search(value[:500]))


def with_prose_of(expected: Any, actual: Any, hints: Hints = NO_HINTS, key: str = "") -> Any:
    """`actual` with the expected wording wherever that is prose, however tersely `actual` puts it."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        return {name: with_prose_of(expected.get(name), own, hints, name) for name, own in actual.items()}
    return expected if key and isinstance(actual, str) and is_prose(key, expected, hints) else actual


def decision_fields(value: Any, hints: Hints = NO_HINTS, key: str = "") -> Any:
    """The value without prose and nulls, with 2.0 as 2, and with lists sorted unless their order means something."""
    if isinstance(value, dict):
        paired = _paired_lists(value, hints)
        fields = {
            name: decision_fields(own, hints, name)
            for name, own in value.items()
            if name not in paired and own is not None and not is_prose(name, own, hints)
            if _spoken(name) not in _INCIDENTAL
        }
        if paired:
            rows = sorted(zip(*(value[name] for name in paired), strict=True), key=canonical)
            fields |= {name: [decision_fields(row[at], hints) for row in rows] for at, name in enumerate(paired)}
        return fields
    if isinstance(value, list):
        items = [decision_fields(item, hints, key) for item in value if not (key and is_prose(key, item, hints))]
        return items if _is_ordered(key, value, hints) else sorted(items, key=canonical)
    if isinstance(value, str):
        return "".join(value.split()) if key == "expression" else value.strip()
    return int(value) if isinstance(value, float) and value.is_integer() else value


def prose_fields(value: Any, key: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for name, own in value.items():
            yield from prose_fields(own, name)
    elif isinstance(value, list):
        for item in value:
            yield from prose_fields(item, key)
    elif is_prose(key, value):
        yield value


def differences(expected: Any, actual: Any, path: str = "") -> list[str]:
    """The paths at which two values differ. `true` is not 1."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        return [
            found
            for key in sorted(expected.keys() | actual.keys())
            for found in differences(expected.get(key), actual.get(key), f"{path}.{key}" if path else key)
        ]
    return [] if canonical(expected) == canonical(actual) else [path or "the value"]


@lru_cache(maxsize=256)
def spelled_one_way(arguments: str) -> str:
    """Matching and several scorers each ask this of every call of a trial."""
    return canonical(parsed(arguments or "{}"))


def fingerprint(name: str, arguments: str, match_on: Sequence[str] | None = None) -> str:
    """Equal for two calls that mean the same, however their arguments were serialised."""
    return f"{name}({canonical(decisive(parsed(arguments), match_on))})"


def decisive(arguments: Any, match_on: Sequence[str] | None, hints: Hints = NO_HINTS) -> Any:
    """The arguments that the user named, prose or not; or else the decision fields."""
    if match_on is not None and isinstance(arguments, dict):
        return {key: decision_fields(arguments.get(key), hints, key) for key in match_on}
    return decision_fields({} if arguments == "" else arguments, hints)


@lru_cache(maxsize=4096)
def _spoken(key: str) -> str:
    return " ".join(words_of(key))


def _is_ordered(key: str, items: list[Any], hints: Hints) -> bool:
    """Bare numbers that are not ids are taken for a point, a range or a series."""
    if key in hints.ordered or key in hints.unordered:
        return key in hints.ordered
    words = _spoken(key).split()
    if not words or words[-1] in _ORDERED or words[0] in _RANKED or words[-1] == "by":
        return True
    return words[-1] != "ids" and all(isinstance(item, int | float | list) for item in items)


def _paired_lists(fields: dict[str, Any], hints: Hints) -> list[str]:
    """Plain lists of one length, such as `item_ids` and `quantities`, whose entries may belong together."""
    lists = sorted(
        key
        for key, own in fields.items()
        if isinstance(own, list) and len(own) > 1 and key not in hints.unordered
        if not isinstance(own[0], dict | list) and not is_prose(key, own[0], hints)
    )
    if len(lists) < 2 or len({len(fields[key]) for key in lists}) > 1:
        return []
    return [] if all(_is_ordered(key, fields[key], hints) for key in lists) else lists
