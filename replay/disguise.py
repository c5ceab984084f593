"""Shows a candidate values where a case has tokens, and turns what it says back into tokens."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING

from msgspec.structs import replace

from replaygate.schemas.case import Case
from replaygate.schemas.shapes import likeness, stand_ins
from replaygate.schemas.texts import texts_of
from replaygate.schemas.tokens import Identifier, restore

if TYPE_CHECKING:
    from replaygate.ingest.scrubbing.scrubber import Scrubber


class Disguise:
    """`real` holds values by token, under `--rehydrate`. Every other token gets a stand-in."""

    def __init__(self, case: Case, scrubber: Callable[[], "Scrubber"], real: Mapping[str, str]) -> None:
        self._case, self._scrubber, self._real = case, scrubber, real
        self._own = {identifier.token for identifier in case.identifiers}
        self._values: dict[str, str] = {}
        self._known: list[Identifier] = []
        self.adopt(case.identifiers)

    def adopt(self, identifiers: Sequence[Identifier]) -> None:
        """Show and hide these too. Tokens that have a value already keep it."""
        new = {identifier.token: identifier for identifier in identifiers if identifier.token not in self._values}
        self._values |= {token: self._real[token] for token in new if token in self._real}
        if unknown := [identifier for token, identifier in new.items() if token not in self._real]:
            self._values |= stand_ins(unknown, self._text, self._values)
        self._known += [replace(identifier, value=self._values[token]) for token, identifier in new.items()]

    def show(self, text: str) -> str:
        return restore(text, self._values)

    def hide(self, texts: Sequence[str]) -> tuple[dict[str, str], list[Identifier]]:
        """The texts that change, with what they become; and the identifiers that the case does not hold.

        What stands in the case in clear stays in clear, or an answer would not match its own prompt.
        """
        changes, found = self._scrubber().scrub_texts(texts, self._known, exempt=self._is_in_clear)
        return changes, [self._without_value(i) for token, i in found.items() if token not in self._own]

    def _is_in_clear(self, value: str) -> bool:
        """Not within a longer word, as `eric` is in `generic`. An escape such as `\\n` may come before it."""
        if value not in self._text:
            return False
        spelled = re.escape(value)
        return bool(re.search(rf"{spelled}(?<![^\\][A-Za-z0-9]{spelled})(?![A-Za-z0-9])", self._text))

    def _without_value(self, identifier: Identifier) -> Identifier:
        """Another spelling of a known value gets its likeness, which this scrubber's key may not give."""
        own, shape = likeness(identifier.value or "", identifier.kind, b""), identifier.shape
        for known in self._known:
            if likeness(known.value or "", known.kind, b"") == own:
                shape = "".join((shape.partition("~")[0], *known.shape.partition("~")[1:]))
        return replace(identifier, value=None, shape=shape)

    @cached_property
    def _text(self) -> str:
        return "\0".join(dict.fromkeys(chain.from_iterable(map(texts_of, self._case.runs))))
