"""Asks the views questions."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import duckdb

from replaygate.schemas.errors import UserError
from replaygate.schemas.store.store import Store
from replaygate.schemas.store.views import query
from replaygate.schemas.tokens import restore

if TYPE_CHECKING:
    from replaygate.schemas.config.sample import TaskConfig

Rows = list[tuple[Any, ...]]


def select(
    store: Store, tasks: "TaskConfig | None", sql: str, parameters: Sequence[Any] = ()
) -> tuple[list[str], Rows]:
    """The names of the columns, and the rows."""

    def ask(connection: duckdb.DuckDBPyConnection) -> tuple[list[str], Rows]:
        result = connection.execute(sql, parameters)
        return [column[0] for column in result.description or ()], result.fetchall()

    return query(store, tasks, ask)


def full_trace_id(store: Store, prefix: str) -> str:
    """The id of the one run that begins so."""
    sql = "SELECT trace_id FROM runs WHERE starts_with(trace_id, ?) LIMIT 2"
    match select(store, None, sql, [prefix.strip().lower()])[1]:
        case [(trace_id,)]:
            return str(trace_id)
        case []:
            raise UserError(f"No run's id begins with {prefix}; `replaygate runs` lists them.")
    raise UserError(f"Several runs' ids begin with {prefix}; give more of it.")


def restored(item: Any, values: Mapping[str, str]) -> Any:
    if isinstance(item, str):
        return restore(item, values)
    if isinstance(item, dict):
        return {restored(key, values): restored(child, values) for key, child in item.items()}
    return [restored(child, values) for child in item] if isinstance(item, list | tuple) else item
