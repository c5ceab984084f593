import asyncio
import sys
from concurrent.futures import Executor
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import click

from replaygate.cli.candidate import bench_for, candidate_options, replaying
from replaygate.cli.cluster import scheduler_option
from replaygate.cli.main import INCONCLUSIVE
from replaygate.cli.options import next_step, store_option
from replaygate.replay.baseline import measure_repeats
from replaygate.replay.release.ledger import approvals, approve, without_identifiers
from replaygate.replay.release.quarantine import quarantined
from replaygate.replay.suite import open_suite
from replaygate.schemas.config import load_config
from replaygate.schemas.errors import UserError
from replaygate.schemas.printable import one_line
from replaygate.schemas.trial import Candidate
from replaygate.scoring.baselines import baseline_of, cautions, unfit
from replaygate.scoring.overrides import check_overrides
from replaygate.scoring.readings import error_in
from replaygate.scoring.scorer import scoring_hash


@click.command()
@candidate_options
@click.option("--repeats", default=3, type=click.IntRange(1), help="Replays of each case, to measure noise.")
@click.option("--reason", help="Why the reference moves, for the ledger. Needed to replace a baseline.")
@store_option
@scheduler_option
def command(candidate: Candidate, repeats: int, reason: str | None, location: str, executor: Executor | None) -> None:
    """Measure the current agent on the gate set, and approve it as the reference."""
    config = load_config()
    suite = open_suite(Path(config.suite.path))
    cases, reason = suite.cases(), (reason or "").strip()
    check_overrides(suite.case_ids, config)
    aside = quarantined(cases, config).ids
    if approvals(suite, candidate.mode) and not reason:
        raise UserError("This gate set has a baseline already; to replace it, say why with --reason TEXT.")
    bench = replace(
        bench_for(candidate, config, cases, location), resume_as=f"baseline {suite.hash}", executor=executor
    )
    with replaying(bench, repeats) as progress:
        results = asyncio.run(measure_repeats(bench, cases, repeats, progress))
    # Quarantine is the way out for a case that the model always refuses.
    results = [result for result in results if not (result.trial.case_id in aside and error_in(result))]
    if cause := unfit(results):
        if errored := next((result.trial.case_id for result in results if error_in(result)), None):
            cause = f"{one_line(cause, 300)} (case {errored[:12]}); run it again to go on from here"
        click.echo(f"Not approved: {one_line(cause, 400)}", err=True)
        sys.exit(INCONCLUSIVE)
    baseline = baseline_of(results, suite_hash=suite.hash, scoring_hash=scoring_hash(config), candidate=bench.versions)
    compared = [case for case in cases if case.id not in aside]
    bench.forget_progress()
    path = approve(suite, baseline, without_identifiers(reason, config) if reason else "the first of this gate set")
    click.echo(f"Approved {path}: {len(cases)} cases, {repeats} repeats each.")
    for rubric in sorted({rubric for rates in baseline.rates.values() for rubric in rates}):
        own = [fmean(rates[rubric]) for rates in baseline.rates.values() if rates.get(rubric)]
        click.echo(f"  {rubric:<12} {fmean(own):>6.1%} on {len(own)} cases")
    for caution in cautions(baseline, compared, results, config):
        click.echo(f"Note: {one_line(caution, 400)}")
    next_step(f"commit {suite.folder}/, then `replaygate gate` with your change.")
