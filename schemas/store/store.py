"""Opens or creates a store."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

import msgspec

from replaygate.schemas.errors import UserError
from replaygate.schemas.store.files import Files, files_at
from replaygate.schemas.store.manifest import Manifest, commit, latest

if TYPE_CHECKING:
    from replaygate.schemas.keys import Keys

T = TypeVar("T")

FORMAT = 1
"""Goes up whenever a table gains a column."""
HEADER_FILE = "store.json"
_READ_ATTEMPTS = 10


class Header(msgspec.Struct):
    format: int
    wrapped_key: bytes = b""


class NoStoreError(UserError):
    pass


class Store:
    def __init__(self, location: str, *, create: bool = False) -> None:
        self.files: Files = files_at(location)
        try:
            header = self.files.read(HEADER_FILE)
        except (FileNotFoundError, NotADirectoryError):
            if not create:
                raise NoStoreError(
                    f"There is no store at {location}; fill one with `replaygate serve` or `replaygate import`."
                ) from None
            header = self._create()
        try:
            self.header = msgspec.json.decode(header, type=Header)
        except msgspec.DecodeError:
            raise UserError(f"{location}/{HEADER_FILE} is damaged; restore it from a backup.") from None
        if self.header.format > FORMAT:
            raise UserError(f"{location} has format {self.header.format}; upgrade replaygate to open it.")
        if not self.files.names("manifest"):
            # It would pass for an empty store, and compaction would delete its files as orphans.
            raise UserError(f"{location} has lost its manifest folder; restore it from a backup.")

    @cached_property
    def keys(self) -> "Keys":
        """Read on first use: querying tokens needs no key."""
        from replaygate.schemas.keys import key_path, unwrap

        return unwrap(self.header.wrapped_key, key_path())

    def consistently(self, read: Callable[[Manifest], T]) -> T:
        """Read the latest state, and again if compaction removed a file meanwhile."""
        manifest = latest(self.files)
        for _ in range(_READ_ATTEMPTS):
            try:
                return read(manifest)
            except Exception:
                before, manifest = manifest, latest(self.files)
                if {segment.name for segment in before.segments} <= {s.name for s in manifest.segments}:
                    raise
        return read(manifest)

    def _create(self) -> bytes:
        from replaygate.schemas.keys import key_path, new_wrapped_key
        from replaygate.schemas.store.segments import parquet_bytes
        from replaygate.schemas.store.tables import SCHEMAS

        if self.files.folder and key_path().resolve().is_relative_to(self.files.folder):
            raise UserError("The key may not lie inside the store; point REPLAYGATE_KEY_FILE elsewhere.")
        # Another writer may be creating the store too, but it commits no run before the header is there.
        if any("/day=" in name for table in SCHEMAS for name in self.files.names(table)):
            try:
                return self.files.read(HEADER_FILE)
            except FileNotFoundError:
                raise UserError(
                    f"{self.files.location} holds data but no {HEADER_FILE}; restore that file, or use an empty folder."
                ) from None
        header = msgspec.json.encode(Header(FORMAT, new_wrapped_key(key_path())))
        for table, schema in SCHEMAS.items():
            self.files.create(empty_file(table), parquet_bytes(table, schema.empty_table()))
        if self.files.create(empty_file("runs"), parquet_bytes("runs", SCHEMAS["runs"].empty_table())):
            raise UserError(
                f"{self.files.location} overwrites a file when told not to, so writers would lose each other's runs; "
                "use a service that honours If-None-Match."
            )
        commit(self.files, lambda manifest: None if manifest.version else [])
        self.files.create(HEADER_FILE, header)
        return self.files.read(HEADER_FILE)


def empty_file(table: str) -> str:
    """A file without rows, so that a table has columns before it has data."""
    return f"{table}/empty.parquet"
