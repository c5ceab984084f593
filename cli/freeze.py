import click

from replaygate.cli.options import next_step, store_option
from replaygate.cli.tables import print_table
from replaygate.replay.release.cycle import freeze
from replaygate.schemas.config import load_config
from replaygate.schemas.store.store import Store
from replaygate.scoring.power import fewest_cases


@click.command()
@click.option("--size", type=click.IntRange(1), help="Cases in the gate set. By default, from coverage and power.")
@click.option("--seed", default=0, help="The same seed and store give the same suite.")
@click.option("--where", default="true", metavar="SQL", help="A condition on the runs view.")
@click.option("--reason", help="Why a new release cycle begins. Needed once a baseline is approved.")
@store_option
def command(size: int | None, seed: int, where: str, reason: str | None, location: str) -> None:
    """Sample the store into a gate set and a held-out set, which are safe to commit."""
    config = load_config()
    frozen = freeze(Store(location), config, size, seed, where, reason)
    rows = [(kind, *counts, "" if counts[1] else "lacking") for kind, counts in frozen.suite.manifest.coverage.items()]
    print_table(("coverage", "in traffic", "in gate set", ""), rows)
    incidents = sum(case.incident is not None for case in frozen.gate)
    gate = f"{len(frozen.gate)} gate cases" + (f" ({incidents} from incidents)" if incidents else "")
    click.echo(f"Froze {gate} and {len(frozen.held_out)} held-out cases in {frozen.suite.folder}.")
    for note in dict.fromkeys(note for case in frozen.gate for note in case.notes):
        click.echo(f"Note: {note}.")
    margin = config.gate.margin
    if (lacking := fewest_cases(margin) - len(frozen.gate)) > 0:
        click.echo(f"The gate set lacks {lacking} cases to rule out a drop of {margin:.0%}, so no gate can pass.")
    next_step("`replaygate baseline --model PROVIDER:NAME` with the agent that is in production.")
