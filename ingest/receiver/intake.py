"""What both transports hand requests to: it journals them, and writes their runs in the background."""

import logging
import threading
import time
from pathlib import Path

from replaygate.ingest.assembler import Assembler, Pending
from replaygate.ingest.compaction import purge
from replaygate.ingest.otlp import Request, Signal, from_protobuf, has_ids, spans_of
from replaygate.ingest.receiver.journal import Journal
from replaygate.ingest.writer import Writer
from replaygate.schemas.config import Config
from replaygate.schemas.store.store import Store

MAX_REQUEST_BYTES = 64 * 2**20
_FLUSH_SECONDS = 2.0
_ROOTLESS_SECONDS = 30.0

log = logging.getLogger("replaygate")


class Intake:
    def __init__(self, store: Store, config: Config, journal: Path) -> None:
        self._store, self._writer, self._assembler = store, Writer(store, config), Assembler()
        self._journal = Journal(journal, store.keys.journal)
        self._lock, self._closing = threading.Lock(), threading.Event()
        for position, signal, body in self._journal.replay():
            self._assembler.add(from_protobuf(signal, body), position)
        self._flush(everything=True)
        self._thread = threading.Thread(target=self._keep_flushing, daemon=True)
        self._thread.start()

    def accept(self, signal: Signal, request: Request, body: bytes) -> int:
        """Returns, once the request is durable, how many of its spans were rejected. OSError means try again."""
        with self._lock:
            self._journal.append(signal, body)
            self._assembler.add(request, self._journal.position)
        return sum(not has_ids(span) for span in spans_of(request))

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        self._flush(everything=True)
        self._journal.close()

    def _keep_flushing(self) -> None:
        while not self._closing.wait(_FLUSH_SECONDS):
            try:
                self._flush(everything=False)
            except OSError as error:
                log.warning("Could not write to the store (%s); will try again.", error.strerror)

    def _flush(self, everything: bool) -> None:
        now = time.monotonic()

        def due(pending: Pending) -> bool:
            return everything or pending.reader.has_root or now - pending.last_seen > _ROOTLESS_SECONDS

        with self._lock:
            self._journal.rotate()
            self._assembler.flush(self._writer.write, due)
            positions = (pending.position for pending in self._assembler.pending.values())
            self._journal.release(min(positions, default=self._journal.position))
        purge(self._store)
