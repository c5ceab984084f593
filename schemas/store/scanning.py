"""Lets DuckDB's own Parquet reader scan remote files, with no extension to download."""

from datetime import UTC, datetime
from typing import Any

from duckdb import DuckDBPyConnection
from fsspec import AbstractFileSystem

from replaygate.schemas.store.ranges import Blocks, RangedFile, ReadRange

_ROOT = "replaygate://store"
_BLOCK_BYTES = 2 << 20
_KEPT_BLOCKS = 64
# Threads spend most of a remote scan waiting for replies.
_FEWEST_THREADS = 8


def attach(connection: DuckDBPyConnection, read_range: ReadRange) -> str:
    connection.register_filesystem(_FileSystem(Blocks(read_range, _BLOCK_BYTES, _KEPT_BLOCKS)))
    connection.execute(f"SET threads = greatest(current_setting('threads'), {_FEWEST_THREADS})")
    return _ROOT


class _FileSystem(AbstractFileSystem):  # type: ignore[misc]
    protocol = "replaygate"
    cachable = False

    def __init__(self, blocks: Blocks) -> None:
        super().__init__()
        self._blocks = blocks

    def glob(self, path: str, **options: Any) -> list[str]:
        """The manifest named the file, so the bucket need not be asked."""
        return [self._strip_protocol(path)]

    def info(self, path: str, **options: Any) -> dict[str, Any]:
        return {"name": path, "type": "file", "size": self._blocks.size(_name(path))}

    def modified(self, path: str) -> datetime:
        return datetime.fromtimestamp(0, UTC)

    def _open(self, path: str, mode: str = "rb", **options: Any) -> RangedFile:
        return RangedFile(self._blocks, _name(path))


def _name(path: str) -> str:
    return path.partition("store/")[2]
