"""Finds cards, phone numbers and national ids among the runs of nine digits or more."""

import re

from replaygate.ingest.scrubbing.roles import words_of
from replaygate.ingest.scrubbing.scan import Cue, Scan
from replaygate.ingest.scrubbing.vocabulary import UNITS, words

_DIGIT = r"(?:(?: [/-] |[ ()./\xa0\u202f\u2010-\u2013-]{0,2})\d)"
_RUN_BACKWARDS = re.compile(rf"\d{_DIGIT}{{0,40}}\(?\+?\(?")
_RUN = re.compile(rf"{_DIGIT}{{0,40}}")
_WELL_KNOWN = re.compile(
    r"(?:(?<![A-Za-z\d])|(?<=[A-Za-z])(?=[3-6]\d{14,15}\b))(?<!\d\.)(?:"
    r"(?P<card>[2-6]\d{3}(?P<gap>[ .\xa0-])(?:\d{4}(?P=gap)\d{4}(?P=gap)\d{4}|\d{6}(?P=gap)\d{4,5})"
    r"|[1-6]\d{12,18}|(?:5[06-8]|6\d)\d{10})"
    r"|(?P<national_id>\d{3}-\d\d-\d{4}|\d{3}\.\d{3}\.\d{3}-\d\d)"
    r"|(?P<phone>\(?\+\d" + _DIGIT + r"{7,14}|(?<!-)(?:(?:00)?1[ .-])?(?:\(\d{3}\) ?|\d{3}[.-])\d{3}[ .-]\d{4}"
    r"|[2-9]\d\d \d{3} \d{4}"
    r"|(?<![-:])(?<!\d )(?:\(0\d{1,4}\) ?|0\d{1,4}[ -])\d{3,4}[ -]?\d{3,4}(?! \d)|0[1-9](?:[ .]\d\d){4})"
    r")(?:(?=x\d)|(?![A-Za-z\d]|[.-]\d))"
)
_NO_IDENTIFIER = re.compile(
    r"""(?:19|20)\d\d[-/.][01]?\d[-/.][0-3]?\d\b.*|[0-3]?\d[-/.][0-3]?\d[-/.](?:19|20)\d\d\b.*  # dates
    |\+?[\d ]+\.\d+|.*\.\d+[ (/-].*|.*[ (/-]\d+\.\d+|[1-9]\d*/\d+  # decimals and ratios
    |(?:\d{1,3}\.){3}\d{1,3}|\d[\d.]*\.\d(?:\.[\d.]+)?  # versions
    |[1-9].*[ ][/-][ ].*|[1-9].*[ ]\d  # sums, and a count after a range
    |1[4-9]\d{8}(?:\d{3}){0,3}|20[1-3]\d[01]\d[0-3]\d[0-2]\d[0-5]\d(?:\d\d)?  # moments
    |97[89]-?\d[\d-]{9,}|\d{1,4}(?:[ .]?000)+|\d{1,3}[ .]?\d{3}[ .]?000  # books, round sums
    |[1-9]\d?(?:[ /-]\d\d?)+|(?:(?:[1-9]\d*0|(?:19|20)\d\d)(?:[ /-]+|$))+(?<![\d]{9})  # rows and ranges""",
    re.VERBOSE,
)
_CONTEXT_BACKWARDS = re.compile(
    r"""(?:[ "'#*\[(,:=]|\n *+|\d{9,}+|dna |ro |(?:rof|ot) (?=\d{9})|(?!))*+"""
    r"""(?P<words>[^\W\d][\w.]*+(?: [^\W\d]\w*+){0,2})?"""
)
_BEGAN_BACKWARDS = re.compile(r"[A-Za-z_]|-\w|[:,.]\d| ?[$€£¥₹]")
_GOES_ON = re.compile(r"(?!x\d)[A-Za-z_%]|-[A-Za-z]|[:,]\d| ?[€£$](?!\d)| (?P<word>[A-Za-z]+)")
_EXTENSION_BACKWARDS = re.compile(r"(\d{1,6}(?:x| ?\.?txe)) ?,?")
_LINKS = {"id", "number", "no", "code", "is", "are", "was", "of", "the", "with", "new", "old"}
_BEFORE_PHONES = {"to", "from", "reach", "dialed", "called", "calling"}
_CODED = words("item product variant sku ean upc gtin barcode isbn ndc part model lot batch ns time timestamp")
"""Many other words for things are verbs too, and a card may follow `store` or `process`."""
_COUNTED = words("total sum amount balance price population byte expression formula")


def _read(scan: Scan, end: int, _: None) -> None:
    text = scan.text
    if end - 1 <= scan.read_to:
        return
    before, after = _RUN_BACKWARDS.match(scan.backwards(end - 1, 100)), _RUN.match(text, end - 1)
    if not before or not after:
        return
    start, end, count = end - 1 - before.end(), after.end(), len(scan.found)
    if text[start] == "(" and ")" not in text[start:end]:
        start += 1
    if text[start:end] in scan.working:
        return
    for match in _WELL_KNOWN.finditer(text, start, end + 2):
        if match.end() <= end and _is_as_it_looks(scan, match):
            first, last = match.span()
            if match["card"] and end - last == 4 and _passes_luhn(text[first:end]):
                last = end  # Nineteen digits, rather than sixteen and a security code.
            scan.add(first + (text[first] == "(" and ")" not in match[0]), last, match.lastgroup or "")
    if len(scan.found) == count:
        _read_unfamiliar(scan, start, end)
    if end - start > 60:
        scan.read_to = max(scan.read_to, end - 30)  # A long row of figures need not be read at each one.


def _is_as_it_looks(scan: Scan, match: re.Match[str]) -> bool:
    """Four groups of four are a card even if one digit is mistyped."""
    if match["gap"]:
        return _passes_luhn(match[0]) or not _NO_IDENTIFIER.fullmatch(match[0])
    if match["card"]:
        return (
            _passes_luhn(match[0])
            and not _NO_IDENTIFIER.fullmatch(match[0])
            and _context(scan, match.start())[0] not in _CODED
        )
    return not re.fullmatch(r"\+[\d ]+\.\d\d?|\+\d+\.\d+", match[0])


def _read_unfamiliar(scan: Scan, start: int, end: int) -> None:
    """Every country groups its numbers in its own way, so a long number in prose is somebody's unless it reads as
    something else. In a record, a plain number is left to its key.
    """
    text, number = scan.text, scan.text[start:end]
    digits = sum(map(str.isdigit, number))
    if digits > 22 or _NO_IDENTIFIER.fullmatch(number) or _BEGAN_BACKWARDS.match(scan.backwards(start, 2)):
        return
    if (after := _GOES_ON.match(text, end)) and (after["word"] or "percent").lower() in UNITS:
        return
    word, in_record = _context(scan, start)
    may_be_phone = word in _BEFORE_PHONES or (number[0] == "0" and digits < 12)
    if word in _CODED or word in _COUNTED or (in_record and number.isdigit() and not may_be_phone):
        scan.working.add(number)
    else:
        kind = "card" if digits > 11 and _passes_luhn(number) else "phone" if digits < 16 else "id"
        scan.guess([(start, end, "id" if number.isdigit() and number[0] != "0" and kind == "phone" else kind)])


def _context(scan: Scan, start: int) -> tuple[str, bool]:
    """The last telling word before a number or before its list, and whether it stands in a record."""
    match = _CONTEXT_BACKWARDS.match(scan.backwards(start, 400))
    assert match is not None
    own = [word for word in words_of((match["words"] or "")[::-1]) if word not in _LINKS]
    return "".join(own[-1:]), ':"' in match[0] or ":'" in match[0] or scan.text[start - 1] == '"'


def _passes_luhn(number: str) -> bool:
    from stdnum import luhn

    return bool(luhn.is_valid(re.sub(r"\D", "", number)))


def _read_extension(scan: Scan, end: int, _: None) -> None:
    match = _EXTENSION_BACKWARDS.match(scan.backwards(end - 1, 14))
    if match and end - 1 - match.end() in (scan.read_to, scan.guessed_to):
        scan.add(end - 1 - match.end(1), end - 1, "phone")


def _read_masked(scan: Scan, end: int, _: None) -> None:
    scan.add(end - 5, end - 1, "id")


CUES = [
    Cue(r"\d,? ?(?:x|ext\.? ?)\d{1,6}[^0-9]", _read_extension),
    Cue(r"\d(?:(?: [/-] |[ ()./-]{0,2})\d){8}[^0-9]", _read),
    Cue(r"(?:\*\*\*\*|[xX]{4}|\(\.\.\.)[ -]?\d{4}[^0-9]", _read_masked),
]
