"""Keeps acknowledged requests, compressed and encrypted, until their runs are in the store.

A file is `RGJ1`, then frames: a 4-byte length, and that many sealed bytes (the signal's initial, then the
request in zstd).
"""

import fcntl
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import zstandard
from cryptography.exceptions import InvalidTag

from replaygate.ingest.otlp import Signal
from replaygate.schemas.errors import UserError
from replaygate.schemas.keys import Cipher
from replaygate.schemas.store.files import make_folder, write_durably

_MAGIC = b"RGJ1"


class Journal:
    """Not thread-safe."""

    def __init__(self, folder: Path, cipher: Cipher) -> None:
        make_folder(folder)
        self._folder, self._cipher = folder, cipher
        self._lock = (folder / "lock").open("w")
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(f"Another receiver uses the journal {folder}; stop it or pass --journal.") from None
        self._file: BinaryIO | None = None
        self.position = max(self._files(), default=0) + 1
        """The number of the file that takes the next request."""

    def replay(self) -> Iterator[tuple[int, Signal, bytes]]:
        for position, path in sorted(self._files().items()):
            with path.open("rb") as file:
                if file.read(len(_MAGIC)) != _MAGIC:
                    raise UserError(f"{path} is from a newer replaygate; upgrade to recover it.")
                while length := int.from_bytes(file.read(4)):
                    try:
                        frame = self._cipher.open(file.read(length))
                    except (InvalidTag, ValueError):
                        break  # Cut off by a crash, so it was never acknowledged.
                    yield position, "logs" if frame[:1] == b"l" else "traces", zstandard.decompress(frame[1:])

    def append(self, signal: Signal, body: bytes) -> None:
        frame = self._cipher.seal(signal[:1].encode() + zstandard.compress(body, 1))
        try:
            if self._file is None:
                path = self._folder / f"{self.position:012}.journal"
                write_durably(path, _MAGIC)
                self._file = path.open("ab")
            self._file.write(len(frame).to_bytes(4) + frame)
            self._file.flush()
            os.fsync(self._file.fileno())
        except OSError:
            self.rotate()
            raise

    def rotate(self) -> None:
        if (file := self._file) is not None:
            self._file, self.position = None, self.position + 1
            file.close()

    def release(self, before: int) -> None:
        """Delete the files before a position."""
        for position, path in self._files().items():
            if position < before:
                path.unlink()

    def close(self) -> None:
        self.rotate()
        self._lock.close()

    def _files(self) -> dict[int, Path]:
        return {int(path.stem): path for path in self._folder.glob("*.journal")}
