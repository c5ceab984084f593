"""Finds e-mail addresses, IP addresses, IBANs, codes and home folders by their form alone."""

import ipaddress
import re

from replaygate.ingest.scrubbing.names import is_other_word
from replaygate.ingest.scrubbing.roles import words_before, words_of
from replaygate.ingest.scrubbing.scan import Cue, Scan
from replaygate.ingest.scrubbing.vocabulary import COMMON_WORDS, THINGS, words
from replaygate.schemas.shapes import series_of

_LETTER = r"[^\W\u0e00-\u109f\u2e80-\ud7af]"
"""Unspaced scripts run right up to an address."""
_LOCAL_BACKWARDS = re.compile(rf"(?:[.+%-]|{_LETTER}|'(?=\w)){{1,64}}(?<![.+%'-])")
_DOMAIN = re.compile(
    r"(?:(?:[\w-]{1,63}+\.){1,8}[a-z]{2,24}|(?:[\w-]{1,63}+\.){1,8}[^\W\d_]{2,24})(?<!\.png)(?<!\.jpg)"
)
_IP = re.compile(
    r"(?<![\w.])(?<![A-Za-z]/)(?:\d{1,3}\.){3}\d{1,3}(?!\w|\.\d)|(?<![\w:])[0-9a-fA-F]{0,4}(?::[0-9a-fA-F]{0,4}){2,7}(?![\w:])"
)
_MAC = re.compile(r"(?:[0-9a-fA-F]{2}:){5}[0-9a-fA-F]{2}")
_IBAN = re.compile(r"(?ai)(?<![A-Z\d])[A-Z]{2}\d\d(?:[ -]?[A-Z\d]{4}){2,7}(?:[ -]?[A-Z\d]{1,3})?(?![A-Z\d])")
_CODE_BACKWARDS = re.compile(r"[A-Za-z\d_-]{0,60}+")
_CODE = re.compile(r"(?:[A-Za-z\d]|[_-](?=[A-Za-z\d])|(?!)){0,80}+(?!@|[.,]\d)")
_SERIES = re.compile(
    r"[A-Z]{2,5}-(?:[A-Z]{1,3}-?)?(?:\d{5}|\d{3,4}-\d{3})|(?:[a-z]+_){2}\d{3,}$|1Z[A-Z\d]{16}$"
    r"|[A-Z]{1,8}\d{8,}$|[A-Z]{2}\d{9}[A-Z]{2}$"
)
_NATIONAL_ID = re.compile(  # Of Britain, Spain, Ireland, Singapore, India, Italy, Mexico and China.
    r"(?<![A-Za-z\d_-])(?:[A-Z]{2} ?\d\d ?\d\d ?\d\d ?[A-HJ-Z]|[A-Z]?\d{7,8}-?[A-Z]{1,2}|[A-Z]{5}\d{4}[A-Z]"
    r"|[A-Z]{6}\d\d[A-Z]\d\d[A-Z]\d{3}[A-Z]|[A-Z]{4}\d{6}[HM][A-Z]{5}\w\d|\d{17}X)(?![A-Za-z\d_-])"
)
_SERIAL = re.compile(r"[_-]\d{3}|^[A-Z]{2,4}\d{6}|^(?:cus|acct|sub|pi|ch|pm|ord|usr|txn|inv)_[A-Za-z0-9]{12}")
_NOT_SERIES = words("iso rfc cve cwe err sn prod art cat ndc cpt kb gpt utf sha http promo save")
_HOME_BACKWARDS = re.compile(r".(?:emoh|sresU).(?:[^\w/]|//|c/)")
_USER = re.compile(r"[^\W\d_][\w-]{0,31}+(?:\.[^\W_]{2,31}+(?=[/\\]))?(?!\.\w)")
_SHARED_HOMES = words("""ubuntu debian centos ec2-user azureuser runner runneradmin jenkins circleci travis vagrant
    vscode codespace gitpod jovyan linuxbrew appuser nonroot sandbox username myuser foo git www dev""")
_URL_PASSWORD_BACKWARDS = re.compile(r"@([^\s/\0\"']{1,200}):[^\s/:@\0\"']{0,100}//:")


def is_in_series(code: str) -> bool:
    """Such as `ORD-48213` or `cus_Nf3rFeUfNV2Hib`, which are ids wherever they stand."""
    return bool(_SERIAL.search(code) and series_of(code))


def _read_at_sign(scan: Scan, end: int, _: None) -> None:
    if password := _URL_PASSWORD_BACKWARDS.match(scan.backwards(end - 1, 310)):
        scan.add(end - 1 - password.end(1), end - 2, "secret")
    elif (domain := _DOMAIN.match(scan.text, end - 1)) and (
        local := _LOCAL_BACKWARDS.match(scan.backwards(end - 2, 66))
    ):
        scan.add(end - 2 - local.end(), domain.end(), "email")


def _read_ip(scan: Scan, end: int, _: None) -> None:
    for match in _IP.finditer(scan.text, max(end - 40, 0), end + 40):
        if match.start() < end <= match.end() and not {"version", "v", "section", "build"}.intersection(
            words_before(scan, match.start())
        ):
            if _MAC.fullmatch(match[0]):
                scan.add(*match.span(), "id")
            try:
                address = ipaddress.ip_address(match[0])
            except ValueError:
                return
            if not (address.is_loopback or address.is_unspecified) and len(match[0]) > 6:
                scan.add(*match.span(), "ip")


def _read_iban(scan: Scan, end: int, _: None) -> None:
    if match := _IBAN.search(scan.text, max(end - 13, 0), end + 40):
        from stdnum.iso7064 import mod_97_10

        iban = match[0]
        while len(compact := re.sub("[ -]", "", iban).upper()) > 14:
            if mod_97_10.is_valid(compact[4:] + compact[:4]):
                scan.add(match.start(), match.start() + len(iban), "iban")
                return
            iban = iban.rpartition(" ")[0]  # A short word after the last group looks like one more group.


def _read_national_id(scan: Scan, end: int, _: None) -> None:
    for match in _NATIONAL_ID.finditer(scan.text, max(end - 20, 0), end + 12):
        if match.start() < end <= match.end():
            _guess(scan, *match.span(), "national_id")


def _read_home(scan: Scan, end: int, _: None) -> None:
    """A home folder bears its user's name, unless it is a machine's account or a page of a site."""
    if _HOME_BACKWARDS.match(scan.backwards(end, 24)) and (user := _USER.match(scan.text, end)):
        own = user[0].lower()
        if len(own) > 2 and own not in _SHARED_HOMES and not all(map(is_other_word, words_of(own))):
            scan.add(*user.span(), "name" if own.isalpha() else "id")


def _read_code(scan: Scan, end: int, _: None) -> None:
    if end <= scan.guessed_to:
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
    _guess(scan, start, after.end(), "id")


def _guess(scan: Scan, start: int, end: int, kind: str) -> None:
    context = words_before(scan, start)
    if context[-1:] in (("id",), ("number",), ("code",), ("no",)):
        context = context[:-1]
    if THINGS.intersection(context[-1:]):
        scan.working.add(scan.text[start:end])
    else:
        scan.guess([(start, end, kind)])


CUES = [
    Cue(r"/home/|[/\\]Users[/\\]", _read_home),
    Cue(r"[^\s]@[\w\x80-\xff]", _read_at_sign),
    Cue(r"\d\.\d{1,3}\.\d{1,3}\.\d|[0-9a-fA-F]::|:[0-9a-fA-F]{1,4}:[0-9a-fA-F]{1,4}:[0-9a-fA-F]{1,4}:", _read_ip),
    Cue(r"[^A-Za-z0-9][A-Za-z]{2}\d\d[ -]?[A-Za-z0-9]{4}[ -]?[A-Z0-9]{3}", _read_iban),
    Cue(r"\d{6}-?[A-Z]|[A-Z]{5}\d\d(?:\d\d)?[A-Z]|[A-Z] ?\d\d ?\d\d ?\d\d [A-Z]", _read_national_id),
    Cue(
        r"[A-Za-z][_-]\d{3}|#[A-Z]{0,3}\d{4}|[^A-Za-z0-9](?:1Z[A-Z0-9]{6}|[A-Z]{2,4}\d{6})|[A-Z]\d{8}"
        r"|[^a-z](?:cus|acct|sub|pi|ch|pm|ord|usr|txn|inv)_[A-Za-z0-9]{4}",
        _read_code,
    ),
]
