"""The manifest says which files make up the store.

Files never change. A writer adds its files, then creates the next numbered manifest; if another writer got
that number first, it looks again. So every reader sees whole runs, each once, and writers need no lock.
"""

import uuid
from collections.abc import Callable
from contextlib import suppress

import msgspec

from replaygate.schemas.errors import UserError
from replaygate.schemas.store.files import Files

KEPT_MANIFESTS = 16

Revision = tuple[str, int]
"""A trace id, and a number that tells this writing of its run from earlier ones."""


class Segment(msgspec.Struct, frozen=True, omit_defaults=True, cache_hash=True):
    """Runs of one day, as one file in each table."""

    name: str
    runs: int
    size: int
    superseded: tuple[Revision, ...] = ()
    """Runs that were written again elsewhere. Views hide them until compaction drops them."""

    @property
    def day(self) -> str:
        return self.name.removeprefix("day=").partition("/")[0]

    def file(self, table: str) -> str:
        return f"{table}/{self.name}.parquet"


class Manifest(msgspec.Struct, frozen=True):
    version: int = 0
    segments: tuple[Segment, ...] = ()
    sweeps: int = 0
    """Counts the times that files which no manifest named were given up for deletion."""
    id: str = ""


class Overtaken(TimeoutError):
    """So many others committed meanwhile that nobody can tell whether this commit counted."""


Change = Callable[[Manifest], list[Segment] | None]


def latest(files: Files) -> Manifest:
    while names := _names(files):
        try:
            return msgspec.json.decode(files.read(names[-1]), type=Manifest)
        except FileNotFoundError:
            continue
        except msgspec.DecodeError:
            raise UserError(f"{files.location}/{names[-1]} is damaged; restore it from a backup.") from None
    return Manifest()


def commit(files: Files, change: Change, basis: Manifest | None = None) -> bool:
    """Make `change(latest)` the store's segments. It returns None to give up.

    Whoever adds segments passes as `basis` a manifest read before their files were written, because a sweep since
    then may have deleted them. False means that nothing has changed. After an OSError the outcome is unknown, so
    the files must stay.
    """
    while True:
        before = latest(files)
        if (basis is not None and basis.sweeps != before.sweeps) or (segments := change(before)) is None:
            return False
        if _follow(files, before, tuple(segments), before.sweeps):
            return True


def fence(files: Files) -> Manifest:
    """Fail every commit of files that exist by now. Those that the result does not name can be deleted."""
    while True:
        before = latest(files)
        with suppress(Overtaken):
            if after := _follow(files, before, before.segments, before.sweeps + 1):
                return after


def _follow(files: Files, before: Manifest, segments: tuple[Segment, ...], sweeps: int) -> Manifest | None:
    """The next manifest, or None if another writer made it first."""
    after = Manifest(before.version + 1, segments, sweeps, uuid.uuid4().hex)
    name, content = f"manifest/{after.version:012}.json", msgspec.json.encode(after)
    unknown = Overtaken("other writers overtook this commit, so its outcome is unknown")
    try:
        # A storage client that sends a request again may find its own first attempt in the way.
        if not files.create(name, content) and files.read(name) != content:
            return None
    except FileNotFoundError:
        raise unknown from None
    names = _names(files)
    if name not in names[-KEPT_MANIFESTS:]:
        # The number may have been free only because others had used it and moved on since.
        raise unknown
    with suppress(OSError):
        for old in names[:-KEPT_MANIFESTS]:
            files.delete(old)
    return after


def _names(files: Files) -> list[str]:
    return sorted(name for name in files.names("manifest") if name.endswith(".json"))
