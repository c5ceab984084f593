import sys

import click

from replaygate.cli.options import store_option
from replaygate.schemas.errors import UserError
from replaygate.schemas.store.queries import rehydrated
from replaygate.schemas.store.store import Store
from replaygate.schemas.tokens import tokens_in


@click.command()
@click.argument("text", required=False)
@store_option
def command(text: str | None, location: str) -> None:
    """Print TEXT, or standard input, with each token turned back into its value. Needs the key."""
    source = sys.stdin.buffer.read().decode(errors="surrogateescape") if text is None else f"{text}\n"
    restored = rehydrated(Store(location), source)
    sys.stdout.buffer.write(restored.encode(errors="surrogateescape"))
    if missing := tokens_in(restored):
        raise UserError(f"{len(missing)} tokens have no value here: they were forgotten or are another store's.")
