"""Writes and reads the Parquet files of a segment."""

import time
import uuid
from bisect import bisect_left
from collections.abc import Collection, Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from replaygate.schemas.store.files import Files
from replaygate.schemas.store.manifest import Revision, Segment
from replaygate.schemas.store.tables import SCHEMAS

# Loading a run decompresses the row groups that hold it, so tables with bulky rows get small ones.
_ROW_GROUP_ROWS = {"messages": 2048, "tool_calls": 2048, "vault": 2048}
_DEFAULT_ROW_GROUP_ROWS = 16384


def parquet_bytes(name: str, table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(
        table,
        sink,
        compression="zstd",
        row_group_size=_ROW_GROUP_ROWS.get(name, _DEFAULT_ROW_GROUP_ROWS),
        write_statistics=["revision", "start_ns"],
        store_schema=False,
    )
    content: bytes = sink.getvalue().to_pybytes()
    return content


def write_segment(files: Files, day: str, tables: Mapping[str, pa.Table]) -> Segment:
    """Write the files. Nobody sees them until a manifest names the segment."""
    contents = {name: parquet_bytes(name, table) for name, table in tables.items()}
    name = f"day={day}/{time.time_ns() // 10**6:011x}-{uuid.uuid4().hex[:12]}"
    segment = Segment(name, tables["vault"].num_rows, sum(map(len, contents.values())))
    for table, content in contents.items():
        files.write(segment.file(table), content)
    return segment


def delete_segment(files: Files, segment: Segment) -> None:
    for table in SCHEMAS:
        files.delete(segment.file(table))


def read_table(files: Files, segment: Segment, table: str, columns: Sequence[str] | None = None) -> pa.Table:
    """The table's rows, without those that are superseded."""
    rows = pq.ParquetFile(files.open(segment.file(table))).read(columns, use_threads=False)
    return without(rows, segment.superseded)


def read_rows(files: Files, segment: Segment, table: str, wanted: Collection[Revision]) -> pa.Table:
    """The rows of some runs, from only the row groups that can hold them."""
    file = pq.ParquetFile(files.open(segment.file(table)))
    revisions = sorted(revision for _, revision in wanted)
    groups = []
    for number in range(file.num_row_groups):
        if (stats := file.metadata.row_group(number).column(1).statistics) is not None:
            at = bisect_left(revisions, stats.min)
            if at < len(revisions) and revisions[at] <= stats.max:
                groups.append(number)
    parts = (file.read_row_group(number, use_threads=False) for number in groups)
    chosen = [part.filter(_among(part, wanted)).cast(SCHEMAS[table]) for part in parts]
    return pa.concat_tables([SCHEMAS[table].empty_table(), *chosen])


def without(rows: pa.Table, unwanted: Collection[Revision]) -> pa.Table:
    return rows.filter(pc.invert(_among(rows, unwanted))) if unwanted else rows


def _among(rows: pa.Table, revisions: Collection[Revision]) -> pa.ChunkedArray:
    keys = pc.binary_join_element_wise(rows["trace_id"], rows["revision"].cast(pa.string()), ":")
    return pc.is_in(keys, pa.array([f"{trace_id}:{revision}" for trace_id, revision in revisions]))
