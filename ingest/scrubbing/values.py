"""Takes a value whose key, label or introduction has told what it should be."""

import re
from collections.abc import Callable
from functools import partial

from replaygate.ingest.scrubbing import names
from replaygate.ingest.scrubbing.folding import is_unspaced
from replaygate.ingest.scrubbing.lookalikes import UNPRONOUNCEABLE, is_common_term, is_source
from replaygate.ingest.scrubbing.roles import SECRET_ROLES, words_of
from replaygate.ingest.scrubbing.scan import TAKEN, Scan
from replaygate.ingest.scrubbing.vocabulary import COMMON_WORDS, STREET_TYPES, UNITS
from replaygate.schemas.dates import DATE

Taker = Callable[[Scan, int, int], None]

POSTCODE = r"(?:\d{5}(?:-\d{3,4})?|[A-Z]{1,2}\d[A-Z\d]? ?\d[A-Z]{2}|[A-Z]\d[A-Z] ?\d[A-Z]\d|\d{4} ?[A-Z]{2})(?![\w])"
_CODE = (
    r"(?a:(?:(?:[A-Z]{2,4} )?\d{2,6}(?: \d{2,6}){1,5}(?![\w/-])"
    r"|[A-Za-z0-9](?:[\w-]|[./](?=\d)|(?!)){0,80}+(?<![_-])))(?![@\xc0-\u024f])"
)
_UNQUOTED = {
    role: re.compile(f"#?({pattern})")
    for roles, pattern in {
        "id record serial card": _CODE,
        "national_id iban": rf"[A-Z]{{2}} ?\d\d(?: ?[A-Z\d]{{2,4}}\b){{2,7}}(?: [A-HJ-Z]\b)?|{_CODE}",
        "phone": r"\(?\+?\(?\d(?:(?: [/-] |[ ()./-]{0,2})\d){5,16}",
        "postcode": rf"{POSTCODE}|\d{{4,6}}\b",
        "birth_date": rf"{DATE.pattern}|\d\d?\.? (?:de )?[^\W\d]{{3,10}}\.? (?:de )?\d{{4}}"
        r"|\d{4}[年년] ?\d\d?[月월] ?\d\d?[日일]",
        "address street": r"(?=[^\n\0]{0,40}\d)[\dA-Z]"
        r"(?:(?!,? (?:and|but|so|with|which|since|because|if|for|from|to|please|I|my|in|is|instead|now|by|until)\b)"
        r"[^\n\0\"&<|.!?;*]|(?<=\b[A-Za-z]{2})\.|(?<=\b[A-Za-z]{3})\.(?= ?[\d,])){5,120}",
        "secret credential token key cookie": r"(?:(?:Bearer|Basic|Token) )?"
        r"(?:[^\s\0\"'`,;&<)}\]]|[,;&)](?=[^\s\0\"'])(?!\w+=)){1,4096}(?<![.*:])",
    }.items()
    for role in roles.split()
}
_LONE_CODE = re.compile(
    r"(?:(?=[A-Z\d]{6})(?:[A-Z]{1,20}+\d|\d[A-Z])[A-Z\d]{0,20}+|(?:[a-z]{2,20}+_){1,3}\d{3,20}+)"
    r"(?=\*{0,2}(?:[\n\0?!)]|\.\s| (?!and |or |& )[a-z]))"
)
"""The usual case, which needs none of the checks that other values get."""
_DIGIT = re.compile(r"\d")
_NOT_A_CODE = re.compile(
    r"\d{4}-\d\d-\d\d(?:[T ].*)?|\d\d?[/.]\d\d?[/.]\d{2,4}|-?\d+\.\d{1,2}"
    r"|\d+(?:st|nd|rd|th|[ap]m|[GMT]B|mg|-[a-z]+)|[a-z]+_?\d"
)
_MACHINE_ID = re.compile(
    r"(?:call|toolu|tooluse|chatcmpl|msg|resp|run|fc|rs|req|lc_run|adk|doc|chunk|prod|sku|item)[-_]", re.I
)
_QUANTITY_AFTER = re.compile(r"%| ?([A-Za-z]+)")
_AND = re.compile(r"""["'*`]*+(?:, ?(?:and |or )?| and | or | & )["'*`#]*+""")
_ADDRESS_PIECE = re.compile(
    r"\d{1,4}, [^,\n\d]++|[^,\n\s\d][^,\n\d]*+, \d{1,3}\w?(?![^,\n ])[^,\n]*(?<!\s)|[^,\n\s][^,\n]*(?<!\s)"
)
_GROUPED = re.compile(r"(?:[A-Z]{2,4} )?\d+(?: \d+)+")
_RANDOM = re.compile(r"(?=.*\d)(?=.*[a-z])(?=.*[A-Z])[A-Za-z\d+/]{20,}=*")
_TOWN_AND_POSTCODE = re.compile(rf"(?:^|[^\d\s] )({POSTCODE}|\d{{4,6}}\b)")
_EMPTY = {"", *"null none n/a na nil unknown undefined string true false redacted 0 -1".split()}


def is_code(value: str) -> bool:
    """Whether it is built like an id, and not like a word, a date or an amount."""
    if len(value) < 4 or " " in value or _NOT_A_CODE.fullmatch(value):
        return False
    return bool(_DIGIT.search(value)) or (
        value.isupper() and value.isalpha() and 4 < len(value) < 9 and not _is_common(value)
    )


def read_unquoted(scan: Scan, start: int, role: str) -> None:
    """Nothing marks the value's end, so it is as much as fits the role."""
    text = scan.text
    if role in ("id", "record") and (match := _LONE_CODE.match(text, start)):
        scan.read_to = match.end()
        scan.found.append((start, scan.read_to, "id"))
        return
    if text[start - 1 - (text[start - 1] == " ")] in "=:" and is_source(text, start, role):
        return
    if role in ("name", "person_name", "person"):
        names.read_introduced(scan, start, certain=role != "person")
        role = "record" if role == "person" else ""
    while (pattern := _UNQUOTED.get(role)) and (match := pattern.match(text, start)):
        value, count = match[1], len(scan.found)
        if role in ("id", "record", "serial", "card", "national_id") and not _fits_prose(scan, match, role):
            return
        if role in SECRET_ROLES and value.isalpha() and (_is_common(value) or text[match.end()] == " "):
            return
        TAKERS[role](scan, *match.span(1))
        if len(scan.found) == count or role not in ("id", "record") or not (more := _AND.match(text, match.end())):
            return
        start, role = more.end(), "record"


def _fits_prose(scan: Scan, match: re.Match[str], role: str) -> bool:
    value = match[1]
    if value.replace(" ", "").isdigit():
        after = _QUANTITY_AFTER.match(scan.text, match.end())
        if (after and (after[1] or "percent").lower() in UNITS) or re.match(
            r"[,:]\d", scan.text[match.end() : match.end() + 2]
        ):
            return False
        return role != "record" or not (len(value) == 4 and value[:2] in ("19", "20"))
    if value.isalpha() and scan.is_shouted(match.start()) and not UNPRONOUNCEABLE.search(value):
        stated = role == "id" and scan.text.endswith((" IS ", ": "), 0, match.start())
        return stated and is_code(value) and not names.is_other_word(value.lower())
    return is_code(value.replace(" ", "")) or (role == "id" and "_" in value)


def _is_common(value: str) -> bool:
    return value.lower() in COMMON_WORDS


def _take(kind: str, fewest_digits: int, scan: Scan, start: int, end: int) -> None:
    value = scan.text[start:end]
    if value.lower() in _EMPTY or (value.isalpha() and _is_common(value)) or value.count(" ") > 7:
        return
    if kind == "national_id" and re.fullmatch(r"-?\d\.\d+", value):
        return  # `sin` is a sine too.
    if not fewest_digits or len(_DIGIT.findall(value)) >= fewest_digits:
        scan.add(start + (value[0] == "#"), end, kind)


def _take_id(scan: Scan, start: int, end: int) -> None:
    value = scan.text[start:end]
    if not _DIGIT.search(value) and all(word in COMMON_WORDS for word in words_of(value) or [""]):
        return  # `order_id=order_id` in code, or a description.
    if " " in value and not _DIGIT.search(value):
        _take_person(scan, start, end)
    else:
        _take("email" if "@" in value else "id", 0, scan, start, end)


def _take_record(scan: Scan, start: int, end: int) -> None:
    value = scan.text[start:end]
    if is_code(value.replace(" ", "") if " " in value and _GROUPED.fullmatch(value) else value):
        _take("id", 0 if value.isupper() else 3, scan, start, end)


def _take_serial(scan: Scan, start: int, end: int) -> None:
    if is_code(scan.text[start:end]):
        _take("id", 4, scan, start, end)


def _take_unclaimed_id(scan: Scan, start: int, end: int) -> None:
    if not _MACHINE_ID.match(scan.text, start):
        _take_serial(scan, start, end)


def _take_person(scan: Scan, start: int, end: int) -> None:
    value = scan.text[start:end]
    if names.looks_like_name(value) and not names.has_common_word(value):
        names.take(scan, start, end)
    elif value.islower() and value.replace(".", "").isalpha() and scan.text[start - 1] in "\"'":
        _take_id(scan, start, end)
    elif "@" not in value:
        _take_record(scan, start, end)


def _take_email(scan: Scan, start: int, end: int) -> None:
    """Whole addresses are found by their form. This is for one that was cut short or masked."""
    value = scan.text[start:end]
    if " " not in value and ("@" in value or scan.text[end] == "\0") and not set(value) & set(",;<:"):
        _take("email", 0, scan, start, end)


def take_address(scan: Scan, start: int, end: int) -> None:
    """The street, the flat and the postcode, each by itself, as other fields and prose repeat them. The town stays."""
    read_to = scan.read_to
    for number, piece in enumerate(_ADDRESS_PIECE.finditer(scan.text, start, end)):
        text = piece[0]
        last_word = text.rpartition(" ")[2].lower().rstrip(".")
        if number and last_word not in STREET_TYPES and (postcode := _TOWN_AND_POSTCODE.search(text)):
            scan.add(piece.start() + postcode.start(1), piece.start() + postcode.end(1), "postcode")
        elif ("@" in text or "://" in text or TAKEN in text) or (" " not in text and ("." in text or ":" in text)):
            continue
        elif (
            _DIGIT.search(text)
            or (" " in text and last_word in STREET_TYPES)
            or (not number and (" " in text or is_unspaced(text[0])) and not text.islower())
        ):
            scan.add(*piece.span(), "address")
    if scan.text.find(",", start, end) > 0:
        scan.read_to = read_to


def _take_street(scan: Scan, start: int, end: int) -> None:
    if scan.text[start:end].isalpha():
        _take("address", 0, scan, start, end)
    else:
        take_address(scan, start, end)


def _take_secret(shortest: int, scan: Scan, start: int, end: int) -> None:
    value = scan.text[start:end]
    if (
        len(value) >= shortest
        and value.lower() not in _EMPTY
        and value.strip("*x.")
        and not value.startswith(("${", "{{"))
    ):
        scheme, _, rest = value.partition(" ")
        if scheme in ("Bearer", "Basic", "Token") and rest:
            scan.add(end - len(rest), end, "secret")
        elif shortest < 8 or not re.fullmatch(r"[a-z_-]+|.* .*|\d+\.\d+", value):
            scan.add(start, end, "secret")


def _take_credential(scan: Scan, start: int, end: int) -> None:
    if not is_common_term(scan.text[start:end].strip()):
        TAKERS["secret"](scan, start, end)


def _take_key(scan: Scan, start: int, end: int) -> None:
    if _RANDOM.fullmatch(scan.text, start, end):
        scan.add(start, end, "secret")


def _take_cookie(scan: Scan, start: int, end: int) -> None:
    if "=" in scan.text[start:end] or " " not in scan.text[start:end]:
        scan.add(start, end, "secret")


def _note_working(scan: Scan, start: int, end: int) -> None:
    scan.working.add(scan.text[start:end])


def _note_kept(scan: Scan, start: int, end: int) -> None:
    scan.kept.append((start, end))


TAKERS: dict[str, Taker] = {
    "id": _take_id,
    "record": _take_record,
    "serial": _take_serial,
    "unclaimed_id": _take_unclaimed_id,
    "name": names.take,
    "person_name": names.take,
    "likely_name": names.take_if_likely,
    "person": _take_person,
    "cookie": _take_cookie,
    "credential": _take_credential,
    "key": _take_key,
    "email": _take_email,
    "address": take_address,
    "street": _take_street,
    "secret": partial(_take_secret, 3),
    "token": partial(_take_secret, 12),
    "working": _note_working,
    "kept": _note_kept,
    "listed": partial(_take, "id", 0),
    **{
        kind: partial(_take, kind, digits)
        for kind, digits in {"phone": 6, "card": 4, "iban": 4, "national_id": 4, "postcode": 1, "birth_date": 4}.items()
    },
}
_UNQUOTED["listed"] = _UNQUOTED["id"]
