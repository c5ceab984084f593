import asyncio
import sys
from dataclasses import replace
from pathlib import Path

import click

from replaygate.cli.candidate import bench_for, candidate_options, replaying
from replaygate.cli.options import next_step, store_option
from replaygate.replay.baseline import measure_repeats
from replaygate.replay.drift.dashboard import PAGE_FILE, Dashboard
from replaygate.replay.drift.history import FRESH, GATE, HELD_OUT, Status, read_history, write_history
from replaygate.replay.drift.night import night_of
from replaygate.replay.drift.traffic import recent_traffic
from replaygate.replay.receipt import receipt_of
from replaygate.replay.release.ledger import approved_baseline
from replaygate.replay.suite import open_suite
from replaygate.schemas.config import load_config
from replaygate.schemas.errors import UserError
from replaygate.schemas.trial import Candidate
from replaygate.scoring.scorer import scoring_hash

_EXITS: dict[Status, int] = {"steady": 0, "alert": 1, "inconclusive": 3, "ongoing": 4}
_ADVICE: dict[Status, str] = {
    "steady": "run this again tomorrow",
    "alert": "`replaygate gate --report DIR` with the same candidate shows the cases",
    "ongoing": "mend the cause, or accept it with `replaygate baseline --reason TEXT`",
    "inconclusive": "run this again",
}


@click.command()
@candidate_options
@click.option(
    "--report",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    default=".replaygate/drift",
    help="The folder for the history and its dashboard. Keep it between nights.",
)
@store_option
def command(candidate: Candidate, folder: Path, location: str) -> None:
    """Replay the suite and fresh traffic. Exit 0: steady, 1: a new shift, 3: inconclusive, 4: a known shift goes on."""
    config = load_config()
    suite = open_suite(Path(config.suite.path))
    if folder.resolve().is_relative_to(suite.folder.resolve()):
        raise UserError(f"drift never changes the suite; give --report a folder outside {suite.folder}.")
    gate, held_out, earlier = suite.cases("gate"), suite.cases("held-out"), read_history(folder)
    if not gate:
        raise UserError("The gate set is empty; make one with `replaygate freeze`.")
    folder.mkdir(parents=True, exist_ok=True)
    # Traffic that an outage kept from being measured is still fresh.
    since_ns = max((night.traffic_until_ns for night in earlier if night.is_usable), default=0)
    traffic = recent_traffic(location, config, gate, held_out, since_ns)
    baseline, skipped = approved_baseline(suite, candidate.mode), traffic.skipped
    if baseline is None or baseline.scoring_hash != scoring_hash(config):
        baseline, skipped = None, [*skipped, "the baseline: none is approved for this suite, mode and scoring"]
    # A conversation that went on after it was frozen comes back under the id of its case.
    frozen = {case.id for case in gate + held_out}
    sets = {GATE: gate, HELD_OUT: held_out, FRESH: [case for case in traffic.fresh if case.id not in frozen]}
    bench = bench_for(candidate, config, [case for cases in sets.values() for case in cases], location)
    bench = replace(bench, baseline=baseline.candidate if baseline else None)
    with replaying(bench) as progress:
        results = asyncio.run(measure_repeats(bench, bench.cases, 1, progress))

    night = night_of(bench, sets, results, baseline, earlier)
    night.skipped[:0], night.traffic_until_ns = skipped, traffic.until_ns
    write_history(folder, [*earlier, night])
    dashboard = Dashboard([*earlier, night], traffic, receipt_of(bench, suite.hash, bench.cases, results, []))
    dashboard.write(folder)
    dashboard.print()
    next_step(f"open {folder / PAGE_FILE}; {_ADVICE[night.status]}.")
    sys.exit(_EXITS[night.status])
