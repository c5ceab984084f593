"""Keeps scrubbed replies and results between commands, in the user's cache folder."""

import hashlib
import os
import sqlite3
import time
from contextlib import suppress
from typing import Any

import msgspec

from replaygate.schemas.caches import cache_folder

FORMAT = 1


class Cache:
    """Losing an entry only costs a request, so a cache that cannot be used behaves as an empty one."""

    def __init__(self, hours: float) -> None:
        self._oldest = time.time() - hours * 3600
        self._database: sqlite3.Connection | None = None
        folder = cache_folder()
        if hours:
            with suppress(OSError, sqlite3.Error):
                folder.mkdir(parents=True, exist_ok=True, mode=0o700)
                self._database = sqlite3.connect(folder / f"replays-{FORMAT}.sqlite", isolation_level=None)
        self._execute("PRAGMA journal_mode = WAL")
        self._execute("PRAGMA synchronous = OFF")
        self._execute("CREATE TABLE IF NOT EXISTS entries (scope, key, at, value, UNIQUE (scope, key))")
        self._execute("CREATE INDEX IF NOT EXISTS by_age ON entries (at)")
        self._execute("DELETE FROM entries WHERE at < ?", self._oldest)

    def get(self, scope: str, key: str) -> Any:
        rows = self._execute("SELECT value FROM entries WHERE scope = ? AND key = ?", scope, key)
        return msgspec.json.decode(rows[0][0]) if rows else None

    def put(self, scope: str, key: str, value: Any) -> None:
        self._execute("REPLACE INTO entries VALUES (?, ?, ?, ?)", scope, key, time.time(), msgspec.json.encode(value))

    def clear(self, scope: str) -> None:
        self._execute("DELETE FROM entries WHERE scope = ?", scope)

    def close(self) -> None:
        if self._database:
            self._database.close()

    def _execute(self, sql: str, *parameters: object) -> list[Any]:
        with suppress(sqlite3.Error):
            return self._database.execute(sql, parameters).fetchall() if self._database else []
        return []


def key_of(*parts: Any) -> str:
    """Covers the providers' addresses too, and the headers by which a gateway routes: either may change the model."""
    routes = ("BASE_URL", "CUSTOM_HEADERS")
    servers = [os.environ.get(f"{provider}_{route}") for provider in ("OPENAI", "ANTHROPIC") for route in routes]
    return hashlib.sha256(msgspec.json.encode([servers, parts])).hexdigest()[:32]
