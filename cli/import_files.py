import sys
from concurrent.futures import Executor
from pathlib import Path

import click

from replaygate.cli.cluster import scheduler_option
from replaygate.cli.main import USAGE
from replaygate.cli.options import next_step, store_option
from replaygate.ingest.importer import import_files
from replaygate.ingest.tuning import tune_process
from replaygate.schemas.config import load_config
from replaygate.schemas.store.store import Store


@click.command()
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@store_option
@scheduler_option
def command(paths: tuple[Path, ...], location: str, executor: Executor | None) -> None:
    """Read OTLP files and folders into the store. Importing a file twice changes nothing."""
    tune_process()
    config = load_config()
    imported = import_files(paths, Store(location, create=True), config, executor)
    for line in imported.skipped:
        click.echo(f"Skipped {line}", err=True)
    click.echo(f"Read {imported.records} spans and log records into {location}.")
    if imported.skipped:
        sys.exit(USAGE)
    next_step("`replaygate runs` shows what can be replayed.")
