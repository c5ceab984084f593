from concurrent.futures import Executor
from datetime import UTC, datetime, timedelta

import click

from replaygate.cli.cluster import scheduler_option
from replaygate.cli.options import next_step, store_option


@click.command()
@click.option(
    "--keep-days",
    type=click.IntRange(1, 36_500),
    metavar="N",
    help="Delete for good the runs of every day (UTC) that ended more than N days ago.",
)
@store_option
@scheduler_option
def command(keep_days: int | None, location: str, executor: Executor | None) -> None:
    """Merge small files, and apply a retention period. Safe beside receivers and queries."""
    from replaygate.ingest.compaction import compact
    from replaygate.schemas.store.manifest import Manifest, latest
    from replaygate.schemas.store.store import Store

    def summary(manifest: Manifest) -> str:
        runs = sum(segment.runs - len(segment.superseded) for segment in manifest.segments)
        size = sum(segment.size for segment in manifest.segments)
        return f"traces {runs}, segments {len(manifest.segments)}, {size / 1e6:.1f} MB"

    store = Store(location)
    first_day = (datetime.now(UTC) - timedelta(keep_days)).date().isoformat() if keep_days else None
    click.echo(f"Before: {summary(latest(store.files))}")
    compact(store, first_day, executor)
    click.echo(f"After:  {summary(latest(store.files))}")
    next_step("`replaygate runs` shows what the store holds.")
