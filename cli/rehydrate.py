import sys

import click

from replaygate.cli.options import store_option
from replaygate.schemas.errors import UserError


@click.command()
@click.argument("text", required=False)
@store_option
def command(text: str | None, location: str) -> None:
    """Print TEXT, or standard input, with each token turned back into its value. Needs the key."""
    from replaygate.schemas.store.loading import values_of
    from replaygate.schemas.store.store import Store
    from replaygate.schemas.tokens import restore, tokens_in

    store = Store(location)
    source = sys.stdin.buffer.read().decode(errors="surrogateescape") if text is None else f"{text}\n"
    if "p\0i\0i\0_" in source:
        raise UserError("The input is UTF-16; save it as UTF-8.")
    restored = restore(source, values_of(store, tokens_in(source)))
    sys.stdout.buffer.write(restored.encode(errors="surrogateescape"))
    if missing := tokens_in(restored):
        raise UserError(
            f"Tokens without a value here: {len(missing)}. They were forgotten, altered or are another store's."
        )
