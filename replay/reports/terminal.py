"""The report on one screen."""

from collections.abc import Sequence

import click

from replaygate.replay.reports import wording
from replaygate.replay.reports.findings import Group, findings_of, groups_of, tally
from replaygate.schemas.printable import one_line
from replaygate.schemas.report import Report
from replaygate.scoring.wording import counted

COLOURS = {"pass": "green", "block": "red", "flag": "yellow", "inconclusive": "magenta"}
_WORST = 3
_WIDTH = 116


def print_report(report: Report) -> None:
    decision, findings = report.decision, findings_of(report)
    click.secho(one_line(wording.verdict_line(report), 600), fg=COLOURS[decision.verdict], bold=True)
    for change in report.receipt.changes:
        click.secho(f"Alters the test: {one_line(change, 300)}", fg="yellow")
    _print_rubrics(wording.rubric_rows(report))
    for found in decision.collapses[:_WORST]:
        click.secho(one_line(wording.collapse(found), 200), fg=COLOURS[found.verdict])
    summary = "; ".join(filter(None, [wording.counts(tally(findings)), wording.reliability(decision)]))
    click.echo(f"{click.style('Cases', bold=True)}  {summary}")
    groups = groups_of(findings)
    for group in groups[:_WORST]:
        _print_group(group)
    if rest := groups[_WORST:]:
        cases = counted(sum(len(group.findings) for group in rest), "more case")
        click.echo(f"  and {cases}, of {counted(len(rest), 'other cause')}")
    print_receipt(wording.receipt_lines(report.receipt))


def print_receipt(lines: Sequence[tuple[str, str]]) -> None:
    click.secho("Receipt", bold=True)
    for label, text in lines:
        click.echo(f"  {label:<11} {one_line(text, 600)}")


def _print_rubrics(rows: Sequence[wording.RubricRow]) -> None:
    if not rows:
        return
    width = max(len(one_line(row.name, 30)) for row in rows) + 2
    heading = f"{'Rubric':<{max(width, 6)}}  cases  baseline  candidate  {'change in points':<24}  detects"
    click.secho(heading, bold=True)
    for row in rows:
        name, change = f"  {one_line(row.name, 30)}", f"{row.change:>6} {row.interval}"
        rates = f"{row.cases:>5}  {row.baseline:>8}  {row.candidate:>9}"
        verdict = click.style(row.verdict, fg=COLOURS.get(row.status))
        click.echo(f"{name:<{max(width, 6)}}  {rates}  {change:<24}  {row.detectable:>7}  {verdict}")


def _print_group(group: Group) -> None:
    worst = group.findings[0]
    cause = f"{wording.cases_in(group)}: {group.summary}"
    click.echo(f"  {one_line(cause, 2 * _WIDTH)}")
    said = "" if worst.explanation == group.summary else f": {worst.explanation}"
    click.echo(f"    {one_line(f'Case {worst.place}{said}', 2 * _WIDTH)}")
    if worst.problem:
        expected, actual = wording.difference(worst.problem, _WIDTH - 2)
        for sign, text, colour in (("-", expected, None), ("+", actual, "red")):
            if text:
                click.secho(f"    {sign} {text}", fg=colour)
