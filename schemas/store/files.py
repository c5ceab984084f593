"""Where a store's files lie. Every write is atomic and durable."""

import glob
import os
import uuid
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from replaygate.schemas.errors import UserError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

OWN_FOLDER = ".replaygate"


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
        """Write unless the file exists. Of several writers at once, exactly one gets True.

        After an OSError the file may or may not have been written.
        """

    def delete(self, name: str) -> None:
        """A missing file is no error."""

    def names(self, prefix: str) -> dict[str, float]:
        """Every file below a folder, with the time it was written."""

    def attach(self, connection: "DuckDBPyConnection") -> str:
        """Let DuckDB read the files, and return the path under which it finds them."""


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
        for folder, _, names in os.walk(self._root / prefix, onerror=_unless_missing):
            inside = Path(folder).relative_to(self._root).as_posix()
            for name in names:
                with suppress(FileNotFoundError):
                    found[f"{inside}/{name}".removeprefix("./")] = Path(folder, name).stat().st_mtime
        return found

    def attach(self, connection: "DuckDBPyConnection") -> str:
        return glob.escape(self.location)


def _unless_missing(error: OSError) -> None:
    """A folder that cannot be listed must not pass for an empty one."""
    if not isinstance(error, FileNotFoundError):
        raise error


def files_at(location: str) -> Files:
    scheme, is_url, _ = location.partition("://")
    if not location.strip():
        raise UserError("The store's location is empty; give --store or REPLAYGATE_STORE a folder or an s3:// URL.")
    if not is_url:
        return LocalFiles(Path(location))
    if scheme.lower() != "s3":
        raise UserError(
            f"A store cannot be at a {scheme}:// URL; give a folder, or s3://BUCKET/PREFIX "
            "with AWS_ENDPOINT_URL for a service other than Amazon's."
        )
    from replaygate.schemas.store.s3 import S3Files

    return S3Files(location)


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
    """Create it durably. `.replaygate` holds production data, so it tells git to ignore it."""
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        sync_folder(folder.parent)
    if folder.name == OWN_FOLDER and not (ignore := folder / ".gitignore").exists():
        ignore.write_text("*\n")


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
