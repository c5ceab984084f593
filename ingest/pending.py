"""A trace that waits to be written."""

import io
import pickle
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import zstandard
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from replaygate.ingest.reading.spans import TraceReader

RECORD_BYTES, TRACE_BYTES = 1024, 4096
_UNREAD_BYTES = 2**19


@dataclass(slots=True)
class Shelved:
    """A trace while memory is short. New records wait unread, since unpacking its reader for each would be slow.

    The pickles never leave this process.
    """

    packed: bytes = b""
    """Pickles, compressed together: the reader, then unread records."""
    loose: list[bytes] = field(default_factory=list)
    reader_bytes: int = 0
    scope: str | None = None
    """Of the last record. The reader knows the records of one batch by their sharing this object."""

    def add(self, record: Any, resource: str, scope: str) -> None:
        new_scope, self.scope = None if scope is self.scope else scope, scope
        self.loose.append(pickle.dumps((isinstance(record, Span), record.SerializeToString(), resource, new_scope)))

    def reader(self) -> TraceReader:
        stream = io.BytesIO(pickles := self._pickles())
        reader: TraceReader = pickle.load(stream)
        scope = ""
        while stream.tell() < len(pickles):
            is_span, record, resource, new_scope = pickle.load(stream)
            scope = new_scope or scope
            if is_span:
                reader.add_span(Span.FromString(record), resource, scope)
            else:
                reader.add_log(LogRecord.FromString(record), resource, scope)
        return reader

    def pack(self, reader: TraceReader | None = None) -> None:
        pickles = b"" if reader else self._pickles()
        if len(pickles) > 2 * self.reader_bytes + _UNREAD_BYTES:
            with suppress(Exception):  # It is raised again when the trace is written.
                reader = self.reader()
        if reader:
            self.reader_bytes = len(pickles := pickle.dumps(reader))
        # Copied, because zstandard's result keeps all the room that the worst case would have needed.
        self.packed, self.loose = bytes(memoryview(zstandard.compress(pickles, 1))), []

    def _pickles(self) -> bytes:
        return b"".join([zstandard.decompress(self.packed), *self.loose])


@dataclass(slots=True)
class Pending:
    state: TraceReader | Shelved
    first_seen: float
    position: int
    """The journal file that has its first span."""
    room: int
    """How many more spans it may get."""
    last_seen: float = 0.0
    records: int = 0
    weight: int = TRACE_BYTES
    """The most that it takes once it is read: the size of its records, until compressing it has shown better."""
    has_root: bool = False
    ends_with_root: bool = False
    last_end: int = 0
    steps_back: int = 0
    """How many spans ended before the one that came before them. An exporter sends spans as they end."""

    @property
    def is_shuffled(self) -> bool:
        return 4 * self.steps_back > self.records

    def looks_whole(self, now: float) -> bool:
        """Its root came last. Or, as when requests overtake each other, it has rested far longer than it grew."""
        if self.ends_with_root and not self.is_shuffled:
            return True
        return self.has_root and now - self.last_seen > 4 * (self.last_seen - self.first_seen)

    @property
    def held(self) -> int:
        """The most that it takes now."""
        if isinstance(state := self.state, Shelved):
            return RECORD_BYTES + len(state.packed) + sum(map(len, state.loose))
        return self.weight

    def reader(self) -> TraceReader:
        return self.state.reader() if isinstance(self.state, Shelved) else self.state

    def compress(self) -> None:
        if isinstance(state := self.state, TraceReader):
            (shelved := Shelved()).pack(state)
            self.state = state = shelved
        elif state.loose:
            state.pack()
        self.weight = TRACE_BYTES + zstandard.frame_content_size(state.packed) * 3 // 2 + self.records * RECORD_BYTES
