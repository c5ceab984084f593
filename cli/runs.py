import os
from pathlib import Path

import click

from replaygate.cli.options import next_step, store_option
from replaygate.cli.tables import print_table
from replaygate.schemas.config import load_config
from replaygate.schemas.config.sample import TaskConfig
from replaygate.schemas.errors import UserError
from replaygate.schemas.store.queries import select
from replaygate.schemas.store.store import Store


@click.command()
@click.option("--where", default="true", metavar="SQL", help="A condition on the runs view.")
@click.option("--limit", default=20, type=click.IntRange(0), help="How many of the latest runs to list.")
@store_option
def command(where: str, limit: int, location: str) -> None:
    """List the latest runs, and say what to change so that more of them can be replayed."""
    store, tasks = Store(location), load_config().task
    causes = f"""SELECT count(*) AS runs, readiness, readiness_reason AS reason, min(trace_id)[:12]
        FROM runs WHERE ({where})
        GROUP BY readiness, reason ORDER BY readiness DESC, runs DESC, reason"""
    latest = f"""SELECT trace_id[:12] AS run, strftime(start_time, '%Y-%m-%d %H:%M') AS started, readiness, task,
        model_calls AS steps, trajectory FROM runs WHERE ({where}) ORDER BY start_ns DESC, run LIMIT {limit}"""
    _, groups = select(store, tasks, causes)
    if not groups:
        raise UserError(_why_none(store, tasks))
    if limit:
        print_table(*select(store, tasks, latest))
        click.echo()
    for count, readiness, reason, example in groups:
        click.echo(f"{count:>7} {readiness}: {reason} (such as {example})")
    next_step("`replaygate show RUN` for one run, or `replaygate init` to set up the gate.")


def _why_none(store: Store, tasks: TaskConfig) -> str:
    from replaygate.ingest.receiver.journal import default_folder, numbered

    [(runs, spans)] = select(store, tasks, "SELECT (SELECT count(*) FROM runs), (SELECT count(*) FROM spans)")[1]
    if runs:
        return f"None of the {runs} runs matches; loosen --where."
    journal = Path(os.environ.get("REPLAYGATE_JOURNAL") or default_folder(store))
    if numbered(journal, "journal"):
        return (
            f"The store holds no runs yet, but spans wait in the journal {journal}; "
            "if `replaygate serve` is not running, start it, and it recovers them."
        )
    if spans:
        return f"None of the {spans} spans comes from a model, tool or agent; instrument the model client."
    return "The store holds no runs; send traces to `replaygate serve`, or use `replaygate import`."
