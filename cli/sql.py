import glob
import sys
from collections.abc import Iterable
from pathlib import Path

import click
from duckdb import DuckDBPyConnection

from replaygate.cli.options import next_step, rehydrate_option, store_option
from replaygate.cli.tables import PRINTERS, Rows
from replaygate.schemas.config import load_config
from replaygate.schemas.errors import UserError
from replaygate.schemas.store.files import sql_string
from replaygate.schemas.store.queries import restored
from replaygate.schemas.store.results import Result, result_of
from replaygate.schemas.store.store import NoStoreError, Store
from replaygate.schemas.store.views import connected, querying


@click.command()
@click.argument("query")
@click.option("--format", "form", type=click.Choice(list(PRINTERS)), default="table")
@click.option(
    "--report",
    "reports",
    multiple=True,
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Add the view `results`, with the scores in this gate report. May be repeated.",
)
@rehydrate_option
@store_option
def command(query: str, form: str, reports: tuple[Path, ...], rehydrate: bool, location: str) -> None:
    """Run QUERY with DuckDB over the views runs, steps, tool_calls, retrievals, messages, spans and logs.

    With - as QUERY, it is read from standard input.
    """
    results, sql = _results_view(reports), _standard_input() if query == "-" else query

    def ask(connection: DuckDBPyConnection) -> Result | None:
        connection.execute(results)
        return result_of(connection, sql)

    try:
        store = Store(location)
    except NoStoreError:
        if rehydrate or not reports:
            raise
        with connected() as connection:
            _print(ask(connection), form, None)
    else:
        with querying(store, load_config().task, ask) as result:
            _print(result, form, store if rehydrate else None)


def _print(result: Result | None, form: str, vault: Store | None) -> None:
    if result is None:
        return
    batches: Iterable[Rows] = result.batches()
    if vault:
        from replaygate.schemas.store.loading import values_of

        values = values_of(vault, result.tokens())
        batches = (restored(batch, values) for batch in batches)
    PRINTERS[form](result.columns, batches)
    if form == "table":
        next_step("`replaygate show RUN` for one run, or `replaygate freeze --where SQL` to sample such runs.")


def _standard_input() -> str:
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UserError("The query is not UTF-8; save it as UTF-8.") from None


def _results_view(reports: tuple[Path, ...]) -> str:
    files = [report / "results.parquet" for report in reports]
    for file in files:
        if not file.is_file():
            raise UserError(f"There is no {file}; `replaygate gate --report {file.parent}` writes it.")
    paths = ", ".join(sql_string(glob.escape(str(file))) for file in files)
    scan = f"read_parquet([{paths}], filename = true, union_by_name = true, hive_partitioning = false)"
    return f"CREATE TEMP VIEW results AS FROM {scan}" if files else ""
