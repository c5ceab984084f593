"""Finds values under telling keys and labels: in JSON, reprs, URLs, YAML, XML, headers and Markdown lists."""

import re
from collections.abc import Iterator
from functools import lru_cache

from replaygate.ingest.scrubbing import values
from replaygate.ingest.scrubbing.columns import WITHOUT_CONTEXT
from replaygate.ingest.scrubbing.forms import is_in_series
from replaygate.ingest.scrubbing.lookalikes import is_status
from replaygate.ingest.scrubbing.names import looks_like_name
from replaygate.ingest.scrubbing.outline import Scope, outline
from replaygate.ingest.scrubbing.roles import SECRET_ROLES, role_of, subject_of, words_of
from replaygate.ingest.scrubbing.scan import Scan
from replaygate.ingest.scrubbing.vocabulary import COMMON_WORDS, words
from replaygate.schemas.shapes import series_of

TRIGGER = (
    r"""(?:[A-Za-z\x80-\xff\x02][ _]?\d|[\x80-\xff\x02])"?:|[a-z]\.\d\d?":"""
    r"""|[\w\x80-\xff\x02](?:["'*]{0,2} :|['*]\*?:|["']? ?=|(?:["']\] ?|\])=|>)"""
)
"""The ends of keys, apart from `word":` and `word:`, which are so frequent that only telling words trigger them."""

_KEY_BACKWARDS = re.compile(r"""[:=\uff1a] ?\]?(?:["']([^"'\n\0]+)["']|\**+([\w.-]+(?: [\w'.-]+){0,3}))|>([\w:.-]+)<""")
_INNER = r"""(?![\s,}\])>/;.:"'\0])"""
_STRING = (
    rf"""(?:"(?!\s*+[,:}}\]])((?:[^"\0]++|"{_INNER}|(?!))*+)"?"""
    rf"""|'(?!\s*+[,:}}\]])((?:[^"'\0]++|["']{_INNER}|(?!))*+)'?)"""
)
_NESTED = re.compile(r"""[\[{]\s*+["'\[{\]}]|["'] ?:""")
_WRAPPER = (
    r"""\{\s*+["'](?:[SN]S?|(?:string|integer|timestamp)Value|equals|\$(?:date|oid|uuid|number\w++|eq|ne|in))["'] ?:"""
    r"""|(?:new )?(?:datetime\.|uuid\.)?"""
    r"""(?:UUID|ObjectId|(?:ISO)?[Dd]ate|datetime|Timestamp|SecretStr|Decimal|NumberLong)\((?=["'\d])"""
    r"""|(?:DATE |date |[bN]|> ?)(?=["'])"""
)
"""What only gives a value's type, or compares with it."""
_NUMBER = r"(-?\d[\d.]*+(?=\s*+[,}\]])(?<!\(\d{4})|(?<=\()\d++(?:, ?\d\d?, ?\d\d?)?)"
_VALUE = re.compile(
    rf"""[ \t*`]*+(?:(?=[{{A-Zbdnu>])(?:(?:{_WRAPPER}) *+|(?!)){{1,3}}+|)(?:{_STRING}|{_NUMBER}|(\[(?!\{{)|\{{))?"""
)
_DATE_PARTS = re.compile(r"[^{}\0]{0,120}+")
_DATE_PART = re.compile(r"""(?i:day|month|year)["']? ?: ?["']?(\d++|[A-Z][a-z]++(?=["']))""")
_ONE_WORD = {
    "id": re.compile(r' ?"#?([A-Za-z_-]{0,40}+\d[\w-]{0,80}+)(?<=\w{3})"[,}]'),
    "birth_date": re.compile(r' ?"(\d{4}-\d\d-\d\d)"'),
    "name": re.compile(r' ?"([A-Z][a-z]{1,40}+)"[,}]'),
}
_ITEM = re.compile(rf"""\s*+(?:{_STRING}|(-?\d[\d.]*+)|null|None)\s*+,?""")
_NAMING_FIELDS = words("field field_name fieldName column attribute property label element selector")
_NAMING_VALUES = _NAMING_FIELDS | words("key name path system type")
_WIDGET = re.compile(r"(?i)(?:\W++(?:input|field|text ?box|box)|(?!))++\W*+$")
_OF_PEOPLE = {"email", "phone", "birth_date", "name", "address", "street", "national_id", "postcode"}
_OF_THINGS = words("""sku price description arguments args parameters input function score content variant stock
    available category brand version model tool attributes hours rating quantity qty color colour size dose dosage
    preis prix precio preco prezzo prijs""")
_CONTEXTUAL = {"bare_id", "bare_name", "maybe_name", "name_part", "inherited"}
_IN_WORDS = {"name", "person_name", "address", "street", *SECRET_ROLES}
"""Roles whose values may be mere words, and so may be mistaken for a status."""
_LONGEST_VALUE = 300


def endings(last_words: frozenset[str]) -> list[bytes]:
    shortest = [word for word in last_words if not any(word[cut:] in last_words for cut in range(1, len(word)))]
    return sorted(word.encode() + plural for word in shortest for plural in (b"", b"s"))


class Fields:
    """Reads the keys of one scan."""

    def __init__(self) -> None:
        self._outlined_to = 0
        self._scopes: dict[int, Scope] = {}
        self._subjects: dict[int, str | None] = {}
        self._listed: set[int] = set()

    def read_json(self, scan: Scan, end: int) -> None:
        """By far the most frequent case, so it takes short cuts."""
        text = scan.text
        _, quote, key = text[end - 100 if end > 100 else 0 : end - 2].rpartition('"')
        role = scan.role_of(key)
        if role is None or (role == "working" and key[-1] in "rd") or not quote:
            return  # What looks like an id is traced back to its key anyway.
        if role in _ONE_WORD and (word := _ONE_WORD[role].match(text, end)) and word[1].lower() not in COMMON_WORDS:
            start, scan.read_to = word.span(1)
            scan.found.append((start, scan.read_to, role))
        else:
            self._read_value(scan, end, role, quoted=True)

    def read(self, scan: Scan, end: int) -> None:
        if match := _KEY_BACKWARDS.match(scan.backwards(end, 100)):
            role = scan.role_of(match[match.lastindex or 0][::-1])
            if role:
                self._read_value(scan, end, role, quoted=match.lastindex == 1)

    def _read_value(self, scan: Scan, end: int, role: str, quoted: bool) -> None:
        text, read_to = scan.text, scan.read_to
        value = _VALUE.match(text, end)
        assert value is not None
        if (group := value.lastindex) is None:
            if not quoted and end >= scan.read_to:
                values.read_unquoted(scan, value.end(), {"bare_name": "person", "bare_id": "serial"}.get(role, role))
        elif group < 4:
            self._take(scan, end, role, *value.span(group))
        elif value[4] == "[":
            for start, stop in _items(text, value.end()):
                self._take(scan, end, role, start, stop)
            scan.read_to = read_to
        elif role in ("record", "person", "id"):
            self._take_keys(scan, end, value.end())
            scan.read_to = read_to
        elif role == "birth_date" and (parts := _DATE_PARTS.match(text, value.end())):
            for part in _DATE_PART.finditer(text, *parts.span()):
                scan.add(*part.span(1), role)

    def _take(self, scan: Scan, key_end: int, role: str, start: int, end: int) -> None:
        if end - start > _LONGEST_VALUE and role not in SECRET_ROLES:
            return
        if _NESTED.search(scan.text, start, end + 1):
            return  # JSON within JSON, whose own keys are read in their turn.
        if role in _CONTEXTUAL:
            role = self._in_context(scan, key_end, role, scan.text[start:end])
        if role in values.TAKERS and not (role in _IN_WORDS and is_status(scan.text[start:end])):
            values.TAKERS[role](scan, start, end)

    def _take_keys(self, scan: Scan, key_end: int, start: int) -> None:
        """An object of records may have their ids as its keys."""
        first = _ITEM.match(scan.text, start)
        if not first or not first.lastindex or not values.is_code(code := first[first.lastindex]) or is_in_series(code):
            return
        scope = self._scope(scan, scan.text.find(":", first.end(), first.end() + 2) + 1 or key_end)
        if id(scope) not in self._listed:
            self._listed.add(id(scope))
            for key, end in zip(scope.keys, scope.ends, strict=True):
                if values.is_code(key) and (at := scan.text.rfind(key, max(end - 90, 0), end)) > 0:
                    scan.add(at, at + len(key), "id")

    def _in_context(self, scan: Scan, key_end: int, role: str, value: str) -> str:
        if role == "bare_id" and series_of(value):
            return "id"
        if role in ("bare_name", "maybe_name") and not looks_like_name(value):
            return ""
        if role == "maybe_name":
            return "likely_name"
        scope = self._scope(scan, key_end)
        above = scan.role_of(scope.under) or ""
        if role == "name_part":
            is_whole = {"first", "last"} <= set(scope.keys[:40]) and looks_like_name(value)
            of_person = above in ("bare_name", "name", "person_name") or (above == "person" and is_whole)
            return "name" if of_person else "likely_name" if is_whole else ""
        if role == "inherited":
            return self._inherited(scan, key_end, scope, above)
        subject = self._subject(scope)
        if role == "bare_name":
            return {
                "person": "name",
                "thing": "working",
            }.get(subject or "", "likely_name")
        return {"person": "id", "record": "id" if scope.under != "policies" else "serial", "thing": ""}.get(
            subject or "", "unclaimed_id"
        )

    def _inherited(self, scan: Scan, key_end: int, scope: Scope, above: str) -> str:
        """A key such as `value` has the role of the field that a neighbour names, or else that of the key above."""
        naming = _NAMING_VALUES if "alue" in scan.text[max(key_end - 8, 0) : key_end] else _NAMING_FIELDS
        for key, end in zip(scope.keys[:12], scope.ends, strict=False):
            if key in naming and (name := _ITEM.match(scan.text, end, end + 100)) and name.lastindex:
                role = scan.role_of(_WIDGET.sub("", name[name.lastindex]))
                if role and role != "inherited":
                    return WITHOUT_CONTEXT.get(role, role)
                if above in ("person", "record"):
                    above = ""  # One of its properties.
        return {"bare_id": "record", "bare_name": "likely_name", "person": "record"}.get(above, above)

    def _subject(self, scope: Scope) -> str | None:
        if id(scope) not in self._subjects:
            under = scope.under
            if scope.parent and values.is_code(under):
                under = scope.parent.under
            self._subjects[id(scope)] = subject_of(under) or _subject_by_keys(tuple(scope.keys[:40]))
        return self._subjects[id(scope)]

    def _scope(self, scan: Scan, key_end: int) -> Scope:
        if key_end > self._outlined_to:
            self._outlined_to = scan.text.index("\0", key_end)
            self._scopes |= outline(scan.text, scan.text.rindex("\0", 0, key_end), self._outlined_to)
        return self._scopes.setdefault(key_end, Scope())


@lru_cache(maxsize=1024)
def _subject_by_keys(keys: tuple[str, ...]) -> str | None:
    if _OF_THINGS.intersection(word for key in keys for word in words_of(key)[-1:]):
        return "person" if {"email", "birth_date", "name"}.intersection(map(role_of, keys)) else "thing"
    if _OF_PEOPLE.intersection(map(role_of, keys)) or {"age", "gender", "relationship"}.intersection(keys):
        return "person"
    if "working" in map(role_of, keys):
        return "thing"
    owned = any(role_of(key) in ("id", "person", "iban", "card") for key in keys)
    return "record" if owned or {"balance", "total"}.intersection(keys) else None


def _items(text: str, start: int) -> Iterator[tuple[int, int]]:
    while item := _ITEM.match(text, start):
        if item.lastindex:
            yield item.span(item.lastindex)
        if not item[0].endswith(","):
            return
        start = item.end()
