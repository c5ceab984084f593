"""Finds every other place where a known value stands, and tells those from words and numbers that only equal it."""

import datetime
import re
from collections.abc import Container, Iterable, Iterator, Mapping
from functools import lru_cache, partial

from ahocorasick_rs import AhoCorasick, BytesAhoCorasick, Implementation, MatchKind

from replaygate.ingest.scrubbing.folding import is_unspaced, narrowed, plain, words_only
from replaygate.ingest.scrubbing.lookalikes import is_ordinary
from replaygate.ingest.scrubbing.roles import words_before
from replaygate.ingest.scrubbing.scan import Finding, Scan
from replaygate.ingest.scrubbing.spellings import is_in_file_name, is_long_number, joined_names, regrouped
from replaygate.ingest.scrubbing.vocabulary import PEOPLE, QUANTITIES, RECORDS, THINGS, TITLES, UNITS, is_word
from replaygate.schemas.dates import DATE, readings
from replaygate.schemas.shapes import essence

_STRUCTURE = frozenset(",\"':{}[]\0\n\x01")
_YEAR = re.compile(r"(?:19|20)\d\d")
_TAIL = re.compile(r".*[A-Za-z_-](\d{5,}+)$", re.DOTALL)
_PERSON_IN_ID = re.compile(r"([a-z]{3,}+)[._]([a-z]{3,}+)(?:[._]?\d*+@|_\d++$)")
_WORD_AFTER = re.compile(r"[ _.]([^\W\d_]+)|, ([^\W\d_]+)")
_WORD_BACKWARDS = re.compile(r"(?: ,| \.|[ _.])([^\W\d_]+)")
_OPENING_BACKWARDS = re.compile(r"""[ *"'(\[>#-]*+(?:[\0\n.!?:{\[]|(?<=["']) ?,|$)""")
_DAY_NEARBY = re.compile(r"\d(?:st|nd|rd|th)?(?: of)? $|\b(?:in|of|until|since|early|late|mid|next|last)[ -]$")
_KEY_END = re.compile(r"""["'] ?:|=""")
_QUOTED_KEY_END = re.compile(r"""["'] ?:""")
_FIELD_NAME = re.compile(r"[A-Za-z_. -]+\d?")
_NUMBER_GOES_ON = re.compile(r"[.:/-]\d|,\d{3}(?!\d)|%| ?([A-Za-z]+)")
_NUMBER_BEGAN = re.compile(r" ?[$€£¥₹]|[.:/-]\d|-[ :\[,]")
_NUMBERED = ("id", "phone", "card", "iban", "national_id", "postcode")
_OWNERS = PEOPLE | RECORDS


def occurrences(scan: Scan, narrow: bytes, kinds: Mapping[str, str], located: Iterable[Finding] = ()) -> list[Finding]:
    """`kinds` gives each known value's kind. Case, accents and separators may differ."""
    if "secret" in kinds.values():
        kinds = _worth_seeking(scan.text, kinds, located := list(located))
    known: dict[bytes, _Known] = {}
    numbers: dict[str, str] = {}
    for value, kind in kinds.items():
        own, derived = _known(value, kind)
        known[own.pattern] = own
        if own.is_number:
            numbers[value] = kind
        for one in derived:
            known.setdefault(one.pattern, one)
    found = list(_unspaced(scan.text, kinds)) if known.pop(b"", None) else []
    if not known:
        return found
    text, folded, entries = scan.text, words_only(narrow), list(known.values())
    ends = {start: end for start, end, _ in located}
    births = None
    # With a space before each pattern too, the matcher could not skip ahead, and would be ten times slower.
    matcher = BytesAhoCorasick(list(known), MatchKind.LeftmostLongest, Implementation.NoncontiguousNFA)
    for index, start, end in matcher.find_matches_as_indexes(folded):
        if ends.get(start, 0) >= end - 1:
            continue
        one = entries[index]
        end -= one.ends_word
        if folded[start - 1] != 32 or folded[end] != 32:
            if one.kind == "name" and _is_variant(text[start:end], one.value):
                found += joined_names(text, start, end, partial(_is_known_name, known), not one.ends_word)
            continue
        if text.startswith(one.value, start - one.offset):
            start -= one.offset
            end = start + len(one.value)
            if one.is_distinctive:
                found.append((start, end, one.kind))
                continue
        elif not _is_variant(text[start:end], one.value):
            continue
        if one.kind == "birth_year":
            births = births or {day for v, kind in kinds.items() if kind == "birth_date" for day, _ in readings(v)}
            found += _birth_dates(text, start, end, births, kinds)
        elif _is_meant(scan, start, end, one.kind, known):
            found.append((start, end, one.kind))
    if numbers:
        others = (finding for finding in regrouped(text, folded, numbers) if ends.get(finding[0]) != finding[1])
        found += [(start, end, kind) for start, end, kind in others if _is_meant(scan, start, end, kind, known)]
    return found


def _worth_seeking(text: str, kinds: Mapping[str, str], located: Iterable[Finding]) -> dict[str, str]:
    """A password that is a word goes only where it stands, unless it is also somebody's name or id."""
    sought = {text[start:end]: kind for start, end, kind in located if kind != "secret"}
    return sought | {value: kind for value, kind in kinds.items() if kind != "secret" or not is_ordinary(value)}


class _Known:
    __slots__ = ("ends_word", "is_distinctive", "is_number", "kind", "offset", "pattern", "value")

    def __init__(self, value: str, kind: str) -> None:
        self.value, self.kind = value, kind
        folded = words_only(narrowed(value))
        core = folded.strip()
        spaced = value.isascii() or not any(map(is_unspaced, value))
        is_rare = (kind == "name" or value.isalpha()) and not _could_be_other(value)
        self.ends_word = kind != "name" or len(core) < 4 or not is_rare
        """A rare name is also sought at the beginning of longer words."""
        self.is_number = value < ":" and kind in _NUMBERED and is_long_number(value)
        self.pattern = core + b" " * self.ends_word if core and spaced and (kind != "secret" or len(value) > 3) else b""
        self.offset = folded.find(core)
        """From the value to its first word."""
        if kind == "secret":
            self.is_distinctive = not _FIELD_NAME.fullmatch(value) and len(core) > 3 and not value.isdigit()
        elif value.isalpha():
            self.is_distinctive = is_rare and not value.islower()
        else:
            self.is_distinctive = len(core) > 3 and not value.replace(".", "", 1).isdigit()


@lru_cache(maxsize=16384)
def _known(value: str, kind: str) -> tuple[_Known, list[_Known]]:
    """The value, and what it gives away: the digits of `ORD-48213`, the names in `ada.quill@`, a year of birth."""
    known = []
    if kind == "birth_date" and (year := _YEAR.search(value)):
        known.append(_Known(year[0], "birth_year"))
        if year[0] == value:
            return known[0], []
    elif kind == "birth_date" and (len(value) < 3 or value.isalpha()):
        return _Known("", kind), known  # A day or a month alone means nothing elsewhere.
    elif kind in _NUMBERED and (" " in value or ("-" in value and value.replace("-", "").isdigit())):
        known.append(_Known(value.replace(" ", "").replace("-", ""), kind))
    elif kind == "name" and "-" in value:
        known += [_Known(part, kind) for part in value.split("-") if len(part) > 3]
    elif kind in ("id", "email"):
        if (person := _PERSON_IN_ID.match(value)) and not any(map(is_word, person.groups())):
            known += [_known(name.title(), "name")[0] for name in person.groups()]
        elif kind == "id" and (tail := _TAIL.match(value)):
            known.append(_Known(tail[1], kind))
    return _Known(value, kind), known


def _unspaced(text: str, kinds: Mapping[str, str]) -> Iterator[Finding]:
    if values := [value for value in kinds if len(value) > 1 and any(map(is_unspaced, value))]:
        for index, start, end in AhoCorasick(values, MatchKind.LeftmostLongest).find_matches_as_indexes(text):
            yield start, end, kinds[values[index]]


def _is_variant(spelling: str, value: str) -> bool:
    if spelling.casefold() == value.casefold():
        return True
    if not _STRUCTURE.isdisjoint(set(spelling) - set(value)) or re.fullmatch(r"\d+\.\d+", spelling):
        return False
    return essence(spelling) == essence(value) or max(narrowed(value)) < 128


def _birth_dates(
    text: str, start: int, end: int, births: set[datetime.date], years: Container[str]
) -> Iterator[Finding]:
    for date in DATE.finditer(text, max(start - 24, 0), end + 8):
        if date.start() <= start < date.end() and any(
            day in births or str(day.year) in years for day, _ in readings(date[0])
        ):
            yield *date.span(), "birth_date"


def _is_known_name(known: Mapping[bytes, _Known], word: str) -> bool:
    pattern = words_only(narrowed(word))
    one = known.get(pattern) or known.get(pattern + b" ")
    return one is not None and one.kind == "name"


def _could_be_other(name: str) -> bool:
    """A word, or a code such as an airport's."""
    return is_word(plain(name)) or (len(name) == 3 and name.isupper() and name.isascii())


def _is_meant(scan: Scan, start: int, end: int, kind: str, known: Mapping[bytes, _Known]) -> bool:
    spelling = scan.text[start:end]
    if spelling.replace(".", "", 1).isdigit():
        return _is_number_meant(scan, start, end)
    if kind == "name":
        return _is_name_meant(scan, start, end, known)
    if kind == "secret" and _FIELD_NAME.fullmatch(spelling) and _QUOTED_KEY_END.match(scan.text, end):
        return False
    return len(spelling) > 3 and not is_word(plain(spelling))


def _is_number_meant(scan: Scan, start: int, end: int) -> bool:
    """Customer 42 may buy something for 42. The shorter the number, the more its place has to say."""
    text, digits = scan.text, end - start
    after = _NUMBER_GOES_ON.match(text, end)
    if digits > 6:
        if text[start - 1] == "." and text[start - 2].isdigit():
            return False
        if text[end] == "." and text[end + 1].isdigit():
            return False
    elif _NUMBER_BEGAN.match(scan.backwards(start, 2)) or (
        after and (after[1] or "percent").lower() in UNITS and after[0][0] != ","
    ):
        return False
    if text[start - 1] in "$€£¥₹" or (text[start - 1] == "-" and text[start - 2] in " :[,"):
        return False
    before = words_before(scan, start - (text[start - 1] == "/"))
    if before[-1:] in (("id",), ("number",), ("no",)):
        return not THINGS.intersection(before[-2:-1]) or digits > 6
    if digits < 4 or _YEAR.fullmatch(text, start, end):
        quantity = text[start - 2 : start] in ('":', ": ") or (digits < 2 and text[start - 1] == " ")
        return not quantity and (text[start - 1] == "#" or not _OWNERS.isdisjoint(before[-1:]))
    return digits > 8 or not (
        QUANTITIES.intersection(before) - {"value"} or THINGS.intersection(before[-1:]) - {"result", "response"}
    )


def _is_name_meant(scan: Scan, start: int, end: int, known: Mapping[bytes, _Known]) -> bool:
    """Will Brown may ask `Will you ship the brown one in May?`"""
    text = scan.text
    before, after = _WORD_BACKWARDS.match(scan.backwards(start, 40)), _WORD_AFTER.match(text, end)
    previous, following = before[1][::-1] if before else "", after[after.lastindex or 0] if after else ""
    for word in filter(None, (previous, following)):
        if _is_known_name(known, word) and word[0].isupper() == text[start].isupper():
            return True
    if not _could_be_other(text[start:end]):
        is_in_code = text[start].islower() and ("_" in (text[start - 1], text[end]) or _KEY_END.match(text, end))
        return not is_in_code or is_in_file_name(text, start, end)
    if previous.lower() in TITLES:
        return True
    if not text[start:end].istitle() or _KEY_END.match(text, end):
        return False
    if re.match(r" \d", text[end : end + 2]) or _DAY_NEARBY.search(text[max(start - 10, 0) : start]):
        return False
    if _OPENING_BACKWARDS.match(scan.backwards(start, 12)):
        return text[end] in ",!" or text[end : end + 2] in ("'s", "\u2019s")
    return not (after and after[1] and following[0].isupper() and following != "I")
