"""Writes and reads the Parquet files of a segment."""

import time
import uuid
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from msgspec.structs import replace

from replaygate.schemas.errors import UserError
from replaygate.schemas.store.evolution import conformed
from replaygate.schemas.store.files import Files
from replaygate.schemas.store.manifest import Revision, Segment
from replaygate.schemas.store.parquet import encoded
from replaygate.schemas.store.tables import SCHEMAS

T = TypeVar("T")
R = TypeVar("R")

_THREADS = 8
_REVISION_COLUMN = 1


def each(function: Callable[[T], R], items: Collection[T], threads: int = _THREADS) -> list[R]:
    """`map` on threads, for work that waits on a disk or a bucket, or that runs inside Arrow."""
    if len(items) < 2:
        return list(map(function, items))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, items))


def reading_threads(files: Files) -> int:
    """Decoding a local file never waits, and threads beyond the cores only crowd each other's caches."""
    return min(_THREADS, pa.cpu_count()) if files.folder else 2 * _THREADS


def parquet_bytes(name: str, table: pa.Table) -> bytes:
    return encoded(name, table.schema, [table])


def write_segment(files: Files, day: str, tables: Mapping[str, pa.Table]) -> Segment:
    """Write the files. Nobody sees them until a manifest names the segment."""
    contents = {name: parquet_bytes(name, table) for name, table in tables.items()}
    segment = Segment(_new_name(day), tables["vault"].num_rows, sum(map(len, contents.values())))
    each(lambda table: files.write(segment.file(table), contents[table]), contents)
    return segment


def merge_segments(
    files: Files, segments: Sequence[Segment], edit: Callable[[str, pa.Table], pa.Table] | None = None
) -> Segment | None:
    """Write the current rows of one day's segments as a new one, or None if there are none.

    Rows pass through a row group at a time, so only one compressed table is held in memory.
    `edit` gets each group with its table's name, and returns the rows to write.
    """

    def parts(table: str) -> Iterator[pa.Table]:
        for segment in segments:
            with _opened(files, segment, table) as file:
                for number in range(file.num_row_groups):
                    rows = conformed(table, file.read_row_group(number, use_threads=False))
                    rows = without(rows, segment.superseded)
                    yield edit(table, rows) if edit else rows

    def write(table: str, content: bytes) -> int:
        files.write(merged.file(table), content)
        return len(content)

    vault = encoded("vault", SCHEMAS["vault"], parts("vault"))
    merged = Segment(_new_name(segments[0].day), pq.read_metadata(pa.BufferReader(vault)).num_rows, 0)
    if not merged.runs:
        return None
    try:
        sizes = [
            write(name, vault if name == "vault" else encoded(name, SCHEMAS[name], parts(name))) for name in SCHEMAS
        ]
    except Exception:
        # What was written may hold runs that are about to be purged.
        with suppress(OSError):
            delete_segment(files, merged)
        raise
    return replace(merged, size=sum(sizes))


def _new_name(day: str) -> str:
    return f"day={day}/{time.time_ns() // 10**6:011x}-{uuid.uuid4().hex[:12]}"


def delete_segment(files: Files, segment: Segment) -> None:
    each(lambda table: files.delete(segment.file(table)), SCHEMAS)


def read_table(files: Files, segment: Segment, table: str, columns: Sequence[str] | None = None) -> pa.Table:
    """The table's rows, without those that are superseded. `columns` must include `trace_id` and `revision`."""
    with _opened(files, segment, table) as file:
        rows = file.read(columns, use_threads=False)
    return without(conformed(table, rows, columns), segment.superseded)


def revisions_in(rows: pa.Table) -> list[Revision]:
    return list(zip(rows["trace_id"].to_pylist(), rows["revision"].to_pylist(), strict=True))


def read_rows(files: Files, segment: Segment, table: str, wanted: Collection[Revision]) -> pa.Table:
    """The rows of some runs, from only the row groups that can hold them."""
    revisions, keys = sorted(revision for _, revision in wanted), _keys(wanted)
    chosen = [SCHEMAS[table].empty_table()]
    with _opened(files, segment, table) as file:
        metadata = file.metadata
        for number in range(metadata.num_row_groups):
            if (stats := metadata.row_group(number).column(_REVISION_COLUMN).statistics) and stats.has_min_max:
                at = bisect_left(revisions, stats.min)
                if at < len(revisions) and revisions[at] <= stats.max:
                    rows = file.read_row_group(number, use_threads=False)
                    chosen.append(rows.filter(pc.is_in(rows["revision"], keys[0])))
    rows = conformed(table, pa.concat_tables(chosen[1:])) if chosen[1:] else chosen[0]
    return rows.filter(_among(rows, keys[1]))


def without(rows: pa.Table, unwanted: Collection[Revision]) -> pa.Table:
    return rows.filter(pc.invert(_among(rows, _keys(unwanted)[1]))) if unwanted else rows


def _keys(revisions: Iterable[Revision]) -> tuple[pa.Array, pa.Array]:
    """The numbers alone, which nearly always tell runs apart, and with their trace ids, which always do."""
    numbers = pa.array([number for _, number in revisions], pa.int64())
    return numbers, pa.array([f"{trace_id}:{number}" for trace_id, number in revisions], pa.string())


def _among(rows: pa.Table, keys: pa.Array) -> pa.ChunkedArray:
    return pc.is_in(pc.binary_join_element_wise(rows["trace_id"], rows["revision"].cast(pa.string()), ":"), keys)


@contextmanager
def _opened(files: Files, segment: Segment, table: str) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(files.open(segment.file(table)), pre_buffer=False) as file:
            yield file
    except pa.ArrowInvalid:
        raise UserError(f"{files.location}/{segment.file(table)} is damaged; restore it from a backup.") from None
