"""One pass finds every place that is worth a look, and a reader in Python looks at each."""

import re
import threading
from functools import cache, lru_cache
from typing import Any

from replaygate.ingest.scrubbing import (
    answers,
    credentials,
    fields,
    forms,
    lists,
    names,
    numerals,
    prose,
    queries,
    streets,
    tables,
    validation,
)
from replaygate.ingest.scrubbing.databases import database_of
from replaygate.ingest.scrubbing.folding import narrowed
from replaygate.ingest.scrubbing.roles import LAST_WORDS, role_of, words_of
from replaygate.ingest.scrubbing.scan import Cue, Reader, Scan
from replaygate.schemas.config.scrub import ScrubConfig

_JSON_KEY, _OTHER_KEY, _FIRST_CUE = range(3)
_IN_WORDS = frozenset(byte for byte in range(256) if byte > 127 or chr(byte).isalnum())


class Detector:
    """Safe to share between threads."""

    def __init__(self, config: ScrubConfig) -> None:
        self._patterns = [re.compile(pattern) for pattern in config.patterns]
        self._own_roles = {words_of(key): "listed" for key in config.keys}
        self._own_roles |= {words_of(key): "kept" for key in config.keep_keys}
        self._last_words = LAST_WORDS | {own[-1] for own in self._own_roles}
        self._role = lru_cache(maxsize=8192)(self._configured_role) if self._own_roles else role_of

    def scan(self, text: str, narrow: bytes) -> Scan:
        """`narrow` is the text, or as much of its beginning as is to be searched, narrowed."""
        engine, scan = _compiled(self._last_words), Scan(text, self._role)
        keys, cues = fields.Fields(), engine.cues
        read_json = keys.read_json
        for end, number in engine.hits(narrow):
            if number >= _FIRST_CUE:
                if end > scan.read_to:
                    back, read, detail = cues[number]
                    if not back or narrow[end - back] not in _IN_WORDS:
                        read(scan, end, detail)
            elif number == _JSON_KEY:
                read_json(scan, end)
            else:
                keys.read(scan, end)
        for pattern in self._patterns:
            start = 1
            for piece in text[1 : len(narrow)].split("\0"):
                for match in pattern.finditer(piece):
                    at, to = match.span(1 if pattern.groups else 0)
                    scan.add(start + at, start + to, "id")
                start += len(piece) + 1
        return scan

    def _configured_role(self, key: str) -> str | None:
        own = words_of(key)
        return next(filter(None, (self._own_roles.get(own[cut:]) for cut in range(len(own)))), None) or role_of(key)


class _Engine:
    """Literals compile and run several times faster than patterns, and faster still in a database of their own."""

    def __init__(self, last_words: frozenset[str]) -> None:
        from hyperscan import HS_FLAG_CASELESS

        patterns = [(fields.TRIGGER.encode(), _OTHER_KEY, 0)]
        literals = []
        self.cues: dict[int, tuple[int, Reader, Any]] = {}
        """Each with how far back from its end no letter or digit may stand, if it has to begin a word."""
        for number, cue in enumerate(_cues(), _FIRST_CUE):
            if cue.is_phrase:
                literals.append((narrowed(cue.trigger), number, HS_FLAG_CASELESS * cue.trigger.islower()))
            else:
                patterns.append((cue.trigger.encode(), number, 0))
            self.cues[number] = (len(cue.trigger) + 1 if cue.is_phrase else 0, cue.read, cue.detail)
        self._readers = list(range(_FIRST_CUE + len(self.cues)))
        for ending in fields.endings(last_words):
            for colon, reader in ((b'":', _JSON_KEY), (b":", _OTHER_KEY)):
                # Literals that share a number take twice as long to compile.
                literals.append((ending + colon, len(self._readers), HS_FLAG_CASELESS))
                self._readers.append(reader)
        self._databases = [database_of(patterns, literal=False), database_of(literals, literal=True)]
        self._lock = threading.Lock()

    def hits(self, narrow: bytes) -> list[tuple[int, int]]:
        """The end of each trigger and the number of its reader, in the order of the text."""
        hits: list[tuple[int, int]] = []
        add, readers = hits.append, self._readers
        with self._lock:  # A database has one scratch space.
            for database in self._databases:
                database.scan(narrow, lambda number, _start, end, _flags, _context: add((end, readers[number])))
        hits.sort()
        return hits


def _cues() -> list[Cue]:
    readers = (tables, lists, queries, validation, forms, numerals, streets, credentials)
    return [*(cue for reader in readers for cue in reader.CUES), *prose.cues(), *answers.CUES, *names.cues()]


_compiled = cache(_Engine)
