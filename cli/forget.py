import sys
from pathlib import Path

import click

from replaygate.cli.options import next_step, store_option
from replaygate.schemas.errors import UserError


@click.command()
@click.argument("value")
@click.option("--only", is_flag=True, help="Erase this value alone, not the person's others.")
@click.option("--dry-run", is_flag=True, help="Count what would be erased.")
@click.option(
    "--journal",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    envvar="REPLAYGATE_JOURNAL",
    show_envvar=True,
    help="The receiver's journal, if `serve` was given one.",
)
@store_option
def command(value: str, only: bool, dry_run: bool, journal: Path | None, location: str) -> None:
    """Erase for good the values of the person whom VALUE identifies. Safe beside a running receiver.

    VALUE is an e-mail address, phone number, id, full name or token. With `-` it is read from standard input,
    which keeps it out of the shell's history.
    """
    from replaygate.ingest.forget import erasure_of, forget
    from replaygate.ingest.receiver.draining import drain
    from replaygate.schemas.config import load_config
    from replaygate.schemas.store.store import Store

    store = Store(location)
    if value == "-":
        value = sys.stdin.buffer.readline().decode("utf-8-sig", "replace")
    drained = dry_run or drain(store, load_config(), journal)
    erasure = erasure_of(store, value, only=only)
    if not dry_run:
        forget(store, erasure)
    place = "" if only else f", conversations {len(erasure.conversations)}"
    click.echo(f"{'Would erase' if dry_run else 'Erased'}: values {len(erasure.tokens)}{place}")
    if erasure.shared:
        click.echo(f"Still held by other people's conversations: values {len(erasure.shared)}")
    if not drained:
        raise UserError("The journal keeps requests that could not be written; clear them and run this again.")
    next_step(
        "run this again without --dry-run."
        if dry_run
        else "expire older backups of the store; suites and reports hold tokens only."
    )
