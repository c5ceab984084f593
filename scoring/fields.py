"""Tells the fields that carry a decision from prose, and compares values on the former."""

from collections.abc import Sequence
from typing import Any

from replaygate.schemas.jsontext import canonical, parsed
from replaygate.schemas.tool_names import words_of

_PROSE_KEYS = frozenset(
    "thought thoughts summary reason reasoning rationale explanation justification comment comments note notes "
    "description message body analysis".split()
)
_LONGEST_LABEL_WORDS = 12


def is_prose(key: str, value: Any) -> bool:
    """Text under a key that names prose, unless it is one word such as an enum's; or any long text."""
    if not isinstance(value, str):
        return False
    words = len(value.split(maxsplit=_LONGEST_LABEL_WORDS))
    return words > _LONGEST_LABEL_WORDS or (words > 1 and not _PROSE_KEYS.isdisjoint(words_of(key)[-1:]))


def decision_fields(value: Any) -> Any:
    """The value without prose and nulls, and with 2.0 as 2."""
    if isinstance(value, dict):
        return {k: decision_fields(v) for k, v in value.items() if v is not None and not is_prose(k, v)}
    if isinstance(value, list):
        return list(map(decision_fields, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value


def fingerprint(name: str, arguments: str, match_on: Sequence[str] | None = None) -> str:
    """Equal for two calls that mean the same, however their arguments were serialised."""
    value = parsed(arguments)
    if match_on is not None and isinstance(value, dict):
        return f"{name}({canonical({key: decision_fields(value.get(key)) for key in match_on})})"
    return f"{name}({canonical(decision_fields(value))})"
