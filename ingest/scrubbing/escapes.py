"""Sees through the escapes of JSON, reprs and URLs, to any depth, and of HTML, and remembers where each stood."""

import re
from bisect import bisect_right
from functools import cached_property, lru_cache
from html import unescape
from itertools import accumulate
from urllib.parse import unquote

_UTF_8 = r"(?i:[cd][0-9a-f]{0}[89ab][0-9a-f]|e[0-9a-f](?:{0}[89ab][0-9a-f]){{2}})"
_BYTES, _IN_URL = _UTF_8.format(r"\\++x"), _UTF_8.format("%(?:25){0,3}")
_ESCAPE = re.compile(
    r"(\\(?:(?<=\\Users\\)\\*+(?=[nrt])"  # A folder such as C:\Users\tom holds no tab.
    r"""|\\*+(?:["'/nrt]|u[dD][89abAB][0-9a-fA-F]{2}\\++u[dD][c-fC-F][0-9a-fA-F]{2}|u[0-9a-fA-F]{4}"""
    rf"|x(?:{_BYTES}|[0-9a-f]{{2}}))?)"
    rf"|%(?:25){{0,3}}(?:[2-7][0-9A-Fa-f]|0[AD9]|{_IN_URL})"
    r"|&(?:#\d{2,6}|#[xX][0-9a-fA-F]{2,5}|amp|apos|quot|nbsp|szlig|[lr]squo|commat"
    r"|[A-Za-z](?:acute|grave|circ|tilde|uml|ring|cedil|slash|caron|strok|[eE]lig));)"
)
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t", "": "\\"}


class Decoded:
    """Each escape becomes exactly one character."""

    def __init__(self, raw: str) -> None:
        self._raw_pieces = _ESCAPE.split(raw)
        self._pieces = self._raw_pieces.copy()
        self._pieces[1::2] = map(_character, self._pieces[1::2])
        self.text = "".join(self._pieces)

    def raw_position(self, position: int) -> int:
        starts, raw_starts = self._starts
        piece = bisect_right(starts, position) - 1
        return raw_starts[piece] + position - starts[piece]

    @cached_property
    def _starts(self) -> tuple[list[int], list[int]]:
        return [0, *accumulate(map(len, self._pieces))], [0, *accumulate(map(len, self._raw_pieces))]


@lru_cache(maxsize=4096)
def _character(escape: str) -> str:
    if escape[0] == "%":
        return unquote(re.sub("%(?:25)+(?=..)", "%", escape))[0]
    if escape[0] == "&":
        return unescape(escape)[:1] or " "
    code = escape.replace("\\", "")
    if code.count("x") > 1:
        return bytes.fromhex(code.replace("x", "")).decode(errors="replace")[0]
    if len(code) < 2:
        return _CONTROLS.get(code, code)
    return bytes.fromhex(code.replace("u", "").replace("x", "00")).decode("utf-16-be", "replace")[0]
