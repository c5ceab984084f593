"""What the commands that give a verdict share."""

import sys
from pathlib import Path
from typing import NoReturn

import click

from replaygate.cli.options import next_step
from replaygate.replay.gate import exit_status
from replaygate.replay.reports.folder import clear_reports, write_reports
from replaygate.replay.reports.terminal import print_report
from replaygate.schemas.report import Report

base_option = click.option("--base", metavar="REF", help="Take suite, baseline and settings from this git revision.")
advisory_option = click.option("--advisory", is_flag=True, help="Exit 0 on a regression. Safety still blocks.")
cache_option = click.option("--cache/--no-cache", default=True, help="Reuse replies to unchanged requests.")


def _cleared(context: click.Context, option: click.Parameter, folder: Path | None) -> Path | None:
    if folder:
        clear_reports(folder)
    return folder


report_option = click.option(
    "--report",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    callback=_cleared,
    is_eager=True,
    help="A folder for the reports.",
)

_NEXT = {
    "pass": "merge, then watch the release with `replaygate canary`.",
    "flag": "ship behind a flag, and watch it with `replaygate canary`.",
    "block": "mend the change or, if it is intended, approve it with `replaygate baseline --reason TEXT`.",
    "inconclusive": "mend what the verdict names, and run `replaygate gate` again.",
}


def conclude(report: Report, folder: Path | None) -> NoReturn:
    # Files first: a pipe that closes early must not cost the report.
    if folder:
        write_reports(report, folder)
    print_report(report)
    if folder:
        click.echo(f"The full report is {folder / 'report.html'}.", err=True)
    next_step(_NEXT[report.decision.verdict])
    sys.exit(exit_status(report))
