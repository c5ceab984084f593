"""Where a store's files lie. Every write is atomic and durable."""

import os
import uuid
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from replaygate.schemas.errors import UserError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


class Files(Protocol):
    """Names are relative and use `/`. Failures are OSError; a missing file is FileNotFoundError."""

    location: str
    folder: Path | None
    """The store's folder, if it is on this machine."""

    def read(self, name: str) -> bytes: ...

    def open(self, name: str) -> Any:
        """Something that `pyarrow.parquet.ParquetFile` can read parts of."""

    def write(self, name: str, content: bytes) -> None: ...

    def create(self, name: str, content: bytes) -> bool:
        """Write unless the file exists. Of several writers at once, exactly one gets True."""

    def delete(self, name: str) -> None:
        """A missing file is no error."""

    def names(self, prefix: str) -> dict[str, float]:
        """Every file below a folder, with the time it was written."""

    def scan(self, connection: "DuckDBPyConnection", names: Sequence[str]) -> str:
        """A SQL table expression, valid on the connection, over these Parquet files."""


class LocalFiles:
    def __init__(self, folder: Path) -> None:
        self._root = folder.expanduser().resolve()
        self.folder: Path | None = self._root
        self.location = str(self._root)

    def read(self, name: str) -> bytes:
        return (self._root / name).read_bytes()

    def open(self, name: str) -> str:
        return str(self._root / name)

    def write(self, name: str, content: bytes) -> None:
        write_durably(self._root / name, content)

    def create(self, name: str, content: bytes) -> bool:
        return write_durably(self._root / name, content, replace=False)

    def delete(self, name: str) -> None:
        (self._root / name).unlink(missing_ok=True)

    def names(self, prefix: str) -> dict[str, float]:
        found = {}
        for path in (self._root / prefix).rglob("*.*"):
            with suppress(FileNotFoundError):
                found[path.relative_to(self._root).as_posix()] = path.stat().st_mtime
        return found

    def scan(self, connection: "DuckDBPyConnection", names: Sequence[str]) -> str:
        paths = ", ".join(sql_string(f"{self.location}/{name}") for name in names)
        return f"read_parquet([{paths}], hive_partitioning = false)"


def files_at(location: str) -> Files:
    if "://" in location:
        raise UserError(f"{location} is not a folder; give --store a path.")
    return LocalFiles(Path(location))


def sql_string(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def write_durably(path: Path, content: bytes, *, replace: bool = True, mode: int = 0o666) -> bool:
    """Make the whole file appear at once, and survive a power cut. False if it exists and may not be replaced."""
    make_folder(path.parent)
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT, mode), "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        (os.replace if replace else os.link)(draft, path)
    except FileExistsError:
        return False
    finally:
        draft.unlink(missing_ok=True)
    sync_folder(path.parent)
    return True


def make_folder(folder: Path) -> None:
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        sync_folder(folder.parent)


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
