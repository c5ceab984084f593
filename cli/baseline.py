import asyncio
import sys
from pathlib import Path
from statistics import fmean

import click

from replaygate.cli.candidate import bench_for, candidate_options, progress_bar
from replaygate.cli.main import INCONCLUSIVE
from replaygate.cli.options import next_step, store_option
from replaygate.replay.baseline import approve, baseline_of, measure_repeats
from replaygate.replay.suite import open_suite
from replaygate.schemas.config import load_config
from replaygate.schemas.printable import one_line
from replaygate.schemas.trial import Candidate


@click.command()
@candidate_options
@click.option("--repeats", default=3, type=click.IntRange(1), help="Replays of each case, to measure noise.")
@store_option
def command(candidate: Candidate, repeats: int, location: str) -> None:
    """Measure the current agent on the gate set, and approve it as the reference."""
    config = load_config()
    suite = open_suite(Path(config.suite.path))
    cases = suite.cases()
    bench = bench_for(candidate, config, cases, location)
    with progress_bar() as progress:
        results = asyncio.run(measure_repeats(bench, cases, repeats, progress))
    if errored := [result.trial for result in results if result.trial.end == "errored"]:
        click.echo(f"Not approved: {len(errored)} trials errored: {one_line(errored[0].detail, 300)}", err=True)
        sys.exit(INCONCLUSIVE)
    baseline = baseline_of(bench, suite, results)
    approve(suite, baseline)
    click.echo(f"Approved a baseline of {len(cases)} cases, {repeats} repeats each.")
    for rubric in sorted({rubric for rates in baseline.rates.values() for rubric in rates}):
        own = [fmean(rates[rubric]) for rates in baseline.rates.values() if rubric in rates]
        click.echo(f"  {rubric:<12} {fmean(own):>6.1%} on {len(own)} cases")
    next_step(f"commit {suite.folder}/, then `replaygate gate` with your change.")
