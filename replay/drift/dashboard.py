"""Shows a night in the terminal and in Markdown, and the history as a page."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import click

from replaygate.replay.drift.history import JUDGE, PASS_RATE, SETS, Measured, Night
from replaygate.replay.drift.night import described
from replaygate.replay.drift.traffic import Traffic
from replaygate.replay.reports import markdown, wording
from replaygate.replay.reports.templates import render
from replaygate.replay.reports.terminal import print_receipt
from replaygate.schemas.printable import one_line
from replaygate.schemas.report import Receipt

PAGE_FILE = "drift.html"
_COLUMNS = ("Set", "Cases", "Errored", "Pass rate", "Change", "Judge delta", "Centroid distance")
_COLOURS = {"steady": "green", "alert": "red", "ongoing": "yellow", "inconclusive": "magenta"}
_CHARTED_NIGHTS = 120
_GAPS = 5


@dataclass(frozen=True)
class Chart:
    title: str
    meaning: str
    ticks: list[str]
    """From the top."""
    lines: dict[str, list[list[tuple[float, float, str]]]]
    """By set, its unbroken stretches of points: how far across and down in percent, and a label."""


@dataclass(frozen=True)
class Dashboard:
    nights: list[Night]
    traffic: Traffic
    receipt: Receipt

    @property
    def tonight(self) -> Night:
        return self.nights[-1]

    @property
    def headline(self) -> str:
        return f"{self.tonight.status.upper()}: {self.tonight.reason}. {wording.caveats(self.receipt)}".strip()

    @property
    def rows(self) -> list[Sequence[str]]:
        return [_COLUMNS, *((name, *_cells(measured)) for name, measured in self.tonight.sets.items())]

    @property
    def shifts(self) -> list[str]:
        return [f"{described(shift)}, since {shift.since:%Y-%m-%d}" for shift in self.tonight.shifts]

    @property
    def coverage(self) -> str:
        if not (total := self.traffic.conversations):
            return "not measured"
        lacking = sum(gap.conversations for gap in self.traffic.gaps)
        new = sum(gap.conversations for gap in self.traffic.gaps if gap.is_new_task)
        lacks = f"the gate set lacks the trajectory of {lacking:,} and the task of {new:,}"
        return f"of {total:,} recent conversations, {lacks}"

    @property
    def gaps(self) -> list[str]:
        return [
            f"{gap.conversations:,} of {'new task' if gap.is_new_task else 'task'} {one_line(gap.task, 40)}, "
            f"such as {gap.example[:12]}: {one_line(wording.path(gap.trajectory), 60)}"
            for gap in self.traffic.gaps[:_GAPS]
        ]

    @property
    def receipt_lines(self) -> list[tuple[str, str]]:
        return [*(("Skipped", what) for what in self.tonight.skipped), *wording.receipt_lines(self.receipt)]

    def print(self) -> None:
        click.secho(one_line(self.headline, 600), fg=_COLOURS[self.tonight.status], bold=True)
        for name, *cells in self.rows:
            click.echo(f"  {name:<8}" + "".join(map(str.rjust, cells, (len(title) + 2 for title in _COLUMNS[1:]))))
        for shift in self.shifts:
            click.echo(f"  Shift: {one_line(shift, 200)}")
        click.echo("\n  ".join([f"Coverage: {self.coverage}", *self.gaps]))
        print_receipt(self.receipt_lines)

    def write(self, folder: Path) -> None:
        table = [f"| {' | '.join(row)} |" for row in self.rows]
        blocks = [
            f"## replaygate drift: {self.tonight.status.upper()}",
            markdown.prose(self.headline),
            "\n".join([table[0], "|---" + "|--:" * (len(_COLUMNS) - 1) + "|", *table[1:]]),
            markdown.bullets([f"Shift: {shift}" for shift in self.shifts]),
            f"**Coverage:** {self.coverage}.",
            markdown.bullets(self.gaps),
            markdown.receipt_section(self.receipt_lines),
        ]
        (folder / "summary.md").write_bytes(("\n\n".join(filter(None, blocks)) + "\n").encode())
        nights = self.nights[-_CHARTED_NIGHTS:]
        charts = [
            _chart(
                "Pass rate", "cases that failed no check", nights, lambda m: _value(m, PASS_RATE), "{:.0%}", (0.8, 1)
            ),
            _chart(
                "Judge-score delta", "from the reference", nights, lambda m: _change(m, JUDGE), "{:+z.0%}", (-0.1, 0.1)
            ),
            _chart(
                "Centroid distance",
                "from the recorded answers",
                nights,
                lambda m: m.centroid_distance,
                "{:.3f}",
                (0, 0.05),
            ),
        ]
        page = render("drift.html.jinja", style="drift.css", board=self, nights=nights, charts=charts, cells=_cells)
        (folder / PAGE_FILE).write_bytes(page.encode())


def _value(measured: Measured, name: str) -> float | None:
    return signal.value if (signal := measured.signals.get(name)) else None


def _change(measured: Measured, name: str) -> float | None:
    return signal.change if (signal := measured.signals.get(name)) else None


def _cells(measured: Measured) -> list[str]:
    rate, distance = _value(measured, PASS_RATE), measured.centroid_distance
    changes = (_change(measured, PASS_RATE), _change(measured, JUDGE))
    return [
        str(measured.cases),
        str(measured.errored),
        "-" if rate is None else f"{rate:.1%}",
        *("-" if change is None else wording.points(change) for change in changes),
        "-" if distance is None else f"{distance:.3f}",
    ]


def _chart(
    title: str,
    meaning: str,
    nights: Sequence[Night],
    read: Callable[[Measured], float | None],
    form: str,
    least_range: tuple[float, float],
) -> Chart:
    """A night that measured nothing is a gap in the line."""
    values = {name: [read(night.sets[name]) if name in night.sets else None for night in nights] for name in SETS}
    known = [*least_range, *(value for own in values.values() for value in own if value is not None)]
    low, high = min(known), max(known)
    if low < 0:
        low, high = min(low, -high), max(high, -low)
    lines: dict[str, list[list[tuple[float, float, str]]]] = {}
    for name, own in values.items():
        for _, stretch in groupby(enumerate(own), lambda point: point[1] is None):
            points = [
                (
                    round(100 * (at + 0.5) / len(nights), 2),
                    round(100 * (high - value) / (high - low), 2),
                    f"{nights[at].at:%Y-%m-%d}, {name}: {form.format(value)}",
                )
                for at, value in stretch
                if value is not None
            ]
            if points:
                lines.setdefault(name, []).append(points)
    return Chart(title, meaning, [form.format(tick) for tick in (high, (high + low) / 2, low)], lines)
