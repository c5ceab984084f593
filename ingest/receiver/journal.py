"""Keeps acknowledged requests until their runs are in the store.

Requests are appended to the newest numbered file. Those that arrive during an fsync share the next one.
"""

import fcntl
import hashlib
import logging
import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from cryptography.exceptions import InvalidTag

from replaygate.ingest.otlp import Signal
from replaygate.ingest.receiver.frames import HEADER, Frames
from replaygate.schemas.errors import UserError
from replaygate.schemas.store.files import make_folder, sync_folder, write_durably
from replaygate.schemas.store.store import Store

log = logging.getLogger("replaygate")


class JournalInUse(UserError):
    pass


def default_folder(store: Store) -> Path:
    """The same for one store from any working directory, or a restart could miss it."""
    if store.files.folder:
        return store.files.folder / "journal"
    state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
    return state / "replaygate" / f"journal-{hashlib.sha256(store.files.location.encode()).hexdigest()[:16]}"


def numbered(folder: Path, suffix: str) -> dict[int, Path]:
    return dict(sorted((int(path.stem), path) for path in folder.glob(f"*.{suffix}") if path.stem.isdecimal()))


class JournalFile:
    def __init__(self, path: Path) -> None:
        self._descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
        self._syncing = threading.Lock()
        self.written = self._synced = 0
        self.failure: OSError | None = None
        try:
            self.write(HEADER)
            sync_folder(path.parent)
        except OSError:
            os.close(self._descriptor)
            path.unlink()
            raise

    def write(self, content: bytes) -> None:
        done = 0
        try:
            while done < len(content):
                done += os.pwrite(self._descriptor, memoryview(content)[done:], self.written + done)
        except OSError:
            with suppress(OSError):
                os.ftruncate(self._descriptor, self.written)
            raise
        self.written += done

    def sync(self, upto: int) -> None:
        with self._syncing:
            if self._synced >= upto:
                return
            # After a failed fsync the kernel may drop the pages and report the next one as good.
            if self.failure:
                raise OSError(*self.failure.args)
            written = self.written
            try:
                os.fsync(self._descriptor)
            except OSError as error:
                self.failure = error
                raise
            self._synced = written

    def close(self) -> None:
        with suppress(OSError):
            self.sync(self.written)
        os.close(self._descriptor)


class Journal:
    """The caller keeps `append` and `rotate` from running at once."""

    def __init__(self, folder: Path, store: Store) -> None:
        make_folder(folder)
        self.folder, self.frames = folder, Frames(store.keys.journal)
        self._lock = (folder / "lock").open("w")
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self._claim(store)
        except BlockingIOError:
            self._lock.close()
            raise JournalInUse(f"Another receiver uses the journal {folder}; stop it or pass --journal.") from None
        except BaseException:
            self._lock.close()
            raise
        self._file: JournalFile | None = None
        self.position = max((n for kind in ("journal", "held", "damaged") for n in numbered(folder, kind)), default=0)
        """The number of the file that takes the next request."""
        self.position += 1
        for path in numbered(folder, "held").values():  # This version may be able to write them.
            path.rename(self._path(self.position))
            self.position += 1

    def replay(self) -> Iterator[tuple[int, Signal, bytes]]:
        """What an earlier process left."""
        for position, path in numbered(self.folder, "journal").items():
            damaged = False
            for frame in self.frames.read(path):
                if frame is None:
                    damaged = True
                else:
                    yield position, *frame
            if damaged:
                write_durably(kept := path.with_suffix(".damaged"), path.read_bytes(), mode=0o600)
                log.warning("Part of the journal is damaged. The rest was recovered, and a copy is at %s.", kept)

    def since(self, first: int, before: int) -> Iterator[tuple[Signal, bytes]]:
        for position, path in numbered(self.folder, "journal").items():
            if first <= position < before:
                yield from filter(None, self.frames.read(path))

    def append(self, frame: bytes) -> tuple[JournalFile, int]:
        """The frame is durable once the file is synced up to the offset."""
        if self._file and self._file.failure:
            self.rotate()
        if self._file is None:
            self._file = JournalFile(self._path(self.position))
        self._file.write(frame)
        return self._file, self._file.written

    def rotate(self) -> None:
        if (file := self._file) is not None:
            self._file, self.position = None, self.position + 1
            file.close()

    def reserve(self) -> int:
        """A number that no other file gets."""
        self.rotate()
        self.position += 1
        return self.position - 1

    def hold(self, number: int, requests: Iterable[tuple[Signal, bytes]]) -> Path:
        """Keep requests that cannot be written, until the next start."""
        path = self._path(number).with_suffix(".held")
        write_durably(path, HEADER + b"".join(self.frames.pack(*request) for request in requests), mode=0o600)
        return path

    def release(self, before: int) -> None:
        for position, path in numbered(self.folder, "journal").items():
            if position < before:
                path.unlink()

    def close(self) -> None:
        self.rotate()
        self._lock.close()

    def _path(self, position: int) -> Path:
        return self.folder / f"{position:012}.journal"

    def _claim(self, store: Store) -> None:
        """Under another store's key every frame would look damaged."""
        owner = self.folder / "owner"
        try:
            store.keys.journal.open(owner.read_bytes())
        except (FileNotFoundError, InvalidTag, ValueError):
            if owner.exists() and (numbered(self.folder, "journal") or numbered(self.folder, "held")):
                raise UserError(
                    f"The journal {self.folder} holds spans for another store; serve that store to recover them, "
                    "or pass another --journal."
                ) from None
            write_durably(owner, store.keys.journal.seal(b"owner"))
