"""The ledger: every deliberate change to the reference, with its reason. Entries are only ever appended."""

import os
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

import msgspec

from replaygate.replay.documents import as_committed, read_json, write_json
from replaygate.replay.suite import Suite, digest_of
from replaygate.schemas.config import Config
from replaygate.schemas.decision import BASELINE_FORMAT, Baseline
from replaygate.schemas.errors import UserError
from replaygate.schemas.tokens import restore

FORMAT = 1
LEDGER_FILE = "ledger.json"

Event = Literal["baseline", "promote", "cycle"]


class Entry(msgspec.Struct, kw_only=True, omit_defaults=True):
    at: datetime
    event: Event
    reason: str
    suite_hash: str
    mode: str | None = None
    file: str | None = None
    sha256: str | None = None


class Ledger(msgspec.Struct):
    format: int = FORMAT
    entries: list[Entry] = msgspec.field(default_factory=list)


def entries_in(folder: Path) -> list[Entry]:
    path = folder / LEDGER_FILE
    return read_json(path, Ledger, FORMAT).entries if path.exists() else []


def without_identifiers(text: str, config: Config) -> str:
    """For what people type into a file that is committed."""
    from replaygate.ingest.scrubbing.scrubber import Scrubber  # A gate starts without it.

    changes, found = Scrubber(os.urandom(32), config.scrub).scrub_texts([text])
    return restore(changes.get(text, text), {token: f"<{own.kind}>" for token, own in found.items()})


def record(suite: Suite, event: Event, reason: str, *, file: str | None = None, mode: str | None = None) -> None:
    entry = Entry(
        at=datetime.now(UTC).replace(microsecond=0),
        event=event,
        reason=reason,
        suite_hash=suite.hash,
        mode=mode,
        file=file,
        sha256=digest_of(as_committed(suite.folder / file)) if file else None,
    )
    write_json(suite.folder / LEDGER_FILE, Ledger(entries=[*entries_in(suite.folder), entry]))


def approvals(suite: Suite, mode: str | None = None) -> list[Entry]:
    """Those of this gate set, oldest first."""
    own = (entry for entry in entries_in(suite.folder) if entry.event == "baseline" and entry.suite_hash == suite.hash)
    return [entry for entry in own if mode in (None, entry.mode)]


def approve(suite: Suite, baseline: Baseline, reason: str) -> Path:
    """Each baseline gets a file of its own, so that earlier ones stay readable."""
    file = f"baselines/{len(entries_in(suite.folder)) + 1:04}-{baseline.candidate.mode}.json"
    write_json(suite.folder / file, baseline)
    record(suite, "baseline", reason, file=file, mode=baseline.candidate.mode)
    return suite.folder / file


def approved_baseline(suite: Suite, mode: str) -> Baseline | None:
    """The latest for this gate set and mode. Refuses one that was changed after its approval."""
    if not (own := approvals(suite, mode)):
        return None
    path = suite.folder / str(own[-1].file)
    if not path.is_file() or digest_of(as_committed(path)) != own[-1].sha256:
        raise UserError(f"{path} does not match the ledger; restore it, or run `replaygate baseline --reason`.")
    return read_json(path, Baseline, BASELINE_FORMAT)
