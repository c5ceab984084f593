"""Turns records into the store's tables.

Each trace is taken apart as soon as it is ready, while it is still in the processor's cache, and each column is
converted whole at the end.
"""

from collections.abc import Iterable, Sequence
from itertools import accumulate, chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec import Struct
from msgspec.structs import astuple

from replaygate.schemas.keys import Cipher
from replaygate.schemas.messages import Message, Part
from replaygate.schemas.run import Run
from replaygate.schemas.store.tables import REFERENCES, RUN_LISTS, SCHEMAS, Snapshot, sealed
from replaygate.schemas.trace import Span

_MESSAGE, _MESSAGES = REFERENCES
_RECORDS: dict[str, type[Struct]] = {"runs": Run, **RUN_LISTS, "spans": Span}
_PARTS = SCHEMAS["messages"].field("parts").type


class _Numbering(dict[Message | None, int | None]):
    """Gives each message of a trace its `seq` on first use."""

    def __missing__(self, message: Message) -> int:
        seq = self[message] = len(self) - 1
        return seq


class _Cells:
    """The fields of one table's records, in one flat list."""

    def __init__(self, names: Sequence[str], kinds: pa.Schema | pa.StructType) -> None:
        self.counts: list[int] = []
        self._cells: list[Any] = []
        self._width = len(names)
        self._kinds = {names.index(field.name): field.type for field in kinds if field.name in names}
        self._single = [at for at, kind in self._kinds.items() if kind == _MESSAGE]
        self._listed: dict[int, list[Any]] = {at: [] for at, kind in self._kinds.items() if kind == _MESSAGES}

    def add(self, rows: Iterable[Iterable[Any]], numbering: _Numbering) -> None:
        cells, start, width = self._cells, len(self._cells), self._width
        for row in rows:
            cells += row
        self.counts.append((len(cells) - start) // width)
        for at, numbers in self._listed.items():
            numbers += map(numbering.__getitem__, chain.from_iterable(lists := cells[start + at :: width]))
            cells[start + at :: width] = map(len, lists)
        for at in self._single:
            cells[start + at :: width] = map(numbering.__getitem__, cells[start + at :: width])

    def column(self, at: int) -> list[Any]:
        return self._cells[at :: self._width]

    def arrays(self) -> list[pa.Array]:
        return [
            _lists(self.column(at), pa.array(self._listed[at], _MESSAGE), kind)
            if at in self._listed
            else _array(self.column(at), kind)
            for at, kind in self._kinds.items()
        ]


class Rows:
    """Rows stand in the order that their snapshots came. Unusable once `add` has raised."""

    def __init__(self, vault: Cipher) -> None:
        self._vault = vault
        self._trace_ids: list[str] = []
        own = {table: schema.remove(0).remove(0) for table, schema in SCHEMAS.items()}
        self._cells = {table: _Cells(record.__struct_fields__, own[table]) for table, record in _RECORDS.items()}
        self._cells["messages"] = _Cells(["seq", "role", "count"], own["messages"])
        self._cells["vault"] = _Cells(own["vault"].names, own["vault"])
        self._parts = _Cells(Part.__struct_fields__, _PARTS.value_type)

    def add(self, snapshot: Snapshot) -> int:
        """Returns how much text the trace holds."""
        trace, run, numbering, cells = snapshot.trace, snapshot.run, _Numbering({None: None}), self._cells
        self._trace_ids.append(trace.trace_id)
        cells["runs"].add([astuple(run)] if run else (), numbering)
        for table in RUN_LISTS:
            cells[table].add(map(astuple, getattr(run, table, ())), numbering)
        cells["spans"].add(map(astuple, trace.spans), numbering)
        messages: list[Any] = list(islice(numbering, 1, None))
        cells["messages"].add([(seq, m.role, len(m.parts)) for seq, m in enumerate(messages)], numbering)
        parts = [part for message in messages for part in message.parts]
        self._parts.add(map(astuple, parts), numbering)
        kept = [identifier for identifier in snapshot.identifiers if identifier.kind != "secret"]
        secrets = [identifier.token for identifier in snapshot.identifiers if identifier.kind == "secret"]
        unclaimed = [len(span.attributes) + len(span.events or "") for span in trace.spans]
        characters = sum([len(part.content) for part in parts]) + sum(unclaimed)
        cells["vault"].add([(trace.conversation_id, *sealed(kept, self._vault), secrets, characters)], numbering)
        return characters

    def tables(self, first_revision: int) -> dict[str, pa.Table]:
        """The snapshots' revisions count up from `first_revision`."""
        trace_ids, tables = pa.array(self._trace_ids, pa.string()), {}
        for table, cells in self._cells.items():
            owners = np.repeat(np.arange(len(trace_ids)), cells.counts)
            arrays = [trace_ids.take(owners), owners + first_revision, *cells.arrays()]
            if table == "messages":
                parts = pa.StructArray.from_arrays(self._parts.arrays(), fields=list(_PARTS.value_type))
                arrays.append(_lists(cells.column(2), parts, _PARTS))
            tables[table] = pa.Table.from_arrays(arrays, schema=SCHEMAS[table])
        return tables


def to_tables(snapshots: Iterable[Snapshot], first_revision: int, vault: Cipher) -> dict[str, pa.Table]:
    rows = Rows(vault)
    for snapshot in snapshots:
        rows.add(snapshot)
    return rows.tables(first_revision)


def _array(values: list[Any], kind: pa.DataType) -> pa.Array:
    """Half of the columns are empty or constant in any one agent's traffic."""
    if values and values == values[:1] * len(values):
        return pa.repeat(pa.scalar(values[0], kind), len(values))
    return pa.array(values, kind)


def _lists(lengths: list[int], values: pa.Array, kind: pa.DataType) -> pa.Array:
    offsets = np.fromiter(accumulate(lengths, initial=0), np.int32, len(lengths) + 1)
    return pa.ListArray.from_arrays(offsets, values, kind)
