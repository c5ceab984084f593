"""Holds traces until they are due to be written."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from replaygate.ingest.otlp import Request
from replaygate.ingest.reading.spans import TraceReader, records_of
from replaygate.schemas.trace import Trace


@dataclass(slots=True)
class Pending:
    reader: TraceReader
    first_seen: float
    last_seen: float
    position: int
    """Where in the journal its first span lies."""


class Assembler:
    def __init__(self) -> None:
        self.pending: dict[bytes, Pending] = {}

    def add(self, request: Request, position: int = 0) -> int:
        """Returns the number of spans and log records taken."""
        now, count = time.monotonic(), 0
        add = TraceReader.add_span if hasattr(request, "resource_spans") else TraceReader.add_log
        for record, resource, scope in records_of(request):
            trace_id = record.trace_id
            if (pending := self.pending.get(trace_id)) is None:
                pending = self.pending[trace_id] = Pending(TraceReader(trace_id.hex()), now, now, position)
            pending.last_seen = now
            add(pending.reader, record, resource, scope)
            count += 1
        return count

    def flush(self, write: Callable[[list[Trace]], object], due: Callable[[Pending], bool]) -> None:
        """Write the traces that are due. If that fails, they stay."""
        if ready := [trace_id for trace_id, pending in self.pending.items() if due(pending)]:
            write([self.pending[trace_id].reader.trace() for trace_id in ready])
            for trace_id in ready:
                del self.pending[trace_id]
