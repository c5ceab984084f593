"""Holds traces until they are written, and knows how much memory they take."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from replaygate.ingest.limits import MAX_SPANS_PER_TRACE
from replaygate.ingest.otlp import Request
from replaygate.ingest.reading.spans import TraceReader, records_of
from replaygate.ingest.writer import Writer, Written

BATCH_BYTES = 32 * 2**20
"""Traffic worth a write. Most of it is repeated history, so it takes far less memory."""
OPEN_BYTES = 96 * 2**20
"""What unfinished traces may hold before the idlest are written early, and amended later."""
_RECORD_BYTES, _TRACE_BYTES = 1024, 4096
_LARGE_TRACE_SPANS = 1000
_LARGE_TRACES_REMEMBERED = 10_000

NO_IDS = "a record needs a 16-byte trace id, a span also an 8-byte span id, and values may nest 30 deep"
TOO_LONG = f"a trace may have {MAX_SPANS_PER_TRACE} spans and log records; start a new trace for each task"


@dataclass(slots=True)
class Pending:
    reader: TraceReader
    first_seen: float
    position: int
    """The journal file that has its first span."""
    room: int
    """How many more spans it may get."""
    last_seen: float = 0.0
    records: int = 0
    weight: int = 0
    """The bytes that it holds; estimated from its requests' size until it is weighed."""
    weighed: bool = False
    ends_with_root: bool = False
    """A root ends last, so such a trace is very likely whole."""


@dataclass
class Taken:
    accepted: int = 0
    rejected: int = 0
    reasons: set[str] = field(default_factory=set)


class Assembler:
    """Not thread-safe."""

    def __init__(self) -> None:
        self.pending: dict[bytes, Pending] = {}
        self.weight = 0
        self.fresh = 0
        """The weight added since the last batch was taken."""
        self._large: dict[bytes, int] = {}

    def add(self, request: Request, size: int, now: float = 0.0, position: int = 0, limited: bool = True) -> Taken:
        """A record that cannot be read is rejected, and harms no other."""
        total, taken = count_records(request), Taken()
        add = TraceReader.add_span if isinstance(request, ExportTraceServiceRequest) else TraceReader.add_log
        weight, with_ids, traces = size // max(total, 1) + _RECORD_BYTES, 0, len(self.pending)
        for record, resource, scope in _readable(request, taken):
            with_ids += 1
            trace_id = record.trace_id
            if (pending := self.pending.get(trace_id)) is None:
                room = MAX_SPANS_PER_TRACE - self._large.get(trace_id, 0)
                pending = Pending(TraceReader(trace_id.hex()), now, position, room, weight=_TRACE_BYTES)
            reader = pending.reader
            if limited and len(reader.spans) >= pending.room:
                taken.reasons.add(TOO_LONG)
                continue
            had_root = reader.has_root
            try:
                add(reader, record, resource, scope)
            except Exception as error:
                taken.reasons.add(_unreadable(error))
                continue
            self.pending[trace_id] = pending
            pending.last_seen, pending.weighed = now, False
            pending.ends_with_root = reader.has_root and not had_root and pending.records > 0
            pending.records += 1
            pending.weight += weight
            taken.accepted += 1
        if with_ids < total:
            taken.reasons.add(NO_IDS)
        taken.rejected = total - taken.accepted
        added = taken.accepted * weight + (len(self.pending) - traces) * _TRACE_BYTES
        self.weight += added
        self.fresh += added
        return taken

    def take(self, due: Callable[[bytes, Pending], bool]) -> dict[bytes, Pending]:
        """Remove a batch: traces that are due, then the idlest while the rest hold too much."""
        batch, weight = {}, 0
        for trace_id, pending in self.pending.items():
            if weight < 2 * BATCH_BYTES and due(trace_id, pending):
                batch[trace_id] = pending
                weight += pending.weight
        staying = {trace_id: pending for trace_id, pending in self.pending.items() if trace_id not in batch}
        for pending in staying.values():
            if not pending.weighed:
                pending.weight, pending.weighed = _TRACE_BYTES + pending.reader.size(), True
        self.weight = sum(pending.weight for pending in staying.values())
        if self.weight > OPEN_BYTES:
            for trace_id in sorted(staying, key=lambda trace_id: staying[trace_id].last_seen):
                if self.weight <= OPEN_BYTES - BATCH_BYTES // 2:
                    break
                batch[trace_id] = staying.pop(trace_id)
                self.weight -= batch[trace_id].weight
        self.pending, self.fresh = staying, 0
        return batch

    def note(self, written: Written) -> None:
        """Remember how long the long traces are, so that the limit holds across writes."""
        for trace_id, spans in written.spans.items():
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


def _readable(request: Request, taken: Taken) -> Iterator[tuple[Any, str, str]]:
    """A request that raised here would raise again at each recovery."""
    try:
        yield from records_of(request)
    except Exception as error:
        taken.reasons.add(_unreadable(error))


def _unreadable(error: Exception) -> str:
    return f"a record could not be read ({type(error).__name__})"


def write_batch(writer: Writer, batch: dict[bytes, Pending]) -> Written:
    traces, failed = [], {}
    for trace_id, pending in batch.items():
        try:
            traces.append(pending.reader.trace())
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
