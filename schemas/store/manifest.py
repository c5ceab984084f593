"""The manifest says which files make up the store.

Files never change. A writer adds its files, then creates the next numbered manifest; if another writer got
that number first, it looks again. So every reader sees whole runs, each once, and writers need no lock.
"""

from collections.abc import Callable

import msgspec

from replaygate.schemas.store.files import Files

KEPT_MANIFESTS = 16

Revision = tuple[str, int]
"""A trace id, and a number that tells this writing of its run from earlier ones."""


class Segment(msgspec.Struct, frozen=True, omit_defaults=True):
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


def latest(files: Files) -> Manifest:
    while names := _names(files):
        try:
            return msgspec.json.decode(files.read(names[-1]), type=Manifest)
        except FileNotFoundError:
            continue
    return Manifest()


def commit(files: Files, change: Callable[[Manifest], list[Segment] | None]) -> bool:
    """Make `change(latest)` the store's segments. It returns None to give up, and then nothing has changed."""
    while (segments := change(before := latest(files))) is not None:
        after = Manifest(before.version + 1, tuple(segments))
        name = f"manifest/{after.version:012}.json"
        if not files.create(name, msgspec.json.encode(after)):
            continue
        names = _names(files)
        if name not in names[-KEPT_MANIFESTS:]:
            # The number may have been free only because others had used it and moved on since.
            raise TimeoutError("other writers overtook this commit, so its outcome is unknown")
        for old in names[:-KEPT_MANIFESTS]:
            files.delete(old)
        return True
    return False


def _names(files: Files) -> list[str]:
    return sorted(name for name in files.names("manifest") if name.endswith(".json"))
