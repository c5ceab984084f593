"""Options and output that several commands share."""

from pathlib import Path

import click

EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)

store_option = click.option(
    "--store",
    "location",
    envvar="REPLAYGATE_STORE",
    show_envvar=True,
    default=".replaygate/store",
    help="The store's folder or URL.",
)
rehydrate_option = click.option("--rehydrate", is_flag=True, help="Use real values, not tokens. Needs the key.")


def next_step(text: str) -> None:
    click.echo(f"Next: {text}", err=True)
