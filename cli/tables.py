"""Prints rows as a table, as JSON or as CSV."""

import csv
import shutil
import sys
from collections.abc import Sequence
from typing import Any

import click
import msgspec

from replaygate.schemas.printable import one_line

Rows = Sequence[Sequence[Any]]

_NARROWEST = 34
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def print_table(columns: Sequence[str], rows: Rows) -> None:
    """On a terminal the widest columns are cut to fit; in a pipe nothing is cut."""
    room = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize // 16
    cells = [[one_line("" if cell is None else str(cell), room) for cell in row] for row in (columns, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    while sum(widths) + 2 * len(widths) > room and max(widths) > _NARROWEST:
        widths[widths.index(max(widths))] -= 1
    cells.insert(1, ["-" * min(width, 120) for width in widths])
    for row in cells:
        fitted = (one_line(cell, width).ljust(min(width, 120)) for cell, width in zip(row, widths, strict=True))
        click.echo("  ".join(fitted).rstrip())


def print_json(columns: Sequence[str], rows: Rows) -> None:
    encoder = msgspec.json.Encoder(enc_hook=str, decimal_format="number")
    click.echo(encoder.encode([dict(zip(columns, row, strict=True)) for row in rows]).decode())


def print_csv(columns: Sequence[str], rows: Rows) -> None:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    csv.writer(sys.stdout, lineterminator="\n").writerows(
        [f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell for cell in row]
        for row in (columns, *rows)
    )


PRINTERS = {"table": print_table, "json": print_json, "csv": print_csv}
