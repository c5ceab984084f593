"""The report on one screen."""

import click

from replaygate.replay.reports.wording import receipt_lines, verdict_line
from replaygate.schemas.printable import one_line
from replaygate.schemas.report import Report

_COLOURS = {"pass": "green", "block": "red", "flag": "yellow", "inconclusive": "yellow"}
_WORST_CASES = 3
_WIDTH = 160


def print_report(report: Report) -> None:
    click.secho(one_line(verdict_line(report), 400), fg=_COLOURS[report.decision.verdict], bold=True)
    for r in report.decision.rubrics:
        change = f"{r.difference:+.1%} ({r.interval[0]:+.1%} to {r.interval[1]:+.1%})"
        click.echo(f"  {r.rubric:<12} {r.baseline:>6.1%} -> {r.candidate:>6.1%}  {change}  {r.verdict}")
    failing = sorted((result for result in report.results if result.failures), key=lambda r: -len(r.failures))
    for result in failing[:_WORST_CASES]:
        first = result.failures[0]
        click.echo(
            one_line(f"Case {result.trial.case_id[:12]}, step {first.step}, {first.rubric}: {first.detail}", _WIDTH)
        )
        click.secho(f"  - {one_line(first.expected or '', _WIDTH)}", fg="red")
        click.secho(f"  + {one_line(first.actual or '', _WIDTH)}", fg="green")
    click.secho("Receipt", bold=True)
    for label, text in receipt_lines(report.receipt):
        click.echo(f"  {label:<11} {one_line(text, 400)}")
