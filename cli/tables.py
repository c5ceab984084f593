"""Prints rows as a table, as JSON or as CSV. They come in batches, so a result of any size fits in memory."""

import csv
import io
import shutil
import sys
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import click
import msgspec

from replaygate.schemas.printable import one_line, printable

Rows = Sequence[Sequence[Any]]

_NARROWEST = 34
_WIDEST_PADDING = 120
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_JSON = msgspec.json.Encoder(enc_hook=str, decimal_format="number")


def print_table(columns: Sequence[str], rows: Rows) -> None:
    stream_table(columns, [rows])


def stream_table(columns: Sequence[str], batches: Iterable[Rows]) -> None:
    """The first batch sets the widths. On a terminal the widest columns are cut to fit; in a pipe nothing is cut."""
    room = shutil.get_terminal_size().columns if sys.stdout.isatty() else None
    texts = ([list(map(_cell, row)) for row in rows] for rows in batches)
    header, first = list(map(_cell, columns)), next(texts, [])
    longest = [max(map(len, column)) for column in zip(header, *first, strict=True)]
    widths = [min(length, room or _WIDEST_PADDING) for length in longest]
    while room and sum(widths) + 2 * len(widths) > room and max(widths) > _NARROWEST:
        widths[widths.index(max(widths))] -= 1
    for rows in chain([[header, ["-" * width for width in widths], *first]], texts):
        if room:
            rows = [list(map(one_line, row, (max(width, _NARROWEST) for width in widths))) for row in rows]
        click.echo("\n".join(["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]))


def stream_json(columns: Sequence[str], batches: Iterable[Rows]) -> None:
    """One array of objects. JSON has no NaN or infinity, so they are null."""
    click.echo("[", nl=False)
    for number, rows in enumerate(batches):
        objects = _JSON.encode([dict(zip(columns, row, strict=True)) for row in rows])[1:-1]
        click.echo(("," if number else "") + objects.decode(), nl=False)
    click.echo("]")


def stream_csv(columns: Sequence[str], batches: Iterable[Rows]) -> None:
    for rows in chain([[columns]], batches):
        text = io.StringIO()
        csv.writer(text).writerows(zip(*map(_csv_column, zip(*rows, strict=True)), strict=True))
        lines = text.getvalue()
        click.echo(printable(lines.replace("\r\n", "\n")) if sys.stdout.isatty() else lines.encode(), nl=False)


def _csv_column(cells: Sequence[Any]) -> Sequence[Any]:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    kinds = set(map(type, cells))
    if str in kinds:
        return [f"'{cell}" if cell and cell.startswith(_FORMULA_STARTS) else cell for cell in cells]
    return list(map(_text, cells)) if kinds & {list, dict, bool} else cells


def _text(value: Any) -> str:
    if isinstance(value, list | dict | bool):
        return _JSON.encode(value).decode()
    return "" if value is None else str(value)


def _cell(value: Any) -> str:
    text = value if isinstance(value, str) else _text(value)
    return text if text.isprintable() else printable(" ".join(text.split()))


PRINTERS = {"table": stream_table, "json": stream_json, "csv": stream_csv}
