"""Finds what SQL compares a telling column with, also where a span gives that as a numbered parameter."""

import re

from replaygate.ingest.scrubbing.columns import Cell, read_rows, take_cell
from replaygate.ingest.scrubbing.lists import items, names_before
from replaygate.ingest.scrubbing.scan import Cue, Scan, phrases

_COLUMN_BACKWARDS = re.compile(r"""(?i)(?:\( ?ni | ekili? | ?(?:=!?|><) ?)(?:ton )?[`")\]]{0,2}(\w++)""")
_STRING = re.compile(r"""(["'])%?((?:[^"'%\0]|''|(?!)){1,300}+)""")
_NUMBER = re.compile(r"\d++(?![\w.])")
_QUERY = re.compile(r"""[^\0]{0,4000}?(?=", ?"[\w.]+":|"\})""")
_PLACEHOLDER = re.compile(r"\$(\d{1,3})|\?|%s")
_PARAMETER = re.compile(r'"db\.query\.parameter\.(\d{1,3})": ?"?%?([^"%\0]{0,300}?)%?"?(?=, ?"|\})')
_VALUES = re.compile(r"(?i)\)\s*+values\s*+\(")


def _role_before(scan: Scan, start: int) -> str:
    column = _COLUMN_BACKWARDS.match(scan.backwards(start, 80))
    return (scan.role_of(column[1][::-1]) if column else None) or ""


def _read_comparison(scan: Scan, end: int, _: None) -> None:
    """The trigger ends after the operand's first character."""
    text, start, read_to = scan.text, end - 1, scan.read_to
    if not (role := _role_before(scan, start)):
        return
    if text[start - 1] != "(" and (string := _STRING.match(text, start)):
        take_cell(scan, role, string.span(2))
    elif text[start - 1] == "(" and end > scan.lists_to:
        cells, scan.lists_to = items(text, start)
        for cell in cells:
            take_cell(scan, role, cell)
    elif number := _NUMBER.match(text, start):
        take_cell(scan, role, number.span())
    scan.read_to = read_to


def _read_parameters(scan: Scan, end: int, _: None) -> None:
    text, read_to = scan.text, scan.read_to
    if not (query := _QUERY.match(text, end)):
        return
    first = max(text.rfind("\0", max(end - 4000, 0), end), end - 4000)
    last = first + 1 + len(text[first + 1 : query.end() + 4000].partition("\0")[0])
    given = {int(match[1]): match.span(2) for match in _PARAMETER.finditer(text, first, last)}
    bound: dict[int, Cell] = {}
    for count, mark in enumerate(_PLACEHOLDER.finditer(text, *query.span())):
        bound[mark.start()] = given.get(int(mark[1]) - 1 if mark[1] else count, (0, 0))
        take_cell(scan, _role_before(scan, mark.start()), bound[mark.start()])
    if (values := _VALUES.search(text, *query.span())) and (names := names_before(text, values.end())):
        marks = items(text, values.end())[0]
        read_rows(scan, [names, [bound.get(start, (0, 0)) for start, _ in marks]])
    scan.read_to = read_to


CUES = [
    Cue(r"""(?i)(?: i?like | in ?\(|(?:[)`] ?=|!=|<>) ?)['0-9]| (?-i:I?LIKE |IN ?\()\"""", _read_comparison),
    *phrases("db.query.text", _read_parameters, end='":'),
]
