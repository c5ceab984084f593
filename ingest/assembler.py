"""Holds traces until they are written, and knows how much memory they take."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from replaygate.ingest.limits import MAX_SPANS_PER_TRACE, MAX_TEXT_PER_TRACE
from replaygate.ingest.otlp import Request
from replaygate.ingest.pending import RECORD_BYTES, TRACE_BYTES, Pending, Shelved
from replaygate.ingest.reading.spans import PARENT_IS_REMOTE, TraceReader, records_of
from replaygate.ingest.writer import Writer, Written

BATCH_BYTES = 24 * 2**20
"""Traffic worth a write. Most of it is repeated history, so it takes far less memory."""
OPEN_BYTES = 64 * 2**20
"""What unfinished traces may hold. Past it the idlest are compressed, and then written early to be amended later."""
_BATCH_RECORDS = 6000
_LARGE_TRACE_SPANS = 1000
_LARGE_TRACES_REMEMBERED = 10_000

NO_IDS = "a record needs a 16-byte trace id, a span also an 8-byte span id, and neither may be all zeros"
MALFORMED = "a record must be valid OTLP, and its values may nest 30 deep"
TOO_LONG = (
    f"a trace may have {MAX_SPANS_PER_TRACE} spans and log records, and {MAX_TEXT_PER_TRACE >> 20} MiB of distinct "
    "text; start a new trace for each task"
)


@dataclass
class Taken:
    accepted: int = 0
    rejected: int = 0
    reasons: set[str] = field(default_factory=set)


class Assembler:
    """Not thread-safe."""

    def __init__(self, key: bytes) -> None:
        self._key = key
        self.pending: dict[bytes, Pending] = {}
        self.weight = 0
        self.fresh = 0
        """The weight added since the last batch was taken."""
        self.behind = False
        """The last batch had no room for all that was due."""
        self._large: dict[bytes, int] = {}
        self._now = self._last_batch_at = 0.0

    def add(self, request: Request, now: float = 0.0, position: int = 0, limited: bool = True) -> Taken:
        """A record that cannot be read is rejected, and harms no other."""
        total, taken, self._now = count_records(request), Taken(), now
        is_span = isinstance(request, ExportTraceServiceRequest)
        add = TraceReader.add_span if is_span else TraceReader.add_log
        added, with_ids, traces = 0, 0, len(self.pending)
        for record, resource, scope in _readable(request, taken):
            with_ids += 1
            trace_id = record.trace_id
            if (pending := self.pending.get(trace_id)) is None:
                room = MAX_SPANS_PER_TRACE - self._large.get(trace_id, 0)
                pending = Pending(TraceReader(trace_id.hex(), self._key), now, position, room)
            state = pending.state
            if (
                limited
                and pending.records >= pending.room
                and (isinstance(state, Shelved) or len(state.spans) >= pending.room)
            ):
                taken.reasons.add(TOO_LONG)
                continue
            try:
                if isinstance(state, Shelved):
                    state.add(record, resource, scope)
                    has_root = pending.has_root or (is_span and _is_root(record))
                else:
                    add(state, record, resource, scope)
                    has_root = state.has_root
            except Exception as error:
                taken.reasons.add(_unreadable(error))
                continue
            self.pending[trace_id] = pending
            pending.last_seen = now
            pending.ends_with_root = has_root and not pending.has_root and pending.records > 0
            pending.has_root = has_root
            if is_span:
                pending.steps_back += (end := record.end_time_unix_nano) < pending.last_end
                pending.last_end = end
            pending.records += 1
            pending.weight += (weight := record.ByteSize() + RECORD_BYTES)
            added += weight
            taken.accepted += 1
        if with_ids < total:
            emptied = sum(not record.ByteSize() for records in record_lists(request) for record in records)
            causes = {MALFORMED: emptied, NO_IDS: total - with_ids - emptied}
            taken.reasons.update(cause for cause, records in causes.items() if records)
        taken.rejected = total - taken.accepted
        added += (len(self.pending) - traces) * TRACE_BYTES
        self.weight += added
        self.fresh += added
        return taken

    def take(self, due: Callable[[bytes, Pending], bool]) -> dict[bytes, Pending]:
        """Remove a batch: traces that are due, then the idlest if the rest hold too much even when compressed."""
        batch = _batch((key, p) for key, p in self.pending.items() if due(key, p) or p.weight > MAX_TEXT_PER_TRACE)
        staying = {key: pending for key, pending in self.pending.items() if key not in batch}
        self.behind = any(due(key, pending) for key, pending in staying.items())
        self.weight = sum(pending.held for pending in staying.values())
        if self.weight > OPEN_BYTES:
            idlest = sorted(staying.items(), key=lambda item: item[1].last_seen)
            for _, pending in idlest:
                if self.weight <= OPEN_BYTES:
                    break
                self.weight -= pending.held
                pending.compress()
                self.weight += pending.held
            if self.weight > OPEN_BYTES and not self.behind:
                for key in (early := _batch(idlest[: len(idlest) // 4 + 1])):
                    self.weight -= staying.pop(key).held
                batch |= early
                self.behind = self.weight > OPEN_BYTES
        self.pending, self.fresh, self._last_batch_at = staying, 0, self._now
        return batch

    def looks_whole(self, trace_id: bytes, pending: Pending) -> bool:
        """Judged as of the last batch, so that a trace whose next request is just arriving is not taken to rest."""
        return pending.looks_whole(self._last_batch_at)

    def note(self, written: Written) -> None:
        """Remember how long the long traces are, so that the limit holds across writes."""
        for trace_id, spans in (written.spans | dict.fromkeys(written.full, MAX_SPANS_PER_TRACE)).items():
            if spans >= _LARGE_TRACE_SPANS:
                key = bytes.fromhex(trace_id)
                self._large.pop(key, None)
                self._large[key] = spans
                if pending := self.pending.get(key):
                    pending.room = MAX_SPANS_PER_TRACE - spans
        while len(self._large) > _LARGE_TRACES_REMEMBERED:
            del self._large[next(iter(self._large))]

    def is_large(self, trace_id: bytes) -> bool:
        return trace_id in self._large


def _batch(traces: Iterable[tuple[bytes, Pending]]) -> dict[bytes, Pending]:
    """As many of the first as can be written in bounded memory."""
    batch, weight, records = {}, 0, 0
    for trace_id, pending in traces:
        if weight > 1.5 * BATCH_BYTES or records > _BATCH_RECORDS:
            break
        batch[trace_id] = pending
        weight, records = weight + pending.weight, records + pending.records
    return batch


def _readable(request: Request, taken: Taken) -> Iterator[tuple[Any, str, str]]:
    """A request that raised here would raise again at each recovery."""
    try:
        yield from records_of(request)
    except Exception as error:
        taken.reasons.add(_unreadable(error))


def _is_root(span: Any) -> bool:
    return not any(span.parent_span_id) or bool(span.flags & PARENT_IS_REMOTE)


def _unreadable(error: Exception) -> str:
    return f"a record could not be read ({type(error).__name__})"


def write_batch(writer: Writer, batch: dict[bytes, Pending]) -> Written:
    traces, failed = [], {}
    for trace_id, pending in batch.items():
        try:
            traces.append(pending.reader().trace())
        except Exception as error:
            failed[trace_id.hex()] = error
    written = writer.write(traces)
    written.failed |= failed
    return written


def count_records(request: Request) -> int:
    return sum(map(len, record_lists(request)))


def record_lists(request: Request) -> list[Any]:
    """The spans or log records of each scope."""
    if isinstance(request, ExportTraceServiceRequest):
        return [scope.spans for resource in request.resource_spans for scope in resource.scope_spans]
    return [scope.log_records for resource in request.resource_logs for scope in resource.scope_logs]
