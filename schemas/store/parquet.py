"""How a table's rows are laid out in a Parquet file."""

import io
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

# Loading a run decodes the row groups that hold it, which wants them small; scans and compression want them large.
_GROUP_ROWS = {"runs": 1024, "vault": 256, "messages": 2048, "tool_calls": 1024, "steps": 4096}
_DEFAULT_GROUP_ROWS = 8192
_GROUP_BYTES = 8 << 20
_COUNTERS = {"revision", "start_ns", "end_ns"}
# Values that seldom repeat within a row group, so that a dictionary would only add its indices.
_UNIQUE = {"span_id", "call_id", "sealed", "id"}


def encoded(table: str, schema: pa.Schema, parts: Iterable[pa.Table]) -> bytes:
    sink = io.BytesIO()  # Arrow's own buffer doubles as it grows, and would then have to be copied.
    with pq.ParquetWriter(sink, schema, **_settings(schema)) as writer:
        for group in _groups(parts, _GROUP_ROWS.get(table, _DEFAULT_GROUP_ROWS)):
            writer.write_table(group)
    return sink.getvalue()


def _groups(parts: Iterable[pa.Table], most_rows: int) -> Iterator[pa.Table]:
    """The same rows, in tables of `most_rows`, or fewer where they are bulky."""
    rest = None
    for part in parts:
        rest = part if rest is None else pa.concat_tables([rest, part])
        rows = max(1, min(most_rows, rest.num_rows * _GROUP_BYTES // max(rest.nbytes, 1)))
        while rest.num_rows >= rows:
            yield rest.slice(0, rows)
            rest = rest.slice(rows)
    if rest is not None and rest.num_rows:
        yield rest


@cache
def _settings(schema: pa.Schema) -> dict[str, Any]:
    leaves = [path for field in schema for path in _leaves(field.name, field.type)]
    counters = [path for path in leaves if path in _COUNTERS]
    return {
        "compression": "zstd",
        "compression_level": 1,
        "use_dictionary": [path for path in leaves if path.rpartition(".")[2] not in _COUNTERS | _UNIQUE],
        "column_encoding": dict.fromkeys(counters, "DELTA_BINARY_PACKED"),
        "write_statistics": ["revision", "start_ns"],
        "store_schema": False,
    }


def _leaves(path: str, kind: pa.DataType) -> list[str]:
    if pa.types.is_list(kind):
        return _leaves(f"{path}.list.element", kind.value_type)
    if pa.types.is_struct(kind):
        return [leaf for field in kind for leaf in _leaves(f"{path}.{field.name}", field.type)]
    return [path]
