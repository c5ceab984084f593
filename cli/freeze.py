from pathlib import Path

import click

from replaygate.cli.options import next_step, store_option
from replaygate.cli.tables import print_table
from replaygate.replay.freezing import cases_of
from replaygate.replay.sampling import sample
from replaygate.replay.suite import SuiteManifest, write_suite
from replaygate.schemas.config import load_config
from replaygate.schemas.store.store import Store
from replaygate.scoring.power import fewest_cases


@click.command()
@click.option("--size", type=click.IntRange(1), help="Cases in the gate set. By default, from coverage and power.")
@click.option("--seed", default=0, help="The same seed and store give the same suite.")
@click.option("--where", default="true", metavar="SQL", help="A condition on the runs view.")
@store_option
def command(size: int | None, seed: int, where: str, location: str) -> None:
    """Sample the store into a gate set and a held-out set, which are safe to commit."""
    config, store = load_config(), Store(location)
    drawn = sample(store, config, size, seed, where)
    cases, count = cases_of(store, config, drawn.gate + drawn.held_out), len(drawn.gate)
    manifest = SuiteManifest(seed=seed, where=where, coverage=drawn.coverage())
    suite = write_suite(Path(config.suite.path), manifest, {"gate": cases[:count], "held-out": cases[count:]})
    rows = [(kind, *counts, "" if counts[1] else "lacking") for kind, counts in manifest.coverage.items()]
    print_table(("coverage", "in traffic", "in gate set", ""), rows)
    click.echo(f"Froze {count} gate cases and {len(cases) - count} held-out cases in {suite.folder}.")
    for note in dict.fromkeys(note for case in cases for note in case.notes):
        click.echo(f"Note: {note}.")
    if (lacking := fewest_cases(config.gate.margin) - count) > 0:
        click.echo(
            f"The gate set lacks {lacking} cases to rule out a drop of {config.gate.margin:.0%}, so it cannot pass."
        )
    next_step("`replaygate baseline --model PROVIDER:NAME` with the agent that is in production.")
