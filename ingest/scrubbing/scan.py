"""What the readers of one text share: the text, and what they have found in it."""

from collections.abc import Callable
from typing import Any, NamedTuple

Finding = tuple[int, int, str]
"""A start, an end and a kind."""
RoleOf = Callable[[str], str | None]

TAKEN = "\x01"
"""Fills the place of a token, so that nothing is found in scrubbed text a second time."""
_SYNTAX = " \n\"'\\,:[]{}"
"""A value that began or ended with one of these would match the JSON around another."""


class Scan:
    """The text may be several, with a NUL between them. It begins and ends with one."""

    def __init__(self, text: str, role_of: RoleOf) -> None:
        self.text = text
        self.role_of = role_of
        """What a key says about its value. It knows the user's keys too."""
        self.found: list[Finding] = []
        self.guesses: list[tuple[str, list[Finding]]] = []
        """Phrases that only look like identifiers, with what to replace in them unless they are among `working`."""
        self.working: set[str] = set()
        """Values that stand under a key such as `sku` or `product_name`."""
        self.kept: list[tuple[int, int]] = []
        """Where the values of exempted keys stand."""
        self.read_to = 0
        """Cues before this are passed over. A reader that leaves gaps between its findings has to put it back."""
        self.guessed_to = self.tables_to = self.lists_to = 0
        self.answered: set[tuple[int, str]] = set()

    def add(self, start: int, end: int, kind: str) -> None:
        value = self.text[start:end]
        if (core := value.strip(_SYNTAX)) and TAKEN not in core:
            start += value.index(core)
            self.read_to = start + len(core)
            self.found.append((start, self.read_to, kind))

    def guess(self, findings: list[Finding]) -> None:
        self.guessed_to = findings[-1][1]
        self.guesses.append((self.text[findings[0][0] : self.guessed_to], findings))

    def is_shouted(self, start: int) -> bool:
        """Whether what comes before a word is in capitals, so that its own capitals say nothing."""
        before = self.text[max(start - 12, 0) : start].rpartition("\0")[2]
        return before.isupper() and sum(map(str.isupper, before)) > 4

    def backwards(self, end: int, length: int) -> str:
        """What comes before a position, reversed, for a pattern that is anchored there."""
        return self.text[end - 1 : end - 1 - length if end > length else None : -1] if end else ""


Reader = Callable[[Scan, int, Any], None]


class Cue(NamedTuple):
    """`read` gets the scan, the end of the trigger, and the detail."""

    trigger: str
    """A phrase, in any case unless it has a capital; or else a hyperscan pattern over narrowed text, which
    only has to be cheap, and to end within or just after the value."""
    read: Reader
    detail: Any = None
    is_phrase: bool = False


def phrases(listed: str, read: Reader, detail: Any = None, end: str = " ") -> list[Cue]:
    return [Cue(phrase.strip() + end, read, detail, is_phrase=True) for phrase in listed.split("|")]
