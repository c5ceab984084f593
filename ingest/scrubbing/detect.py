"""One pass of hyperscan finds every place that is worth a look, and a reader in Python looks at each."""

import re
import threading
from functools import cache, lru_cache

from replaygate.ingest.scrubbing import fields, forms, prose, tables
from replaygate.ingest.scrubbing.roles import role_of, words_of
from replaygate.ingest.scrubbing.scan import Reader, Scan
from replaygate.schemas.config.scrub import ScrubConfig


class Detector:
    """Safe to share between threads."""

    def __init__(self, config: ScrubConfig) -> None:
        self._trigger = fields.trigger(config)
        self._patterns = [re.compile(pattern) for pattern in config.patterns]
        self._own_roles = {words_of(key): "listed" for key in config.keys}
        self._own_roles |= {words_of(key): "kept" for key in config.keep_keys}
        self._role = lru_cache(maxsize=8192)(self._configured_role) if self._own_roles else role_of

    def scan(self, text: str, narrow: bytes) -> Scan:
        """`narrow` is the text, or as much of its beginning as is to be searched, narrowed."""
        engine, scan = _engine(self._trigger), Scan(text)
        readers = [*engine.readers, fields.Fields(self._role).read, tables.Tables(self._role).read]
        for reader, end in engine.hits(narrow):
            readers[reader](scan, end)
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
    def __init__(self, field_trigger: str) -> None:
        import hyperscan

        triggers: list[tuple[str, Reader]] = [
            *forms.readers(),
            *((("" if cased else "(?i)") + re.escape(cue), read) for cue, cased, read in prose.readers()),
        ]
        self.readers = [read for _, read in triggers]
        patterns = [pattern.encode() for pattern, _ in triggers] + [field_trigger.encode(), tables.TRIGGER.encode()]
        self._database = hyperscan.Database()
        self._database.compile(expressions=patterns, ids=list(range(len(patterns))), flags=0)
        self._lock = threading.Lock()

    def hits(self, narrow: bytes) -> list[tuple[int, int]]:
        """Each reader's number, with the end of its trigger, in the order of the text."""
        hits: list[tuple[int, int]] = []
        with self._lock:  # The database has one scratch space.
            self._database.scan(narrow, lambda reader, _start, end, _flags, _context: hits.append((reader, end)))
        return hits


_engine = cache(_Engine)
