"""Finds people's names. A name is taken word by word, so that a first name alone has the same token."""

import re
from functools import lru_cache

from replaygate.ingest.scrubbing.folding import plain
from replaygate.ingest.scrubbing.scan import Cue, Finding, Scan, phrases
from replaygate.ingest.scrubbing.vocabulary import (
    COMMON_WORDS,
    NAMES,
    OTHER_WORDS,
    PARTICLES,
    TITLES,
    WORDLIKE_NAMES,
    words,
)

_LETTERS = r"(?:[^\W\d_]|[\u0300-\u036f\u0900-\u0dff]|(?!)){1,40}+"
_WORD = re.compile(rf"{_LETTERS}(?:(?:-|['\u2019](?!(?:s|m|d|ll|ve|re|t)\b)){_LETTERS}){{0,3}}")
_NEXT_WORD = re.compile(rf"({_WORD.pattern})(?![\w@]|\.\w+@)(\.?[ +](?=\w))?")
_TWO_WORDS = re.compile(r"([A-Z][a-z]{2,40}+) ([A-Z][a-z]{2,40}+)(?=[,*\n\0)?!]|\.\s| \()")
_WORD_BACKWARDS = re.compile(r" (?:\.?[A-Z] )?((?:[^\W\d_]|['\u2019-](?=\w)|(?!)){2,40}+)(?!\w)")
_ONLY_WORDS = re.compile(rf"(?:{_WORD.pattern}[., ]{{0,2}}){{1,7}}")
_BEFORE_PLACES = words("san santa sao saint st los las fort port mount lake new north south east west")
_NO_NAME = words("null none unknown undefined string anonymous guest user customer assistant system redacted n a na")
_SAID_OF_PEOPLE = words("gold silver french english danish good best")
_LONGEST_NAME = 5
_ENDINGS = tuple(
    """ing ed ly tion sion ment ness ity ous ive able ible ical less ful
    pril olol azole statin cillin mycin sartan azide formin dipine oxetine azepam profen""".split()
)
_FIRST_BACKWARDS = re.compile(r"(?:[^\W\d_]|['\u2019-](?=\w)|(?!)){2,40}+(?![\w@/.])")
_BEFORE_THINGS = words("""a an the this these those my your our his her their its any some no new of in on at to
    from near via into like take takes taking took use using buy bought order ordered try play visit""")
_PERSON_FOLLOWS = re.compile(
    r"(?i)\b(?:(?:appointment|meeting|call|travel|fly|stay|shar|work|go|com|talk|speak|chat|liv|touch|left)"
    r"\w{0,4}(?: it)? with"
    r"|(?:wire|send|sent|transfer|pay|paid|give|gave|forward|talk|write|wrote|assign|gift)(?:[^.?!\n]|\.\d){0,40} to"
    r"|let|ask|tell|(?:hi|hey|hello),? its|(?:e-?mail|letter|message|call|money|payment|transfer) from|me and) $"
)
_WORD_BEFORE = re.compile(r"\*{0,2} \*{0,2}[,:]?\*{0,2}([A-Za-z]++)")
_WORD_AFTER = re.compile(r"(?:'s)?\*{0,2}[,:]? \(?([A-Za-z]++)")
_ALSO_GERMAN = words("in an am was so also man will name online per pro total fast find kind still")
_NAME_ENDS = re.compile(
    r"\*{0,2}(?:[,.!?;)\0\n\"]| \("
    r"| (?:to|as|at|on|in|and|or|from|for|about|who|is|was|has|will|instead|please|too|last|yesterday|today"
    r"|onto|into|with|by|but|so|if|that|the|a|an|can|would|should|does|did|had)\b)"
)
_PERSON_PRECEDES = re.compile(
    r"(?i)\*{0,2}(?:[,(: -]{1,3}(?:born|dob\b|d\.o\.b|date of birth|aged? \d|ssn|passport|id number|phone"
    r"|my (?:wife|husband|son|daughter)|<?[\w.+-]{1,64}@)"
    r"| (?:said|says|told|wrote|asked|called|lives|who|and i\b|will be (?:trav|fly|join|stay)))"
)
_SIGNATURE = re.compile(r"[ \t]*+[^\W\d_]{2,20}+(?: [^\W\d_]{2,20}+)?\s*+\0")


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


def _take_if_known(scan: Scan, start: int, end: int) -> None:
    """The value may as well be the name of a thing."""
    own = [plain(word) for word in _WORD.findall(scan.text, start, end)]
    if NAMES.intersection(own) and not COMMON_WORDS.intersection(own):
        take(scan, start, end)


def take_if_likely(scan: Scan, start: int, end: int) -> None:
    """Nothing around the value says whose name it is. A few rare words with capitals are taken to be a person's."""
    found, _ = _run(scan.text, start, any_case=False)
    if len(found) > 1 and found[-1][1] == end and not any(is_other_word(plain(scan.text[a:b])) for a, b, _ in found):
        scan.guess(found)
    else:
        _take_if_known(scan, start, end)


def read_introduced(scan: Scan, start: int, certain: bool) -> None:
    """After `my name is` a name is certain. After `this is` it may be a firm or a word."""
    found, goes_on = _run(scan.text, start, any_case=certain)
    if not found:
        return
    if certain:
        for finding in found:
            scan.add(*finding)
        return
    first = plain(scan.text[found[0][0] : found[0][1]])
    known = first in NAMES or first in WORDLIKE_NAMES
    if not known and scan.is_shouted(start):
        return
    if len(found) == 1 and (first in _SAID_OF_PEOPLE or not (known or scan.text[slice(*found[0][:2])].istitle())):
        return
    if not goes_on and (known or not all(is_other_word(plain(scan.text[at:to])) for at, to, _ in found)):
        scan.guess(found)


def read_answer(scan: Scan, start: int, is_brief: bool) -> None:
    """Somebody was asked for their name."""
    found, goes_on = _run(scan.text, start, any_case=is_brief)
    if found and not goes_on and _NAME_ENDS.match(scan.text, found[-1][1]):
        own = [plain(scan.text[at:to]) for at, to, _ in found]
        if not all(map(is_other_word, own)) and (is_brief or len(found) > 1):
            scan.guess(found)


def cues() -> list[Cue]:
    return [
        *(Cue(name.title(), _read_listed, len(name), True) for name in sorted(NAMES | WORDLIKE_NAMES) if len(name) > 2),
        Cue(r"[A-Z][a-z]+ (?:[A-Z]|(?:v[ao]n|d[aei]) )", _read_unlisted),
        *(
            cue._replace(detail=len(cue.trigger))
            for end in ",.!"
            for cue in phrases("here|speaking", _read_before, end=end)
        ),
        Cue(r"\n\n--? ?[A-Z]", _read_signature),
        Cue(r"[a-z], [A-Z][a-z]{2,14}[.!?]", _read_addressed),
    ]


def _read_unlisted(scan: Scan, end: int, _: None) -> None:
    """Two rare words with capitals are a name unless the sentence treats them as a thing or a place."""
    text = scan.text
    if end <= scan.guessed_to:
        return
    gap = text.rfind(" ", 0, end - 1)
    if text[text.rfind(" ", max(gap - 30, 0), gap) + 1 or gap : gap].lstrip("*").lower() in COMMON_WORDS:
        return
    if not (first := _FIRST_BACKWARDS.match(scan.backwards(gap, 42))) or is_other_word(plain(first[0][::-1])):
        return
    start = gap - first.end()
    found, goes_on = _run(text, start, any_case=False)
    if goes_on or plain(text[start:gap]) in _BEFORE_PLACES:
        return
    if not 1 < len(found) < 5 or any(is_other_word(plain(text[at:to])) for at, to, _ in found):
        return
    stop = found[-1][1]
    if _PERSON_PRECEDES.match(text, stop) or _may_be_person(scan, start, stop):
        scan.guess(found)


def _may_be_person(scan: Scan, start: int, end: int) -> bool:
    """A line or an answer by itself, or beside an English word, since German gives every noun a capital."""
    text = scan.text
    if (text[start - 1] == "\n" or text[start - 2 : start] == "?\0") and text[end] in "\n\0":
        return True
    if _PERSON_FOLLOWS.search(text, max(start - 60, 0), start):
        return True
    before, after = _WORD_BEFORE.match(scan.backwards(start, 24)), _WORD_AFTER.match(text, end)
    previous = before[1][::-1].lower() if before else ""
    if previous in _BEFORE_THINGS and text[start - 2].isalpha():
        return False
    return _is_english(previous) or _is_english(after[1].lower() if after else "")


def _is_english(word: str) -> bool:
    return word not in _ALSO_GERMAN and (word in COMMON_WORDS or (len(word) > 3 and word in OTHER_WORDS))


def _read_addressed(scan: Scan, end: int, _: None) -> None:
    """`It has shipped, Chidubem.`"""
    start = scan.text.rindex(" ", 0, end) + 1
    before = _WORD_BEFORE.match(scan.backwards(start, 24))
    if end - 1 > scan.guessed_to and before and _is_english(before[1][::-1]):
        read_introduced(scan, start, certain=False)


def _read_signature(scan: Scan, end: int, _: None) -> None:
    if _SIGNATURE.match(scan.text, end - 1):
        read_introduced(scan, end - 1, certain=False)


def _read_listed(scan: Scan, end: int, length: int) -> None:
    """Here stands a word of the lists of names, with a capital."""
    text, start = scan.text, end - length
    if end <= scan.guessed_to or text[end].isalnum():
        return
    found, goes_on = _run(text, start, any_case=False)
    if not found:
        return
    if before := _WORD_BACKWARDS.match(scan.backwards(start, 48)):
        word = before[1][::-1]
        if (lowered := plain(word)) in _BEFORE_PLACES and word[0].isupper():
            return
        if len(found) == 1 and word.istitle() and not is_other_word(lowered) and lowered not in TITLES:
            found.insert(0, (start - before.end(1), start - before.start(1), "name"))
    own = [plain(text[at:to]) for at, to, _ in found]
    if own[0] in _BEFORE_PLACES:
        return
    if plain(text[start:end]) in NAMES:
        if not goes_on or len(NAMES.intersection(own)) > 1:
            scan.guess(found)
    elif len(found) > 1 and not goes_on and NAMES.intersection(own):
        scan.guess(found)


def _read_before(scan: Scan, end: int, length: int) -> None:
    """`Ada Quill here`."""
    start, count = end - length, 0
    while count < 3 and (before := _WORD_BACKWARDS.match(scan.backwards(start, 48))):
        if not before[1][-1].isupper() or is_other_word(plain(before[1][::-1])):
            break
        start, count = start - before.end(), count + 1
    if count:
        read_introduced(scan, start, certain=False)


def _run(text: str, start: int, any_case: bool) -> tuple[list[Finding], bool]:
    """The words of a name, and whether capitals go on after it, as they do in `Acme Home Goods`."""
    if (usual := _TWO_WORDS.match(text, start)) and all(map(_is_plain_name, usual.groups())):
        return [(*usual.span(1), "name"), (*usual.span(2), "name")], False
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
            lower_case |= not found and (any_case or lowered in NAMES) and not is_other_word(lowered)
            if not lower_case or len(found) > 1 or is_other_word(lowered):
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


@lru_cache(maxsize=8192)
def _is_plain_name(word: str) -> bool:
    return not (word.lower() in COMMON_WORDS or _is_filler(word))


def _is_filler(word: str) -> bool:
    return (len(word) == 1 and word.isascii()) or word in PARTICLES or word.lower() in TITLES


@lru_cache(maxsize=8192)
def is_other_word(lowered: str) -> bool:
    if lowered in NAMES or lowered in WORDLIKE_NAMES:
        return False
    stems = {lowered, lowered.removesuffix("s"), lowered.removesuffix("es")}
    if not (stems.isdisjoint(COMMON_WORDS) and stems.isdisjoint(OTHER_WORDS)) or "'" in lowered[-3:]:
        return True
    return len(lowered) > 5 and any(stem.endswith(_ENDINGS) for stem in stems)
