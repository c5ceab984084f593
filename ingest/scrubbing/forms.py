"""Finds what is an identifier or a credential by its form alone."""

import ipaddress
import re
from functools import partial

from replaygate.ingest.scrubbing.roles import words_of
from replaygate.ingest.scrubbing.scan import Reader, Scan
from replaygate.ingest.scrubbing.values import POSTCODE, take_address
from replaygate.ingest.scrubbing.vocabulary import COMMON_WORDS, STREET_TYPES, THINGS, UNITS, words
from replaygate.schemas.shapes import series_of

_LOCAL_BACKWARDS = re.compile(r"(?:[\w.+%-]|'(?=\w)){1,64}(?<![.+%'-])")
_DOMAIN = re.compile(r"(?:[\w-]{1,63}+\.){1,8}[^\W\d_]{2,24}(?<!\.png)(?<!\.jpg)")
_RUN_BACKWARDS = re.compile(r"\d(?:[ ().-]{0,2}\d){0,40}\(?\+?")
_RUN = re.compile(r"(?:[ ().-]{0,2}\d){0,40}")
_NUMBERS = re.compile(
    r"(?<![A-Za-z\d])(?<!\d\.)(?:"
    r"(?P<card>[2-6]\d{3}(?P<gap>[ -]?)(?:\d{4}(?P=gap)\d{4}(?P=gap)\d{4}(?:\d{3})?|\d{6}(?P=gap)\d{4,5}))"
    r"|(?P<national_id>\d{3}-\d\d-\d{4}|\d{3}\.\d{3}\.\d{3}-\d\d)"
    r"|(?P<phone>\+\d(?:[ ().-]{0,2}\d){7,14}|(?<!-)(?:(?:00)?1[ .-])?(?:\(\d{3}\) ?|\d{3}[.-])\d{3}[ .-]\d{4}"
    r"|[2-9]\d\d \d{3} \d{4}"
    r"|(?<![-:])(?:\(0\d{1,4}\) ?|0\d{1,4}[ -])\d{3,4}[ -]?\d{3,4}|0[1-9](?:[ .]\d\d){4})"
    r")(?:(?=x\d)|(?![A-Za-z\d]|[.-]\d))"
)
_IP = re.compile(
    r"(?<![\w.])(?<![A-Za-z]/)(?:\d{1,3}\.){3}\d{1,3}(?!\w|\.\d)|(?<![\w:])[0-9a-fA-F]{0,4}(?::[0-9a-fA-F]{0,4}){2,7}(?![\w:])"
)
_IBAN = re.compile(r"(?<![A-Za-z\d])[A-Z]{2}\d\d(?: ?[A-Z\d]{4}){2,7}(?: ?[A-Z\d]{1,3})?(?![A-Za-z\d])")
_CODE_BACKWARDS = re.compile(r"[A-Za-z\d_-]{0,60}+")
_CODE = re.compile(r"(?:[A-Za-z\d]|[_-](?=[A-Za-z\d])){0,80}+(?!@|[.,]\d)")
_SERIES = re.compile(
    r"[A-Z]{2,5}-(?:[A-Z]{1,3}-?)?(?:\d{5}|\d{3,4}-\d{3})|(?:[a-z]+_){2}\d{3,}$|1Z[A-Z\d]{16}$|[A-Z]{2}\d{9}[A-Z]{2}$"
)
_SERIAL = re.compile(r"[_-]\d{3}|^[A-Z]{2,4}\d{6}|^(?:cus|acct|sub|pi|ch|pm|ord|usr|txn|inv)_[A-Za-z0-9]{12}")
_NOT_SERIES = words("iso rfc cve cwe err sn prod art cat ndc cpt kb gpt utf sha http promo save")
_CONTEXT_BACKWARDS = re.compile(r"""[ "':=#*\[(]*+([\w.]+(?: [A-Za-z]+)?)""")
_TYPES = "|".join(sorted(STREET_TYPES))
_STREET = re.compile(
    rf"(?<![\w$.:/-])(?:(?:(?:Flat|Apt\.?|Unit|Suite|Studio) \w{{1,5}},? )?\d{{1,6}}[A-Za-z]?"
    r"(?P<words>(?: (?:[NSEW]\.|[A-Z][\w'-]*+|\d+(?:st|nd|rd|th))){1,4}?)"
    rf" (?i:(?:{_TYPES})s?)\b(?: [NS]?[EW]?\b(?<! ))?"
    r"|\d{1,6}(?P<lower>(?: [a-z]++){1,2}) (?:street|avenue|road|lane|boulevard|st|ave|rd|blvd)\b"
    r"|\d{1,4},? (?:[Rr]ue|[Aa]venue|[Bb]oulevard|[Cc]hemin)(?: (?:de|du|des|la|le))*(?: [A-Z][\w'-]*+){1,3}"
    r"|(?:Calle|Via|Avenida|Rua|Piazza)(?: (?:de|del|da|la))*(?: [A-Z][a-z][\w'-]*+){1,3},? \d{1,4}\b"
    r"|(?:[A-Z][\w-]*(?:stra(?:ß|ss)e|str\.|weg|platz|gasse|allee|straat|laan|gatan|vej)"
    r"|[A-Z][\w-]*+[ -]Stra(?:ß|ss)e) \d{1,4}[a-z]?\b"
    r"|P\.? ?O\.? Box \d+)"
)
_AFTER_STREET = re.compile(
    r"(?:\.?,? (?P<address>(?:Apt|Apartment|Suite|Ste|Unit|Flat|Floor)\.? #?\w{1,5}\b|#\d+))?"
    rf"(?:\.?(?:,?[ \n](?:in )?[A-Z][^\W\d]*+\.?){{0,5}}?,?[ \n](?P<postcode>{POSTCODE}))?"
)
_CREDENTIALS = {
    r"(?:sk|pk|rk)[-_][A-Za-z0-9_-]{16}": r"(?<![A-Za-z\d])((?:sk|pk|rk)[-_](?=[\w-]*[\dA-Z])[\w-]{16,})",
    r"(?:gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|whsec_|hf_|npm_|gsk_|xai-|shpat_|AIza|ya29\.|SG\.)[\w-]{16}": (
        r"(?<![A-Za-z\d])((?:gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|whsec_|hf_|npm_|gsk_|xai-|shpat_|AIza|ya29\.|SG\.)"
        r"(?=[\w-]*[\dA-Z])[\w-]{16,}(?:\.[\w-]{16,})*)"
    ),
    r"A[KS]IA[A-Z0-9]{16}": r"(A[KS]IA[A-Z\d]{16})\b",
    r"eyJ[\w-]{8}": r"(?<![\w+/-])(eyJ[\w-]{8,}+\.[\w-]{8,}+(?:\.[\w-]*)?)",
    r"[Bb]earer [\w.~+/-]{8}": r"[Bb]earer ((?=[\w.~+/-]*[\d_]|\w{20})[\w.~+/-]{8,}=*)(?<!\.)",
    r"PRIVATE KEY-----": r"(?<=BEGIN )(?:[A-Z]+ )?PRIVATE KEY-----\s*+((?:[^-\0\"']|-(?!--))+)(?<!\s)",
}
_URL_PASSWORD_BACKWARDS = re.compile(r"@([^\s/\0\"']{1,200}):[^\s/:@\0\"']{0,100}//:")


def readers() -> list[tuple[str, Reader]]:
    """Each trigger is a hyperscan pattern. It only has to be cheap, and to end within or just after the value."""
    return [
        (r"[^\s]@[\w\x80-\xff]", _read_at_sign),
        (r"\d(?:[ ().-]{0,2}\d){8}[^0-9]", _read_digits),
        (r"\d\.\d{1,3}\.\d{1,3}\.\d|[0-9a-fA-F]::|:[0-9a-fA-F]{1,4}:[0-9a-fA-F]{1,4}:[0-9a-fA-F]{1,4}:", _read_ip),
        (r"[^A-Za-z0-9][A-Z]{2}\d\d ?[A-Z0-9]{4} ?[A-Z0-9]{3}", _read_iban),
        (
            r"[A-Za-z][_-]\d{3}|#[A-Z]{0,3}\d{4}|[^A-Za-z0-9](?:1Z[A-Z0-9]{6}|[A-Z]{2,4}\d{6})"
            r"|(?:cus|acct|sub|pi|ch|pm|ord|usr|txn|inv)_[A-Za-z0-9]{12}",
            _read_code,
        ),
        (
            r"(?i) (?:street|avenue|road|lane|boulevard|st|ave|rd|blvd|rue|chemin"
            r"|calle|via|avenida|rua|piazza|box)[^a-z]",
            _read_street,
        ),
        (r"[^0-9$:.,-]\d{1,6}[A-Za-z]? (?:[NSEW]\.? )?(?:[A-Z][A-Za-z'-]+|\d+[a-z]{2}) [A-Z]", _read_street),
        (r"(?i)(?:strase|strasse|str\.|weg|platz|gasse|allee|straat|laan|gatan|vej) \d", _read_street),
        *((trigger, partial(_read_credential, re.compile(pattern))) for trigger, pattern in _CREDENTIALS.items()),
    ]


def is_in_series(code: str) -> bool:
    """Such as `ORD-48213` or `cus_Nf3rFeUfNV2Hib`, which are ids wherever they stand."""
    return bool(_SERIAL.search(code) and series_of(code))


def words_before(scan: Scan, start: int) -> tuple[str, ...]:
    """The key or the last two words before a value."""
    match = _CONTEXT_BACKWARDS.match(scan.backwards(start, 48))
    return words_of(match[1][::-1]) if match else ()


def _read_at_sign(scan: Scan, end: int) -> None:
    if end <= scan.read_to:
        return
    if password := _URL_PASSWORD_BACKWARDS.match(scan.backwards(end - 1, 310)):
        scan.add(end - 1 - password.end(1), end - 2, "secret")
    elif (domain := _DOMAIN.match(scan.text, end - 1)) and (
        local := _LOCAL_BACKWARDS.match(scan.backwards(end - 2, 66))
    ):
        scan.add(end - 2 - local.end(), domain.end(), "email")


def _read_digits(scan: Scan, end: int) -> None:
    text = scan.text
    if end - 1 <= scan.read_to:
        return
    before, after = _RUN_BACKWARDS.match(scan.backwards(end - 1, 100)), _RUN.match(text, end - 1)
    if not before or not after:
        return
    start = end - 1 - before.end()
    for match in _NUMBERS.finditer(text, start, after.end() + 2):
        kind = match.lastgroup or ""
        if match.end() > after.end() or (kind == "card" and not _is_card(scan, match)):
            continue
        if kind != "phone" or not re.search(r"^\+[\d ]+\.\d\d?$|^\+\d+\.\d+$", match[0]):
            scan.add(*match.span(), kind)
    if after.end() - end > 60:
        scan.read_to = max(scan.read_to, after.end() - 30)  # A long row of figures need not be read at each one.


def _is_card(scan: Scan, match: re.Match[str]) -> bool:
    from stdnum import luhn

    context = words_before(scan, match.start())[-2:]
    if not match["gap"] and not {"item", "product", "variant", "sku", "ns", "time", "timestamp"}.isdisjoint(context):
        return False
    digits = re.sub(r"\D", "", match[0])
    return (len(digits) > 15 or digits[0] == "3") and bool(luhn.is_valid(digits))


def _read_ip(scan: Scan, end: int) -> None:
    if end <= scan.read_to:
        return
    for match in _IP.finditer(scan.text, max(end - 40, 0), end + 40):
        if match.start() < end <= match.end() and not {"version", "v", "section", "build"}.intersection(
            words_before(scan, match.start())
        ):
            try:
                address = ipaddress.ip_address(match[0])
            except ValueError:
                return
            if not (address.is_loopback or address.is_unspecified) and len(match[0]) > 6:
                scan.add(*match.span(), "ip")


def _read_iban(scan: Scan, end: int) -> None:
    from stdnum.iso7064 import mod_97_10

    if end > scan.read_to and (match := _IBAN.search(scan.text, max(end - 13, 0), end + 40)):
        # A short word in capitals after the last group looks like one more group.
        for iban in (match[0], match[0].rpartition(" ")[0]):
            compact = iban.replace(" ", "")
            if len(compact) > 14 and mod_97_10.is_valid(compact[4:] + compact[:4]):
                scan.add(match.start(), match.start() + len(iban), "iban")
                return


def _read_code(scan: Scan, end: int) -> None:
    if end <= scan.read_to:
        return
    text = scan.text
    before, after = _CODE_BACKWARDS.match(scan.backwards(end, 61)), _CODE.match(text, end)
    if not before or not after:
        return
    code = text[end - before.end() : after.end()].lstrip("_-")
    start = after.end() - len(code)
    if is_in_series(code):
        scan.guess([(start, after.end(), "id")])
        return
    if not (_SERIES.match(code) or (text[start - 1] == "#" and re.fullmatch(r"[A-Z]{0,3}\d{5,}[\d-]*", code))) or (
        (own := words_of(code))
        and (THINGS.intersection(own) or own[0] in _NOT_SERIES or (COMMON_WORDS.issuperset(own) and len(own) > 1))
    ):
        return
    context = words_before(scan, start)
    if context[-1:] in (("id",), ("number",), ("code",), ("no",)):
        context = context[:-1]
    if THINGS.intersection(context[-1:]):
        scan.working.append(code)
    else:
        scan.guess([(start, after.end(), "id")])


def _read_street(scan: Scan, end: int) -> None:
    text = scan.text
    if end - 1 <= scan.read_to or not re.search(r"\d", text[max(end - 60, 0) : end + 40]):
        return
    for match in _STREET.finditer(text, max(end - 70, 0), end + 60):
        if match.start() < end - 1 <= match.end():
            own = (match["words"] or match["lower"] or "x").lower().split()
            if own[0] in UNITS or (match["lower"] and COMMON_WORDS.intersection(own) - {"main"}):
                return
            if (
                match["words"]
                and COMMON_WORDS.issuperset(own)
                and match[0].rpartition(" ")[2].lower()
                not in ("street", "st", "avenue", "ave", "road", "rd", "lane", "boulevard", "blvd")
            ):
                return
            take_address(scan, *match.span())
            if after := _AFTER_STREET.match(text, match.end()):
                for kind in ("address", "postcode"):
                    scan.add(*after.span(kind), kind)


def _read_credential(pattern: re.Pattern[str], scan: Scan, end: int) -> None:
    """The trigger ends a few characters into the credential, which may go on for long."""
    if end <= scan.read_to and scan.found[-1:] and scan.found[-1][2] == "secret":
        return
    for start in range(max(end - 32, 0), end - 10):
        if match := pattern.match(scan.text, start):
            scan.add(*match.span(1), "secret")
            return
