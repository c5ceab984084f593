"""Finds people's names. A name is taken word by word, so that a first name alone has the same token."""

import re

from replaygate.ingest.scrubbing.folding import plain
from replaygate.ingest.scrubbing.scan import Finding, Scan
from replaygate.ingest.scrubbing.vocabulary import COMMON_WORDS, NAMES, PARTICLES, TITLES, WORDLIKE_NAMES, words

_LETTERS = r"(?:[^\W\d_]|[\u0300-\u036f\u0900-\u0dff]){1,40}+"
_WORD = re.compile(rf"{_LETTERS}(?:(?:-|['\u2019](?!(?:s|m|d|ll|ve|re|t)\b)){_LETTERS}){{0,3}}")
_NEXT_WORD = re.compile(rf"({_WORD.pattern})(?![\w@]|\.\w+@)(\.?[ +](?=\w))?")
_WORD_BACKWARDS = re.compile(r" (?:\.?[A-Z] )?((?:[^\W\d_]|['\u2019-](?=\w)){2,40}+)(?!\w)")
_ONLY_WORDS = re.compile(rf"(?:{_WORD.pattern}[., ]{{0,2}}){{1,7}}")
_BEFORE_PLACES = words("san santa sao saint st los las fort port mount lake new")
_NO_NAME = words("null none unknown undefined string anonymous guest user customer assistant system redacted n a na")
_LONGEST_NAME = 5


def looks_like_name(value: str) -> bool:
    return not value.islower() and bool(_ONLY_WORDS.fullmatch(value))


def has_common_word(value: str) -> bool:
    return any(plain(word) in COMMON_WORDS for word in value.split())


def take(scan: Scan, start: int, end: int) -> None:
    """The value is a name, whatever it looks like."""
    value = scan.text[start:end]
    if value.isalpha():
        if value.lower() not in _NO_NAME and (len(value) > 1 or not value.isascii()):
            scan.add(start, end, "name")
    elif "@" not in value and value.count(" ") < 8:
        if " " not in value and not _ONLY_WORDS.fullmatch(value) and any(map(str.isalnum, value)):
            scan.add(start, end, "id")
            return
        for word in _WORD.finditer(scan.text, start, end):
            lowered = word[0].lower()
            if not (_is_filler(word[0]) or lowered in _NO_NAME or lowered in ("and", "of", "the")):
                scan.add(*word.span(), "name")


def take_if_known(scan: Scan, start: int, end: int) -> None:
    """The value may as well be the name of a thing."""
    own = [plain(word) for word in _WORD.findall(scan.text, start, end)]
    if NAMES.intersection(own) and not COMMON_WORDS.intersection(own):
        take(scan, start, end)


def take_if_likely(scan: Scan, start: int, end: int) -> None:
    """Nothing around the value says whose name it is. A few rare words with capitals are taken to be a person's."""
    found, _ = _run(scan.text, start, any_case=False)
    if len(found) > 1 and found[-1][1] == end and not any(_is_other_word(plain(scan.text[a:b])) for a, b, _ in found):
        scan.guess(found)
    else:
        take_if_known(scan, start, end)


def read_introduced(scan: Scan, start: int, certain: bool, alone: bool = True) -> None:
    """After `my name is` a name is certain. After `this is` it may be a firm, and one word `alone` anything."""
    found, goes_on = _run(scan.text, start, any_case=certain)
    if not found:
        return
    if certain:
        for finding in found:
            scan.add(*finding)
        return
    first = plain(scan.text[found[0][0] : found[0][1]])
    known = first in NAMES or first in WORDLIKE_NAMES
    if not goes_on and (len(found) > 1 or (alone and (known or not _is_other_word(first)))):
        scan.guess(found)


def read_listed(length: int, scan: Scan, end: int) -> None:
    """Here stands a word of the lists of names, with a capital."""
    text, start = scan.text, end - length
    if end <= scan.read_to or text[end].isalnum() or text[start - 1].isalnum():
        return
    found, goes_on = _run(text, start, any_case=False)
    if not found:
        return
    if before := _WORD_BACKWARDS.match(scan.backwards(start, 48)):
        word = before[1][::-1]
        if (lowered := plain(word)) in _BEFORE_PLACES and word[0].isupper():
            return
        if len(found) == 1 and word.istitle() and not _is_other_word(lowered) and lowered not in TITLES:
            found.insert(0, (start - before.end(1), start - before.start(1), "name"))
    own = [plain(text[at:to]) for at, to, _ in found]
    if plain(text[start:end]) in NAMES:
        if not goes_on or len(NAMES.intersection(own)) > 1:
            scan.guess(found)
    elif len(found) > 1 and not goes_on and NAMES.intersection(own):
        scan.guess(found)


def read_before(length: int, scan: Scan, end: int) -> None:
    """`Ada Quill here`."""
    start, count = end - length + 1, 0
    while count < 3 and (before := _WORD_BACKWARDS.match(scan.backwards(start, 48))):
        if not before[1][-1].isupper() or _is_other_word(plain(before[1][::-1])):
            break
        start, count = start - before.end(), count + 1
    if count and scan.text[end] in ",.!":
        read_introduced(scan, start, certain=False)


def _run(text: str, start: int, any_case: bool) -> tuple[list[Finding], bool]:
    """The words of a name, and whether capitals go on after it, as they do in `Acme Home Goods`."""
    found: list[Finding] = []
    lower_case = False
    for _ in range(_LONGEST_NAME + 3):
        if len(found) == _LONGEST_NAME or not (match := _NEXT_WORD.match(text, start)):
            break
        word, gap = match.groups()
        if _is_filler(word) and gap and word != "I":
            start = match.end()
            continue
        lowered = plain(word)
        if lowered in COMMON_WORDS or _is_filler(word):
            return found, word[0].isupper() and len(word) > 2 and not word.isupper()
        if word.islower():
            lower_case |= not found and (any_case or lowered in NAMES) and not _is_other_word(lowered)
            if not lower_case or len(found) > 1 or _is_other_word(lowered):
                break
        elif (
            word.isupper()
            and not any_case
            and (len(word) < 4 or (found and not text[found[0][0] : found[0][1]].isupper()))
        ):
            break
        found.append((*match.span(1), "name"))
        if gap not in (" ", "+"):
            break
        start = match.end()
    return found, False


def _is_filler(word: str) -> bool:
    return (len(word) == 1 and word.isascii()) or word in PARTICLES or word.lower() in TITLES


def _is_other_word(lowered: str) -> bool:
    if lowered in COMMON_WORDS or lowered.removesuffix("s") in COMMON_WORDS or "'" in lowered[-3:]:
        return lowered not in NAMES and lowered not in WORDLIKE_NAMES
    return lowered.endswith(("ing", "ed", "ly")) and len(lowered) > 5 and lowered not in NAMES
