"""Finds the amounts, dates, identifiers, times and numbers in a text, however they are spelled."""

import re
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Literal, NamedTuple

from replaygate.schemas.tokens import Identifier

Kind = Literal["amount", "date", "id", "time", "number"]
Spellings = Mapping[str, frozenset[str]]
"""For a token, the digits of all tokens that spell the same value."""

_MONTHS = "january february march april may june july august september october november december".split()
_MONTH_NUMBERS = {name[:3]: number for number, name in enumerate(_MONTHS, 1)}
_MONTH = rf"(?i:{'|'.join(_MONTHS)}|sept|{'|'.join(_MONTH_NUMBERS)})\b\.?"
_DAY = r"(?:3[01]|[12]\d|0?[1-9])(?!\d|[:.]\d)(?:st|nd|rd|th)?"
_YEAR = r"(?:19|20)\d\d(?!\d)"
_NUMBER = r"\d{1,3}(?:[ \u00a0\u202f']\d{3}){1,5}(?!\d)(?:[.,]\d\d?)?|\d{1,20}(?:[.,]\d{1,20}){0,6}"
_SCALES = {"k": 1e3, "thousand": 1e3, "m": 1e6, "million": 1e6, "bn": 1e9, "billion": 1e9}
_SCALE = r"(?:[kKM]|bn| (?:thousand|million|billion))\b"
_CURRENCY = r"USD|EUR|GBP|CAD|AUD|CHF|JPY|INR|BRL|CNY|DKK|KRW|MXN|NOK|NZD|PLN|SEK|SGD|ZAR"
_MONEY_WORD = r"(?i:(?:US )?dollars?|euros?|francs?|kr|rupees?|yen|yuan|zł)"
_MENTION = re.compile(
    r"pii_(?P<token>[0-9a-f]{16})"
    rf"|(?:[$€£¥₹]|\b(?:{_CURRENCY})) ?-?(?P<amount>{_NUMBER})(?P<scale>{_SCALE})?"
    r"|(?<![^\W_])(?:"
    rf"(?P<iso>{_YEAR}[-/.]\d\d?[-/.]\d\d?)(?!\d)T?"
    r"|(?P<numeric>\d\d?(?:/\d\d?/(?:\d\d){1,2}|[-.]\d\d?[-.]\d{4}))(?!\d)"
    rf"|(?P<month>{_MONTH}) (?:the )?(?P<day>{_DAY})(?:,? (?P<year>{_YEAR}))?"
    rf"|(?P<day2>{_DAY})(?: of |[ -])(?P<month2>{_MONTH})(?! {_DAY})(?:,?[ -](?P<year2>{_YEAR}))?"
    r"|(?P<clock>\d\d?(?::\d\d){1,2}|\d\d?(?= ?[AaPp]\.?[Mm]\b))(?: ?(?P<half>[AaPp])\.?[Mm]\b)?"
    rf"|(?P<amount2>{_NUMBER})(?P<scale2>{_SCALE})? ?(?:(?:{_CURRENCY}|{_MONEY_WORD})\b|[€£$](?! ?\d))"
    r"|(?P<code>(?=[A-Z-]{0,40}\d)(?=[\d-]{0,40}[A-Z])[A-Z\d][A-Z\d-]{3,40}[A-Z\d])(?![^\W_])"
    r"|(?P<number>\d{1,20}(?:[.,]\d{1,20}){0,6})(?![^\W_])"
    r")"
)


class Mention(NamedTuple):
    kind: Kind
    text: str
    readings: frozenset[Hashable]
    """What it may mean: 05/06/2024 has two. Amounts and numbers are floats, and dates (month, day)."""
    start: int
    end: int
    year: int | None = None


def mentions_in(text: str) -> Iterator[Mention]:
    for match in _MENTION.finditer(text):
        kind, readings, year = _read(match)
        spelled = f"<{match[0]}>" if match["token"] else match[0]
        if readings:
            yield Mention(kind, spelled, frozenset(readings), match.start(), match.end(), year)


def spellings_of(identifiers: Iterable[Identifier]) -> Spellings:
    """A date of birth in words, or an id in lower case, has a token of its own, but its shape has the same likeness."""
    groups: dict[str, dict[str, str]] = {}
    for identifier in identifiers:
        mask, _, likeness = identifier.shape.partition("~")
        if likeness:
            groups.setdefault(likeness, {})[identifier.token] = mask.rpartition("}")[0].lower()
    return {
        token: frozenset(other[5:-1] for other, its in group.items() if its == series or not (its and series))
        for group in groups.values()
        if len(group) > 1
        for token, series in group.items()
    }


def plain_code(code: str) -> str:
    return re.sub(r"[- ]", "", code).upper()


def _read(match: re.Match[str]) -> tuple[Kind, list[Hashable], int | None]:
    if match["number"]:
        return "number", list(_values(match["number"])), None
    if match["token"] or match["code"]:
        return "id", [match["token"] or plain_code(match["code"])], None
    if digits := match["amount"] or match["amount2"]:
        scale = _SCALES.get((match["scale"] or match["scale2"] or "").strip().lower(), 1)
        return "amount", [round(value * scale, 4) for value in _values(digits)], None
    if match["clock"]:
        hour, minute = [*map(int, match["clock"].split(":")), 0][:2]
        if match["half"]:
            hours = [hour % 12 + 12 * (match["half"] in "Pp")]
        else:
            hours = [hour % 24, hour + 12] if hour < 12 else [hour % 24]
        return "time", [f"{own}:{minute}" for own in hours], None
    if match["iso"]:
        year, month, day = map(int, re.split(r"\D", match["iso"]))
        return "date", _days((month, day)), year
    if match["numeric"]:
        first, second, year = map(int, re.split(r"\D", match["numeric"]))
        return "date", _days((first, second), (second, first)), year if year > 99 else None
    name, written = match["month"] or match["month2"], match["year"] or match["year2"]
    day = int((match["day"] or match["day2"]).rstrip("stndrh"))
    # "Up to 5 may travel" names no date, unless an ordinal or a year says so.
    is_verb = name.rstrip(".") in ("may", "march") and not written and (match["day2"] or "").isdigit()
    month = _MONTH_NUMBERS.get(name[:3].lower(), 0)
    return "date", [] if is_verb else _days((month, day)), int(written) if written else None


def _days(*readings: tuple[int, int]) -> list[Hashable]:
    return [(month, day) for month, day in readings if 1 <= month <= 12 and 1 <= day <= 31]


def _values(digits: str) -> set[float]:
    """Read with either a point or a comma as the decimal mark."""
    if digits.isdecimal():
        return {float(digits)}
    digits = re.sub(r"[^\d.,]", "", digits)
    values = set()
    if re.fullmatch(r"\d+(?:,\d{2,3})*(?<!,\d\d)(?:\.\d+)?", digits):
        values.add(round(float(digits.replace(",", "")), 4))
    if re.fullmatch(r"[1-9]\d{0,2}(?:\.\d{3})+(?:,\d+)?|\d+,\d\d?", digits):
        values.add(round(float(digits.replace(".", "").replace(",", ".")), 4))
    return values or {float(piece) for piece in re.split(r"[.,]", digits)}
