"""Finds known values that are not whole words of a text: digits in other groups, and names run into other words."""

import re
from collections.abc import Callable, Iterator, Mapping

from replaygate.ingest.scrubbing.scan import Finding
from replaygate.schemas.dates import DATE

_NUMBER = re.compile(r"\+?\(?\d(?:[ ()./-]{0,2}\d|(?!)){7,40}+")
_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_ZEROS = re.compile(rb"0(?: {0,2}0|(?!)){7,}+")
"""A pattern that begins with one literal is sought several times faster than one that begins with any digit."""
_DECIMAL = re.compile(r"[\d ]+\.\d+")
_NO_DIGIT = re.compile(r"\D")
_LOCAL_DIGITS = 9
"""A phone number is the same with and without its country's code, or the 0 that stands for it."""

_LETTERS = re.compile(r"[^\W\d_]{0,40}+")
_PIECE = re.compile(r"[A-Z]+(?![^\W\d_A-Z])|.[^A-Z]*")
_REST_OF_FILE_NAME = re.compile(
    r"(?:[A-Z]?[a-z]{2,}+|[A-Z]{2,}+|v?\d++|[_-]|(?!)){0,12}+(?:\.[A-Za-z]\w{1,3}\b(?!\()|[/\\])"
)
_NUMBERED = re.compile(r"\d{1,8}+(?![^\W_]|[+=])")


def is_long_number(value: str) -> bool:
    return bool(_NUMBER.fullmatch(value))


def regrouped(text: str, folded: bytes, numbers: Mapping[str, str]) -> Iterator[Finding]:
    """`numbers` gives each one's kind. `folded` is the text with only its letters and digits."""
    digits = {_NO_DIGIT.sub("", number): kind for number, kind in numbers.items()}
    phones = {own[-_LOCAL_DIGITS:] for own, kind in digits.items() if kind == "phone"}
    for run in _ZEROS.finditer(folded.translate(_AS_ZEROS)):
        for number in _NUMBER.finditer(text, max(run.start() - 2, 0), run.end()):
            own, (start, end) = _NO_DIGIT.sub("", number[0]), number.span()
            kind = digits.get(own) or ("phone" if own[-_LOCAL_DIGITS:] in phones and len(own) < 16 else None)
            if not kind or text[start - 1].isalnum() or text[end].isalnum() or _DECIMAL.fullmatch(number[0]):
                continue
            if own == number[0] or not DATE.fullmatch(number[0]):
                yield start + (text[start] == "(" and ")" not in number[0]), end, kind


def is_in_file_name(text: str, start: int, end: int) -> bool:
    return text[start - 1] in "/\\" or bool(_REST_OF_FILE_NAME.match(text, end))


def joined_names(text: str, start: int, end: int, is_name: Callable[[str], bool], is_rare: bool) -> list[Finding]:
    """A name with letters or digits around it is meant beside another, and a rare one also in a file's name."""
    before, after = _LETTERS.match(text[max(start - 40, 0) : start][::-1]), _LETTERS.match(text, end)
    assert before and after
    own, head, tail = text[start:end], before[0][::-1], after[0]
    previous, following = _PIECE.findall(head)[-1] if head else "", _PIECE.findall(tail)[0] if tail else ""
    found = [(start - len(previous), start, "name")] if previous and is_name(previous) else []
    begins = found or not head or (own.istitle() and (head[-1].islower() or len(head) == 1))
    if following and is_name(following):
        found.append((end, end + len(following), "name"))
    elif tail and not (tail[0].isupper() and own[-1].islower()):
        return []
    if not begins or not (own.istitle() or own.islower() or own.isupper()):
        return []
    is_numbered = not text[start - 1].isalnum() and _NUMBERED.match(text, end)
    is_meant = found or (is_rare and (is_numbered or is_in_file_name(text, start - len(head), end)))
    return [*found, (start, end, "name")] if is_meant else []
