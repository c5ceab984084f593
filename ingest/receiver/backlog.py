"""What has been acknowledged but is not yet in the store: on disk in the journal, and in memory as traces."""

import logging
import math
import threading
import time
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from replaygate.ingest.assembler import BATCH_BYTES, OPEN_BYTES, Assembler, Taken, record_lists, write_batch
from replaygate.ingest.otlp import Request, Signal, from_protobuf
from replaygate.ingest.pending import Pending
from replaygate.ingest.receiver.journal import Journal
from replaygate.ingest.receiver.metrics import Metrics
from replaygate.ingest.writer import Writer
from replaygate.schemas.config import Config
from replaygate.schemas.store.store import Store

TRACE_TIMEOUT_SECONDS = 30.0
_SETTLE_SECONDS = 1.5
"""Logs and straggling spans often follow the root closely."""
_PATIENT_SETTLES = 2.5
"""The wait for the next flush and two writes come on top, and under load the sum must stay within 10 s."""
_TIMEOUTS_PER_LIFE = 4
_PATIENCE_SECONDS = 3.0
"""How long senders are kept waiting for room before they are refused; well within an exporter's time-out."""
_FULL_BYTES = OPEN_BYTES + 2 * BATCH_BYTES

log = logging.getLogger("replaygate")


class Backlog:
    """Any thread may `add`; one alone recovers and flushes."""

    def __init__(self, store: Store, config: Config, folder: Path, timeout: float = TRACE_TIMEOUT_SECONDS) -> None:
        self._writer, self._assembler, self._timeout = Writer(store, config), Assembler(store.keys.token), timeout
        self.journal = Journal(folder, store)
        self._lock = threading.Condition(threading.Lock())
        self._full_since: float | None = None
        self._waited = 0.0
        self._writing: dict[bytes, Pending] = {}
        self._writing_bytes = 0
        self._unread: float = 0
        """Journal files from here on are still to be recovered."""
        self.metrics = metrics = Metrics()
        metrics.backlog_records.set_function(lambda: sum(pending.records for pending in self._traces()))
        metrics.backlog_bytes.set_function(lambda: self._assembler.weight + self._writing_bytes)
        metrics.backlog_age.set_function(
            lambda: max((time.monotonic() - self._waited - p.first_seen for p in self._traces()), default=0)
        )

    @property
    def worth_writing(self) -> bool:
        """Also the sign that there is no room: one batch gathers while the one before it is written."""
        return self._assembler.fresh >= BATCH_BYTES or self._assembler.weight + self._writing_bytes > _FULL_BYTES

    @property
    def behind(self) -> bool:
        return self._assembler.behind or self.worth_writing

    @property
    def stalled(self) -> bool:
        return (since := self._full_since) is not None and time.monotonic() - since >= _PATIENCE_SECONDS

    def wait_for_room(self) -> None:
        """Returns when there is room, or when the backlog has `stalled`."""
        with self._lock:
            while self.worth_writing and not self.stalled:
                self._full_since = self._full_since or time.monotonic()
                self._lock.wait(self._full_since + _PATIENCE_SECONDS - time.monotonic())

    def add(self, signal: Signal, request: Request, body: bytes) -> Taken:
        """Returns once the request is durable. After an OSError its spans may be stored or not."""
        frame = self.journal.frames.pack(signal, body)
        with self._lock:
            file, end = self.journal.append(frame)
            taken = self._assembler.add(request, self._clock(), self.journal.position)
        file.sync(end)
        return taken

    def journal_works(self) -> bool:
        try:
            self.add("traces", from_protobuf("traces", b""), b"")
        except OSError:
            return False
        return True

    def recover(self) -> int:
        """Write all that the journal has. Returns the number of records."""
        records = 0
        for position, signal, body in self.journal.replay():
            self._unread = position
            with self._lock:
                request = from_protobuf(signal, body)
                records += self._assembler.add(request, self._clock(), position, limited=False).accepted
            while self.behind:
                self._write(self._assembler.looks_whole)
        self._unread = math.inf
        self.flush_all()
        return records

    def flush(self) -> bool:
        """Write the traces that are due; False if none was. After a failure, the next call tries those again."""
        now, hurried, stalled, timeout = self._clock(), self.worth_writing, self.stalled, self._timeout
        with self._lock:
            trace_ids = list(self._assembler.pending)
        stored = set() if self._writing else self._writer.holds([trace_id.hex() for trace_id in trace_ids])

        def due(trace_id: bytes, pending: Pending) -> bool:
            idle, age, late = now - pending.last_seen, now - pending.first_seen, trace_id.hex() in stored
            if idle >= timeout or age >= _TIMEOUTS_PER_LIFE * timeout:
                return True
            if stalled and pending.has_root:  # The clock stands still, so it would never settle.
                return True
            if hurried and not late and self._assembler.looks_whole(trace_id, pending):
                return True
            # Amending rewrites the whole trace. Where that is dear, or likely to be needed again, wait longer.
            patient = self._assembler.is_large(trace_id) or (hurried and (late or pending.is_shuffled))
            return (pending.has_root or late) and idle >= _SETTLE_SECONDS * (_PATIENT_SETTLES if patient else 1)

        return self._write(due)

    def flush_all(self) -> None:
        self._write(lambda trace_id, pending: True)
        while self._assembler.pending:
            self._write(lambda trace_id, pending: True)

    def _write(self, due: Callable[[bytes, Pending], bool]) -> bool:
        if not self._writing:
            with self._lock:
                self._writing = self._assembler.take(due)
                self._writing_bytes = sum(pending.weight for pending in self._writing.values())
                self._announce_room()
        written = write_batch(self._writer, self._writing)
        if written.failed:
            self._hold(written.failed)
        for readiness in set(written.readiness):
            self.metrics.runs.labels(readiness).inc(written.readiness.count(readiness))
        with self._lock:
            self._writing, self._writing_bytes = {}, 0
            self._announce_room()
            self._assembler.note(written)
            self.journal.rotate()
            needed = min((pending.position for pending in self._assembler.pending.values()), default=math.inf)
            before = min(needed, self._unread, self.journal.position)
        self.journal.release(int(before))
        return bool(written.spans)

    def _clock(self) -> float:
        """Stands still while senders wait for room, since a trace is not idle for having been held up."""
        return (self._full_since or time.monotonic()) - self._waited

    def _announce_room(self) -> None:
        if not self.worth_writing:
            self._waited += time.monotonic() - (self._full_since or time.monotonic())
            self._full_since = None
            self._lock.notify_all()

    def _hold(self, failed: dict[str, Exception]) -> None:
        trace_ids = set(map(bytes.fromhex, failed))
        first = min((self._writing[key].position for key in trace_ids & self._writing.keys()), default=0)
        with self._lock:
            number = self.journal.reserve()
        path = self.journal.hold(number, _only(trace_ids, self.journal.since(first, number)))
        self.metrics.held.inc(len(failed))
        trace_id, error = next(iter(failed.items()))
        log.error(
            "%d traces could not be written, such as %s (%s). They stay in %s, and are tried again at each start.",
            *(len(failed), trace_id, type(error).__name__, path),
        )

    def _traces(self) -> list[Pending]:
        return [*self._writing.values(), *self._assembler.pending.values()]


def _only(trace_ids: Collection[bytes], requests: Iterator[tuple[Signal, bytes]]) -> Iterator[tuple[Signal, bytes]]:
    for signal, body in requests:
        lists = record_lists(request := from_protobuf(signal, body))
        for records in lists:
            for at in reversed(range(len(records))):
                if records[at].trace_id not in trace_ids:
                    del records[at]
        if any(lists):
            yield signal, request.SerializeToString()
