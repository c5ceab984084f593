"""Sees through backslash escapes, to any depth, while remembering where each character came from."""

import re
from bisect import bisect_right

_ESCAPE = re.compile(r"""\\++(?:u([0-9a-fA-F]{4})|(["'/nrt]))?""")
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t"}


class Decoded:
    def __init__(self, raw: str) -> None:
        self._positions, self._shifts = [0], [0]
        self.text = _ESCAPE.sub(self._decode, raw) if "\\" in raw else raw

    def raw_position(self, position: int) -> int:
        return position + self._shifts[bisect_right(self._positions, position) - 1]

    def _decode(self, match: re.Match[str]) -> str:
        code, letter = match.groups()
        self._shifts.append(self._shifts[-1] + len(match[0]) - 1)
        self._positions.append(match.end() - self._shifts[-1])
        if code:
            return "\ufffd" if 0xD800 <= int(code, 16) < 0xE000 else chr(int(code, 16))
        return _CONTROLS.get(letter, letter) if letter else "\\"
