"""What the readers of one text share: the text, and what they have found in it."""

from collections.abc import Callable

Finding = tuple[int, int, str]
"""A start, an end and a kind."""

TAKEN = "\x01"
"""Fills the place of a token, so that nothing is found in scrubbed text a second time."""
_SYNTAX = " \n\"'\\,:[]{}"
"""A value that began or ended with one of these would match the JSON around another."""


class Scan:
    """The text may be several, with a NUL between them. It begins and ends with one."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.found: list[Finding] = []
        self.guesses: list[tuple[str, list[Finding]]] = []
        """Phrases that only look like identifiers, with what to replace in them unless they are among `working`."""
        self.working: list[str] = []
        """Values that stand under a key such as `sku` or `product_name`."""
        self.kept: list[tuple[int, int]] = []
        """Where the values of exempted keys stand."""
        self.read_to = 0
        """The end of the latest finding."""

    def add(self, start: int, end: int, kind: str) -> None:
        value = self.text[start:end]
        if (core := value.strip(_SYNTAX)) and TAKEN not in core:
            start += value.index(core)
            self.read_to = start + len(core)
            self.found.append((start, self.read_to, kind))

    def guess(self, findings: list[Finding]) -> None:
        self.read_to = findings[-1][1]
        self.guesses.append((self.text[findings[0][0] : self.read_to], findings))

    def backwards(self, end: int, length: int) -> str:
        """What comes before a position, reversed, for a pattern that is anchored there."""
        return self.text[end - 1 : end - 1 - length if end > length else None : -1] if end else ""


Reader = Callable[[Scan, int], None]
"""Looks at the place where its trigger ends."""
