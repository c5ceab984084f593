"""Reads the rows of a table in Markdown, CSV or TSV, or as a database's shell prints it."""

import re
from collections.abc import Iterator

from replaygate.ingest.scrubbing.columns import Cell, Row, read_rows
from replaygate.ingest.scrubbing.scan import Cue, Scan

_LINE = re.compile(r"[^\n\0]{0,2000}+")
_HEADER_BACKWARDS = re.compile(r"[\w *|,;:`\t#.-]{0,400}+")
_CELLS = {
    separator: re.compile(rf'[ *`]*+(?:"([^"\n\0]*+)"|([^{separator}\n\0]*?))[ *`\r]*+(?:[{separator}]|$)')
    for separator in "|\t,;"
}


def _read(scan: Scan, end: int, _: None) -> None:
    text = scan.text
    if end <= scan.tables_to or not (before := _HEADER_BACKWARDS.match(scan.backwards(end - 1, 400))):
        return
    line = _LINE.match(text, end - 1 - before.end())
    assert line is not None
    scan.tables_to = line.end()
    separator = max(_CELLS, key=line[0].count)
    if text[line.end()] != "\n" or separator not in line[0] or (separator in ",;" and f"{separator} " in line[0]):
        return
    header = _cells(text, line, separator)
    named = [at for at, (start, stop) in enumerate(header) if start < stop]
    if named and (rows := list(_rows(scan, line, separator))):
        read_rows(scan, [row[named[0] : named[-1] + 1] for row in (header, *rows)])


def _read_above_rule(scan: Scan, end: int, _: None) -> None:
    """No word of the header need be telling, if the labels stand in the first column."""
    _read(scan, scan.text.rindex("\n", 0, end) + 1, None)


def _rows(scan: Scan, header: re.Match[str], separator: str) -> Iterator[Row]:
    text = scan.text
    line: re.Match[str] | None = header
    while line and text[line.end()] == "\n" and (line := _LINE.match(text, line.end() + 1)):
        is_rule = "-" in line[0] and not line[0].strip("-+=|: \r")
        if separator not in line[0] and not is_rule:
            return
        scan.tables_to = line.end()
        if is_rule:
            continue
        cells = _cells(text, line, separator)
        for count, (start, stop) in enumerate(cells):
            if (quote := text.find('"', start, stop)) >= 0:  # The table stood in a JSON string, which ends here.
                yield [*cells[:count], (start, quote)]
                return
        yield cells


def _cells(text: str, line: re.Match[str], separator: str) -> list[Cell]:
    return [cell.span(cell.lastindex or 0) for cell in _CELLS[separator].finditer(text, *line.span())]


CUES = [
    Cue(
        r"(?i)(?:name|id|number|phone|address|dob|birth|customer|patient|passenger)\**(?: *\||[,;\t][a-z\"]|\r?\n)",
        _read,
    ),
    Cue(r"\n(?:\| ?:?--|-+\+-)", _read_above_rule),
]
