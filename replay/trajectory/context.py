"""Tells the context of a call, which a replayed agent cannot know, from what the agent's code decided."""

import time
from collections.abc import Iterable
from datetime import datetime
from functools import cached_property
from typing import Any

from replaygate.schemas.jsontext import leaves_of, parsed
from replaygate.schemas.tool_names import words_of

_NOUNS = frozenset(
    "auth client config connection context conversation correlation ctx customer db deps now org request session "
    "settings tenant thread timestamp today token trace user".split()
)
_QUALIFIERS = frozenset("current email id key name".split())
_SHORTEST_ID = 3
"""A placeholder such as user 1 would be found in any result."""
_HOUR, _DAY = 3600, 86400
_LATEST_SECOND = 1e11
"""A larger number counts milliseconds."""


class Context:
    """For whom and when a case first ran. `results` are those of its tools, and are read only if needed."""

    def __init__(self, start_ns: int, results: Iterable[str]) -> None:
        self._start, self._results = start_ns / 1e9, results

    def explains(self, name: str, recorded: Any, given: Any, asked: Iterable[Any]) -> bool:
        """Whether an unchanged agent may give this argument another value than the recorded one.

        Not if it passed on one of the values that the model `asked` for, or now takes it from a tool's result.
        """
        words = words_of(name)
        is_time, nouns = words[-1:] == ["at"], set(words) - _QUALIFIERS
        if not (is_time or (nouns and nouns <= _NOUNS)):
            return False
        if (isinstance(recorded, str) and recorded in asked) or (_may_be_id(given) and str(given) in self._looked_up):
            return False
        return not is_time or self._follows_clock(_seconds(recorded), _seconds(given))

    @cached_property
    def _looked_up(self) -> set[str]:
        return {str(value) for result in self._results for value in leaves_of(parsed(result))}

    def _follows_clock(self, recorded: float | None, given: float | None) -> bool:
        """To within a day, which allows for time zones and for rounding to a date."""
        if recorded is None or given is None or abs(recorded - self._start) < _HOUR:
            return True
        shift, elapsed = given - recorded, time.time() - self._start
        is_another_hour = shift % _HOUR == 0 and shift % _DAY != 0
        return abs(shift - elapsed) < _DAY and not is_another_hour


def _may_be_id(value: Any) -> bool:
    return type(value) in (str, int) and len(str(value)) >= _SHORTEST_ID


def _seconds(value: Any) -> float | None:
    if isinstance(value, int | float):
        return value if value < _LATEST_SECOND else value / 1000
    try:
        return datetime.fromisoformat(value).timestamp()
    except (TypeError, ValueError, OverflowError):
        return None
