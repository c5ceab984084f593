"""Finds the input that pydantic quotes when it refuses a telling field, in its message or in its list of errors."""

import re

from replaygate.ingest.scrubbing.columns import take_cell
from replaygate.ingest.scrubbing.scan import Scan, phrases

_INPUT = r"""(?:'([^'\0]{1,300}+)'|"([^"\0]{1,300}+)"|(\d++)(?![.\d]))"""
_FIELD_BACKWARDS = re.compile(r"[^\n\0]{0,400}+\n([\w.]++)")
_IN_MESSAGE = re.compile(_INPUT)
_IN_LIST = re.compile(rf""" ?[(\[]([^()\[\]\0]{{1,200}}+)[)\]][^{{}}\0]{{0,400}}?["']input["']: ?{_INPUT}""")


def _read_message(scan: Scan, end: int, _: None) -> None:
    if (field := _FIELD_BACKWARDS.match(scan.backwards(end, 500))) and (value := _IN_MESSAGE.match(scan.text, end)):
        take_cell(scan, scan.role_of(field[1][::-1]) or "", value.span(value.lastindex or 0))


def _read_list(scan: Scan, end: int, _: None) -> None:
    read_to = scan.read_to
    if error := _IN_LIST.match(scan.text, end):
        take_cell(scan, scan.role_of(error[1]) or "", error.span(error.lastindex or 0))
    scan.read_to = read_to


CUES = [
    *phrases("input_value", _read_message, end="="),
    *(cue for quote in "\"'" for cue in phrases("loc", _read_list, end=f"{quote}:")),
]
