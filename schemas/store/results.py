"""Runs a user's query, and hands its result over in batches of plain values, whatever its size and types."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from duckdb import DuckDBPyConnection
from duckdb.sqltypes import DuckDBPyType

from replaygate.schemas.errors import UserError

_BATCH_ROWS = 2048
_NUMBERS = "tinyint smallint integer bigint hugeint float double decimal"
_PLAIN = {"boolean", "varchar", *_NUMBERS.split(), *(f"u{name}" for name in _NUMBERS.split())}


@dataclass(frozen=True)
class Result:
    """Held by DuckDB, which spills to disk, so the store is no longer read once the first row is printed."""

    connection: DuckDBPyConnection
    columns: list[str]

    def batches(self) -> Iterator[list[tuple[Any, ...]]]:
        rows = self.connection.execute("FROM replaygate_result")
        while batch := rows.fetchmany(_BATCH_ROWS):
            yield batch

    def tokens(self) -> set[str]:
        texts = ", ".join(f"c{number}::VARCHAR" for number in range(len(self.columns)))
        found = f"unnest(regexp_extract_all(concat_ws(' ', {texts}), 'pii_[0-9a-f]{{16}}'))"
        rows = self.connection.execute(f"SELECT DISTINCT {found} FROM replaygate_result").fetchall()
        return {f"<{token}>" for (token,) in rows}


def result_of(connection: DuckDBPyConnection, sql: str) -> Result | None:
    """The result of the last statement, or None if it has none."""
    if not connection.extract_statements(sql):
        raise UserError('The query is empty; try `replaygate sql "FROM runs LIMIT 5"`.')
    if (relation := connection.sql(sql)) is None:
        return None
    columns = (f"#{number + 1}::{_plain(kind)} AS c{number}" for number, kind in enumerate(relation.types))
    relation.project(", ".join(columns)).create("memory.main.replaygate_result")
    return Result(connection, _distinct(relation.columns))


def _plain(kind: DuckDBPyType) -> str:
    """The same type with DuckDB's own text for all that JSON lacks, such as times, intervals and blobs."""
    if kind.id not in ("list", "array", "map", "struct"):
        return str(kind) if kind.id in _PLAIN else "VARCHAR"
    children = [(name, _plain(child)) for name, child in kind.children if isinstance(child, DuckDBPyType)]
    if kind.id == "map":
        return f"MAP(VARCHAR, {children[1][1]})"
    if kind.id != "struct":
        return f"{children[0][1]}[]"
    if not children or not all(name for name, _ in children):
        return "VARCHAR"
    return "STRUCT(" + ", ".join('"' + name.replace('"', '""') + f'" {child}' for name, child in children) + ")"


def _distinct(names: list[str]) -> list[str]:
    """A JSON object would keep only one of two columns with the same name."""
    chosen: list[str] = []
    for name in names:
        numbered = (f"{name}_{number}" for number in range(1, len(names) + 1))
        chosen.append(next(n for n in numbered if n not in names + chosen) if name in chosen else name)
    return chosen
