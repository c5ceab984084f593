"""Sees through backslash escapes, to any depth, and URL escapes, while remembering where each character came from."""

import re
from bisect import bisect_right
from functools import cached_property, lru_cache
from itertools import accumulate
from urllib.parse import unquote

_ESCAPE = re.compile(
    r"""(\\(?:\\*+(?:u[dD][89abAB][0-9a-fA-F]{2}\\++u[dD][c-fC-F][0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|x[0-9a-f]{2}|["'/nrt])?)"""
    r"|%(?:[2-7][0-9A-Fa-f]|0[AD9]|[CD][0-9A-F]%[89AB][0-9A-F]|E[0-9A-F](?:%[89AB][0-9A-F]){2}))"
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
        return unquote(escape)[0]
    code = escape.replace("\\", "")
    if len(code) < 2:
        return _CONTROLS.get(code, code)
    return bytes.fromhex(code.replace("u", "").replace("x", "00")).decode("utf-16-be", "replace")[0]
