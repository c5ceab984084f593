import click

from replaygate.cli.options import rehydrate_option, store_option
from replaygate.cli.tables import PRINTERS
from replaygate.schemas.config import load_config
from replaygate.schemas.store.queries import rehydrated, select
from replaygate.schemas.store.store import Store


@click.command()
@click.argument("query")
@click.option("--format", "form", type=click.Choice(list(PRINTERS)), default="table")
@rehydrate_option
@store_option
def command(query: str, form: str, rehydrate: bool, location: str) -> None:
    """Run QUERY with DuckDB over the views runs, steps, tool_calls, retrievals, messages, spans and logs."""
    store = Store(location)
    columns, rows = select(store, load_config().task, query)
    PRINTERS[form](columns, rehydrated(store, rows) if rehydrate else rows)
