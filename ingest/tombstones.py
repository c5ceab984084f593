"""Remembers which tokens were forgotten, so that a journal, a retry or a second import cannot bring them back."""

import re
import time
from collections.abc import Collection

import msgspec
from msgspec.structs import replace

from replaygate.schemas.store.files import Files
from replaygate.schemas.tokens import Identifier
from replaygate.schemas.trace import Trace

_FOLDER = "forgotten"
_SHARED_KINDS = {"name", "birth_date", "postcode", "address", "ip"}


class Tombstone(msgspec.Struct):
    format: int
    time_ns: int
    tokens: list[str]


class Tombstones:
    def __init__(self, files: Files) -> None:
        self._files = files
        self._names: set[str] = set()
        self._times: dict[str, int] = {}

    def add(self, tokens: Collection[str]) -> None:
        now = time.time_ns()
        self._files.write(f"{_FOLDER}/{now}.json", msgspec.json.encode(Tombstone(1, now, sorted(tokens))))

    def refresh(self) -> bool:
        """Whether something was forgotten since the last call."""
        new = {name for name in self._files.names(_FOLDER) if name.endswith(".json")} - self._names
        for name in sorted(new):
            tombstone = msgspec.json.decode(self._files.read(name), type=Tombstone)
            self._times |= dict.fromkeys(tombstone.tokens, tombstone.time_ns)
        self._names |= new
        return bool(new)

    def applied(self, trace: Trace, identifiers: list[Identifier]) -> list[Identifier]:
        """Without what was forgotten after the trace began. A person who comes back later is recorded anew."""
        if not self._times:
            return identifiers
        began = trace.spans[0].start_ns
        forgotten = [i for i in identifiers if self._times.get(i.token, -1) > began]
        if len(forgotten) == 1 and not is_personal(forgotten[0]):
            return identifiers  # A namesake.
        return [replace(i, value=None) if i in forgotten else i for i in identifiers]


def is_personal(identifier: Identifier) -> bool:
    """Whether two people hardly have it in common by chance, as they may a name or a card's last digits."""
    return identifier.kind not in _SHARED_KINDS and not re.match("9{1,4}~", identifier.shape)
