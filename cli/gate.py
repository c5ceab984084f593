import asyncio
import sys
from pathlib import Path

import click

from replaygate.cli.candidate import bench_for, candidate_options, progress_bar
from replaygate.cli.options import store_option
from replaygate.replay.gate import gate
from replaygate.replay.reports.folder import write_reports
from replaygate.replay.reports.terminal import print_report
from replaygate.replay.suite import open_suite
from replaygate.schemas.config import load_config
from replaygate.schemas.decision import EXIT_CODES
from replaygate.schemas.trial import Candidate


@click.command()
@candidate_options
@click.option("--report", "folder", type=click.Path(file_okay=False, path_type=Path), help="A folder for reports.")
@store_option
def command(candidate: Candidate, folder: Path | None, location: str) -> None:
    """Replay the gate set against a candidate. Exit 0: pass, 1: block, 3: inconclusive, 4: flag."""
    config = load_config()
    suite = open_suite(Path(config.suite.path))
    cases = suite.cases()
    with progress_bar() as progress:
        report = asyncio.run(gate(bench_for(candidate, config, cases, location), suite, cases, progress))
    if folder:
        write_reports(report, folder)
    print_report(report)
    sys.exit(EXIT_CODES[report.decision.verdict])
