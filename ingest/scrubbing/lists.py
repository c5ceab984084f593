"""Reads rows that stand in brackets: `(a, b) VALUES (1, 2)`, `"columns": [..], "rows": [[..]]`, `[("a", 1)]`."""

import re

from replaygate.ingest.scrubbing.columns import Cell, Row, read_rows
from replaygate.ingest.scrubbing.scan import Cue, Scan, phrases

_STRING = r"""(?<![^\WbNE])(?:'(?:[^'\0]++|''|'(?=\w)|(?!))*+'?|"(?:[^"\0]++|"(?=\w)|(?!))*+"?)"""
_ITEM = re.compile(
    rf"\s*+((?:{_STRING}|[(\[{{](?:{_STRING}|[^()\[\]{{}}\0]|(?!))*+[)\]}}]|[^,()\[\]{{}}\0]|(?!))*+)(,?)"
)
_LITERAL = re.compile(
    r"""(?:\{[^{}]*?["']name["']: ?|[\w.]*+[( ]?)(?:"([^"]*+)"(?!\w)|["'](.*)["'])"""
    r"|(?:datetime\.)?date(?:time)?\((\d+, \d+, \d+)|(-?\d[\d.]*+)\s*+$",
    re.DOTALL,
)
_NEXT_ROW = re.compile(r"\s*+,\s*+[(\[]")
_OPENING = re.compile(r"\s*+[(\[]")
_FIRST_ROW = re.compile(r"""[^\0]{0,1000}?(?i:rows?|data|values|records|results?|array)["']: ?\[\s*+[(\[]""")


def items(text: str, start: int, is_bare: bool = False) -> tuple[list[Cell], int]:
    """The values after an opening bracket, and where the list ends. Unless `is_bare`, a variable is left empty."""
    cells = []
    while item := _ITEM.match(text, start):
        first, start = item.start(1), item.end()
        if literal := _LITERAL.match(text, *item.span(1)):
            cells.append(literal.span(literal.lastindex or 0))
        else:
            cells.append((first, first + is_bare * len(item[1].rstrip())))
        if not item[2]:
            break
    return cells, start + (text[start] != "\0")


def names_before(text: str, end: int) -> Row:
    """The columns in the parentheses before those that open at `end`."""
    close = text.rfind(")", max(end - 40, 0), end)
    opening = text.rfind("(", max(close - 2000, 0), max(close, 0))
    return items(text, opening + 1, is_bare=True)[0] if opening > 0 and "\0" not in text[opening:end] else []


def _rows(scan: Scan, start: int, is_bare: bool = False) -> list[Row]:
    rows: list[Row] = []
    while True:
        row, scan.lists_to = items(scan.text, start, is_bare)
        rows.append(row)
        if not (more := _NEXT_ROW.match(scan.text, scan.lists_to)):
            return rows
        start = more.end()


def _read_after_names(scan: Scan, end: int, _: None) -> None:
    """PostgreSQL's `Key (a, b)=(1, 2)` puts no quotes around values."""
    if end > scan.lists_to and (names := names_before(scan.text, end)):
        read_rows(scan, [names, *_rows(scan, end, is_bare=scan.text[end - 2] == "=")])


def _read_columns(scan: Scan, end: int, _: None) -> None:
    if end > scan.lists_to and (opening := _OPENING.match(scan.text, end)):
        if _OPENING.match(scan.text, opening.end()):
            return  # Pairs, as the headers of a request are.
        names, scan.lists_to = items(scan.text, opening.end())
        if first := _FIRST_ROW.match(scan.text, scan.lists_to):
            read_rows(scan, [names, *_rows(scan, first.end())])


def _read_nested(scan: Scan, end: int, _: None) -> None:
    if end > scan.lists_to:
        read_rows(scan, _rows(scan, end - 1 - (scan.text[end - 2] == "b")), is_headed=False)


CUES = [
    Cue(r"(?i)\)(?:=|\s*values\s*)\(", _read_after_names),
    Cue(r"""\[\s*[(\[]\s*b?["']""", _read_nested),
    *(cue for quote in "\"'" for cue in phrases("columns|cols|headers|fields", _read_columns, end=f"{quote}:")),
]
