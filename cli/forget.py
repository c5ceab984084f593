import sys
from pathlib import Path

import click

from replaygate.cli.options import next_step, store_option
from replaygate.cli.tables import print_table
from replaygate.schemas.errors import UserError

_HOW_TO_ERASE_THE_REST = """
Read one with `replaygate show RUN --rehydrate`. If it is this person's, `replaygate forget 'TOKEN'` erases every
conversation that holds the token (try --dry-run first), and with --only that value alone."""


@click.command()
@click.argument("value")
@click.option("--only", is_flag=True, help="Erase this value alone, not the person's others.")
@click.option("--all", "everybody", is_flag=True, help="Go on even if several people seem to hold the value.")
@click.option("--dry-run", is_flag=True, help="Count what would be erased.")
@click.option(
    "--journal",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    envvar="REPLAYGATE_JOURNAL",
    show_envvar=True,
    help="The receiver's journal, if `serve` was given one.",
)
@store_option
def command(value: str, only: bool, everybody: bool, dry_run: bool, journal: Path | None, location: str) -> None:
    """Erase for good the values of the person whom VALUE identifies. Safe beside a running receiver.

    VALUE is an e-mail address, phone number, id, full name or token. With `-` it is read from standard input,
    which keeps it out of the shell's history.
    """
    from replaygate.ingest.forget import MOST_HOLDERS, erasure_of, forget
    from replaygate.ingest.receiver.draining import drain
    from replaygate.schemas.config import load_config
    from replaygate.schemas.store.store import Store

    store = Store(location)
    if value == "-":
        value = sys.stdin.buffer.readline().decode("utf-8-sig", "replace")
    drained = dry_run or drain(store, load_config(), journal)
    erasure = erasure_of(store, value, only=only, everybody=everybody)
    if not dry_run:
        forget(store, erasure)
    place = "" if only else f", conversations {len(erasure.conversations)}"
    click.echo(f"{'Would erase' if dry_run else 'Erased'}: values {len(erasure.tokens)}{place}")
    if erasure.kept:
        click.echo(f"Kept: values {len(erasure.kept)}, readable in conversations that may be other people's\n")
        rows = [
            (
                kept.token,
                kept.kind,
                len(kept.runs) or f"over {MOST_HOLDERS}",
                min(kept.runs, default="")[:12],
                kept.reason,
            )
            for kept in erasure.kept
        ]
        print_table(("token", "kind", "conversations", "such as run", "why"), rows)
        click.echo(_HOW_TO_ERASE_THE_REST)
    if not drained:
        raise UserError("The journal keeps requests that could not be written; clear them and run this again.")
    next_step(
        "run this again without --dry-run."
        if dry_run
        else "expire older backups of the store; suites and reports hold tokens only."
    )
