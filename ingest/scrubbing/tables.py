"""Finds values under the telling headers of a table in Markdown, CSV or TSV."""

import re
from collections.abc import Callable

from replaygate.ingest.scrubbing.scan import Scan
from replaygate.ingest.scrubbing.values import TAKERS

TRIGGER = r"(?i)(?:name|id|number|phone|address|dob|birth|customer|patient|passenger)\**(?: *\||[,;\t][a-z\"]|\r?\n)"

_LINE = re.compile(r"[^\n\0]{0,2000}+")
_HEADER_BACKWARDS = re.compile(r"[\w *|,;\t#.-]{0,400}+")
_CELLS = {
    separator: re.compile(rf'[ *]*+(?:"([^"\n\0]*+)"|([^{separator}\n\0]*?))[ *\r]*+(?:[{separator}]|$)')
    for separator in "|\t,;"
}
_BARE = {"bare_name": "likely_name", "bare_id": "serial"}


def read(role_of: Callable[[str], str | None], scan: Scan, end: int) -> None:
    text, read_to = scan.text, scan.read_to
    if end <= scan.tables_to or not (before := _HEADER_BACKWARDS.match(scan.backwards(end - 1, 400))):
        return
    line = _LINE.match(text, end - 1 - before.end())
    assert line is not None
    scan.tables_to = line.end()
    separator = max(_CELLS, key=line[0].count)
    if text[line.end()] != "\n" or separator not in line[0] or (separator in ",;" and f"{separator} " in line[0]):
        return
    roles = [role_of(text[start:stop]) or "" for start, stop in _cells(text, line, separator)]
    bare = dict.fromkeys(_BARE, "") if "working" in roles or re.search(r"(?i)price|\bqty|quantity", line[0]) else _BARE
    takers = [TAKERS.get(bare.get(role, role)) for role in roles]
    quote = -1  # Once there is one, the table stood in a JSON string, which has ended.
    while quote < 0 and text[line.end()] == "\n" and (line := _LINE.match(text, line.end() + 1)):
        if separator not in line[0]:
            break
        scan.tables_to = line.end()
        for take, (start, stop) in zip(takers, _cells(text, line, separator), strict=False):
            quote = text.find('"', start, stop)
            if take and text[start : stop if quote < 0 else quote].strip("-: "):
                take(scan, start, stop if quote < 0 else quote)
            if quote >= 0:
                break
    scan.read_to = read_to


def _cells(text: str, line: re.Match[str], separator: str) -> list[tuple[int, int]]:
    return [cell.span(cell.lastindex or 0) for cell in _CELLS[separator].finditer(text, *line.span())]
