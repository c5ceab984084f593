"""One pass of hyperscan finds every place that is worth a look, and a reader in Python looks at each."""

import re
import threading
from functools import cache, lru_cache
from typing import Any

from replaygate.ingest.scrubbing import answers, credentials, fields, forms, names, numerals, prose, streets, tables
from replaygate.ingest.scrubbing.folding import narrowed
from replaygate.ingest.scrubbing.roles import LAST_WORDS, role_of, words_of
from replaygate.ingest.scrubbing.scan import Cue, Reader, Scan
from replaygate.schemas.config.scrub import ScrubConfig

_JSON_KEY, _OTHER_KEY, _HEADER, _FIRST_CUE = range(4)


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
        engine, scan = _engine(self._last_words), Scan(text)
        keys, cues = fields.Fields(self._role), engine.cues
        for number, end in engine.hits(narrow):
            if number == _JSON_KEY:
                keys.read_json(scan, end)
            elif number == _OTHER_KEY:
                keys.read(scan, end)
            elif number == _HEADER:
                tables.read(self._role, scan, end)
            elif end > scan.read_to:
                length, read, detail = cues[number - _FIRST_CUE]
                if not length or not narrow[end - length - 1 : end - length].isalnum():
                    read(scan, end, detail)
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
    """Literal patterns compile and run several times faster than any others, so words are spelled out."""

    def __init__(self, last_words: frozenset[str]) -> None:
        import hyperscan

        patterns = [(tables.TRIGGER.encode(), _HEADER), (fields.TRIGGER.encode(), _OTHER_KEY)]
        for ending in fields.endings(last_words):
            patterns += [(b'(?i)%s":' % ending, _JSON_KEY), (b"(?i)%s:" % ending, _OTHER_KEY)]
        self.cues: list[tuple[int, Reader, Any]] = []
        """Each with the length of its phrase, which must begin a word."""
        for cue in _cues():
            if cue.is_phrase:
                pattern = (b"" if cue.trigger[0].isupper() else b"(?i)") + re.escape(narrowed(cue.trigger))
            else:
                pattern = cue.trigger.encode()
            patterns.append((pattern, _FIRST_CUE + len(self.cues)))
            self.cues.append((len(cue.trigger) * cue.is_phrase, cue.read, cue.detail))
        self._database = hyperscan.Database()
        self._database.compile(expressions=[p for p, _ in patterns], ids=[number for _, number in patterns], flags=0)
        self._lock = threading.Lock()

    def hits(self, narrow: bytes) -> list[tuple[int, int]]:
        """Each reader's number, with the end of its trigger, in the order of the text."""
        hits: list[tuple[int, int]] = []
        with self._lock:  # The database has one scratch space.
            self._database.scan(narrow, lambda reader, _start, end, _flags, _context: hits.append((reader, end)))
        return hits


def _cues() -> list[Cue]:
    return [*forms.CUES, *numerals.CUES, *streets.CUES, *credentials.CUES, *prose.cues(), *answers.CUES, *names.cues()]


_engine = cache(_Engine)
