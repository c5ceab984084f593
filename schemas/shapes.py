"""The shape of an identifier, which a suite carries in its place, and stand-ins of that shape for a model to see.

A shape is a series in braces, a mask and a likeness: `{ORD-}99999~3fa2c1d0`. The likeness is a keyed hash that the
spellings of one value share, so that `ORD-48213`, `ord-48213` and `48213` get the same made-up digits.
"""

import hashlib
import re
import string
from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import count

from ahocorasick_rs import AhoCorasick, Implementation, MatchKind

from replaygate.schemas.dates import FIELD, readings
from replaygate.schemas.made_up import made_up
from replaygate.schemas.tokens import Identifier

_SERIES_WORDS = frozenset(
    """acc account acct app appointment appt bank bkg booking card cart case cert certificate ch claim client clm conf
    contract conv conversation credit cus cust customer debit dev device dispute emp employee enc gift guest id inc
    inv invoice line loan mbr mem member method mrn ord order patient pay payment paypal pi pm pol policy ref refund res
    reservation ret return rma rsv sess session ship shipment sub subscription tck thread ticket tkt tracking
    transaction transfer trk txn user usr visit voucher wallet""".split()
)
_SERIES = re.compile(r"(?:[A-Za-z]{1,12}+[_-]){1,3}(?=[A-Za-z]*+\d)|[a-z]{2,4}+_(?=\w{12})|[A-Z]{2,4}+(?=\d{5})")
_SHORT_SERIES = re.compile(r"(?:BILL|PAT|[B-DF-HJ-NP-TV-XZ]{1,4})[-_](?=[A-Z]?\d)|[A-Z](?=\d{6})|1Z(?=\w{16}$)")
_HEX = re.compile(r"(?=.*\d)(?:[0-9a-f:-]{16,}|[0-9A-F:-]{16,})")
_SEPARATORS = re.compile(r"[\W_]+")
_MASK = str.maketrans(string.digits + string.ascii_letters + '{}~%\\"', "9" * 10 + "a" * 26 + "A" * 26 + "-" * 6)
_SHAPE = re.compile(r"(?:\{(.*?)\})?(.*?)(?:~([0-9a-f]{8}))?", re.DOTALL)
_DRAWS_BEFORE_GROWING = 30


def series_of(code: str) -> str:
    """The prefix that names a series of records, such as `gift_card_` or `ORD-`. Never one that could be a name."""
    return match[0] if (match := _SERIES.match(code)) and _names_a_series(match[0]) else ""


@lru_cache(maxsize=4096)
def _names_a_series(prefix: str) -> bool:
    return _SERIES_WORDS.issuperset(filter(None, _SEPARATORS.split(prefix.lower())))


def essence(value: str, kind: str = "") -> str:
    """What the spellings of one value have in common."""
    if kind == "birth_date" and (days := readings(value)):
        return days[0][0].isoformat()
    bare = value.casefold() if value.isalnum() else _SEPARATORS.sub("", value).casefold()
    return bare[-9:] if kind == "phone" else value.casefold() if kind == "email" else bare


def likeness(value: str, kind: str, key: bytes) -> str:
    return _hashed(value[len(_kept_prefix(value)) :] if kind == "id" else value, kind, key)


def likeness_in(shape: str) -> str:
    return shape.partition("~")[2]


def shape_of(value: str, kind: str, key: bytes) -> str:
    """Digits become 9 and letters A or a. Of a name, an address or an e-mail address, not even the length is told."""
    prefix = _kept_prefix(value) if kind == "id" else value[:2] if kind == "iban" and value[:2].isalpha() else ""
    prefix = prefix or "0" * (kind == "phone" and value[0] == "0" and value[1:2] != "0")
    rest = value[len(prefix) :]
    if kind in ("name", "email"):
        mask = "AA" if value.isupper() else "aa" if value.islower() else "Aa"
    elif kind == "address":
        mask = "unit" if len(value.split()) < 3 and not value[0].isdigit() else "street"
    elif kind == "birth_date" and (days := readings(value)):
        mask = _date_format(value, days[0][1])
    elif kind == "birth_date" and len(value) < 5 and value.isdigit():
        mask = "%Y" if len(value) == 4 else "%f"  # Of a date in parts. A month will also do as a day.
    elif kind == "id" and len(rest) > 15 and _HEX.fullmatch(rest):
        mask = re.sub("[^:-]", "X" if rest.isupper() else "x", rest)
    else:
        mask = rest.translate(_MASK)
        if not mask.isascii():
            mask = "".join(c if c.isascii() else "9" if c.isdigit() else "A" if c.isupper() else "a" for c in mask)
    alike = _hashed(rest if kind == "id" else value, kind, key)
    return f"{{{prefix}}}{mask}~{alike}" if prefix else f"{mask}~{alike}"


def stand_ins(identifiers: Iterable[Identifier], text: str, taken: Mapping[str, str] | None = None) -> dict[str, str]:
    """A made-up value for each token: the same on every run, distinct, and neither in the text nor `taken`."""
    lowered, ordered = text.lower(), sorted(identifiers, key=lambda identifier: identifier.token)
    # The first draws seldom stand in the text, and one search for all is quicker than one for each.
    drawn = _drawn(ordered, "", taken or {})
    values = list(map(str.lower, drawn.values()))
    search = AhoCorasick(values, MatchKind.LeftmostFirst, implementation=Implementation.NoncontiguousNFA)
    return _drawn(ordered, lowered, taken or {}) if search.find_matches_as_indexes(lowered) else drawn


def _drawn(identifiers: Iterable[Identifier], lowered: str, taken: Mapping[str, str]) -> dict[str, str]:
    chosen: dict[str, str] = {}
    used = set(taken.values())
    owners: dict[str, str] = {}
    for identifier in identifiers:
        match = _SHAPE.fullmatch(identifier.shape)
        assert match is not None
        prefix, mask, seed = match[1] or "", match[2], match[3] or identifier.token
        for attempt in count():
            value = made_up(identifier.kind, prefix, mask, f"{seed} {attempt}", attempt // _DRAWS_BEFORE_GROWING)
            lower = value.lower()
            if value not in used and owners.get(lower, seed) == seed and not (lowered and _stands_in(lower, lowered)):
                break
        chosen[identifier.token], owners[lower] = value, seed
        used.add(value)
    return chosen


def _hashed(value: str, kind: str, key: bytes) -> str:
    return hashlib.blake2s(essence(value, kind).encode(errors="replace"), key=key[:32], digest_size=4).hexdigest()


def _stands_in(value: str, text: str) -> bool:
    at = text.find(value)
    while at >= 0 and (text[at - 1 : at].isalnum() or text[at + len(value) : at + len(value) + 1].isalnum()):
        at = text.find(value, at + 1)
    return at >= 0


def _kept_prefix(code: str) -> str:
    return series_of(code) or (match[0] if (match := _SHORT_SERIES.match(code)) else "")


def _date_format(value: str, order: str) -> str:
    """For `strftime`, with `%e` for a day and `%f` for a month that has no leading zero."""
    if value.isdigit():
        return "%Y%m%d"
    letters = iter(order)

    def directive(match: re.Match[str]) -> str:
        letter, field = next(letters, ""), match[0]
        if not letter:
            return "0" * len(field) if field.isdigit() else ""
        if field.isalpha():
            return "%b" if len(field) == 3 and field != "May" else "%B"
        unpadded = len(field) == 1 or any(map(str.isalpha, value[:3])) or " " in value[:3]
        return {
            "y": "%Y" if len(field) == 4 else "%y",
            "m": "%f" if unpadded else "%m",
            "d": "%e" if unpadded else "%d",
        }[letter]

    return FIELD.sub(directive, re.sub(r"(?<=\d)(?:st|nd|rd|th)|[%{}~\\\"]", "", value))
