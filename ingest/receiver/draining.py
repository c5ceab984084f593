"""Empties a journal, for a command that must leave no raw value behind."""

import time
from pathlib import Path

from replaygate.ingest.receiver.backlog import Backlog
from replaygate.ingest.receiver.journal import JournalInUse, default_folder, numbered
from replaygate.schemas.config import Config
from replaygate.schemas.store.store import Store

_WAIT_SECONDS = 130
"""A running receiver keeps a trace for two minutes at most."""


def drain(store: Store, config: Config, journal: Path | None = None) -> bool:
    """Whether all that the journal holds now has left it for the store."""
    folder, deadline = journal or default_folder(store), time.monotonic() + _WAIT_SECONDS
    present = list(numbered(folder, "journal").values())
    while any(path.exists() for path in present) and time.monotonic() < deadline:
        try:
            backlog = Backlog(store, config, folder)
        except JournalInUse:
            time.sleep(0.5)
            continue
        try:
            backlog.recover()
        finally:
            backlog.journal.close()
    return not (any(path.exists() for path in present) or numbered(folder, "held") or numbered(folder, "damaged"))
