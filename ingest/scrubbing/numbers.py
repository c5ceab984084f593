"""Tells whether digits are a bare number in JSON or a repr, where a token needs quotes around it."""

import re

_ENDS_VALUE = re.compile(r"(?:\s|\\+[nrt]|(?!))*+(?:[,}\])]|$)")
_BETWEEN_VALUES = re.compile(r"(?:[\s\d.,:\[\]{}()+-]|\\+[nrt]|true|false|null|None|True|False|(?<=\d)[eE]|(?!))*+")
_OPENS_STRING = re.compile(r"""\w\\*["']: ?\\*$""")


class BareNumbers:
    """Ask in the order of the text: it reads on from the last question, so a long list is read once."""

    def __init__(self, raw: str) -> None:
        self._raw, self._read_to = raw, 0
        self._quote = '"' if raw.lstrip()[:1] == "[" else None

    def quote(self, start: int, end: int) -> str | None:
        """The delimiter of strings at this place, with its backslashes. None within a string or prose."""
        raw, since = self._raw, self._read_to
        last = max(raw.rfind('"', since, start), raw.rfind("'", since, start))
        if last >= 0:
            escaped = len(raw[since:last].rstrip("\\")) + since
            depth = ((last - escaped + 1) & -(last - escaped + 1)) - 1
            since = last + 1
            follows = raw[since:start].lstrip()[:1]
            opens = _OPENS_STRING.search(raw[max(last - 40, 0) : last])
            self._quote = "\\" * depth + raw[last] if follows in (":", ",", "]", "}") and not opens else None
            if follows == "[" and opens:
                self._quote = "\\" * (2 * depth + 1) + raw[last]
        if not _BETWEEN_VALUES.fullmatch(raw, since, start):
            self._quote = None
        self._read_to = start
        return self._quote if raw[start - 1] in " :,[(\n\tnt" and _ENDS_VALUE.match(raw, end) else None
