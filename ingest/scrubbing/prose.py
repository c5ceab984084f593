"""Finds what a sentence introduces: `my order number is 4711`, `this is Ada Quill`, `born on 3 May 1980`."""

import re

from replaygate.ingest.scrubbing import languages, names, values
from replaygate.ingest.scrubbing.folding import is_unspaced
from replaygate.ingest.scrubbing.scan import Cue, Scan, phrases
from replaygate.ingest.scrubbing.vocabulary import NAMES, PEOPLE, QUANTITIES, RECORDS, THINGS, singular

_LINK = (
    rf"(?:for|of) (?:\w+ ){{1,3}}?(?:is|was)|is|are|was|were|as|be|should|would|must|might|it's|of|on|at|to|me|under"
    rf"|with|the|file|now|actually|reads|{languages.LINKS}"
)
_NUMBER = r"ids?|numbers?|no\b\.?|num|nr|codes?|ref|reference|locator"
_BETWEEN = (
    rf"""(?:[ *:`(,=•…№-]|n°|["'](?![,:])|(?i:(?:{_LINK})\b|(?P<named>(?:{_NUMBER})(?![\w-])|#))|(?!)){{0,16}}+"""
)
_BEFORE_VALUE = re.compile(_BETWEEN)
_BEFORE_CODE = re.compile(rf"{_BETWEEN}(?=[A-Za-z_-]{{0,40}}+\d|[A-Z]{{5}}|[A-Z]{{2,4}} \d\d)")
_PLAIN_WORD = re.compile(r"[a-z]++(?=[ .,?!])")
_LINKING_WORDS = {"id", "number", "code", *re.findall("[a-z]+", f"{_LINK}|{_NUMBER}")}
_PATH_SEGMENT = re.compile(r"(?!v\d)(?=[\w-]{0,40}\d)[\w-]{1,80}+(?![@%]|\.\w)")
_BEFORE_NAME = re.compile(r"""[ ,*(]{0,4}+\n{0,2}+(?:is |was )?[*"]{0,2}+(?=[^\W\d])""")
_STATED = re.compile(r"""(?:(?:for|on|to) (?:\w+ ){1,3}?)?(?:is|was|to|as):? ["'`*]{0,2}+|(?=\d{3,8}\b)""")
_WORD_BACKWARDS = re.compile(r" ?(?:s['\u2019])?([A-Za-z]*)")
_UNNAMED = THINGS | {"its"}
_ANSWER = re.compile(r"(?=[A-Z]*\d+[A-Z]|\d{6})[A-Z\d]{6,20}(?![\w-]|[.,]\d)")

_CERTAIN_NAMES = """name's|name is|names are|surname is|surname|under the name|by the name of|in the name of|mr|mr.
    |mrs|mrs.|ms.|dr|dr.|mx.|prof."""
_INTRODUCTIONS = """hi|hello|hey|dear|thanks|thank you|welcome|regards|sincerely|cheers|best|morning|afternoon|evening
    |sorry|call me|named|wife|husband|son|daughter|mother|father|mom|mum|dad|brother|sister|friend|partner|neighbor
    |neighbour|colleague|cousin|aunt|uncle|grandmother|grandfather|roommate|boss|manager|landlord|attn|miss|ms|kid
    |bonjour|hola|hallo|spoke with|spoke to|talked to|talked with|i'm|i am|im|this is|it's|behalf of|speaking with
    |speak to|belongs to|signed by|addressed to|registered to|care of|c/o|ask for|staying with|je suis|ich bin|hier ist
    |soy|its|she's|shes|he's|hes|called|escalate to|tell"""
_ROLES = {
    "phone": """phone|telephone|tel|mobile|cell|fax|call|text|reach|reached|ring|dial|landline|sms|whatsapp|my number
        |contact|me at|me on""",
    "birth_date": "born|birth|dob|birthday|birthdate|d.o.b.",
    "national_id": """ssn|social security|my social|passport|license|licence|national insurance|nhs|tax id|national id
        |medicare|aadhaar|tax number|social insurance|dni|nie|nif|cpf|bsn|pesel|pps|tfn""",
    "postcode": "zip|zipcode|postcode|postal|post code",
    "id": """ending|visa|mastercard|amex|conf.|ending in|ends in|ends with|four digits|4 digits
        |last four|mrn|pnr|imei|iccid|vin|username|sort code""",
    "address": f"""address is|address to|address on file|live at|living at|reside at|moved to|ship to|ship it to
        |deliver to|deliver it to|shipped to|delivered to|{languages.RESIDENCES}""",
}
_BEFORE_COMMAS = """hi|hello|hey|thanks|thank you|regards|sincerely|cheers|best|sorry|welcome|wife|husband|son|daughter
    |mother|father|friend|brother|sister|partner|colleague|morning|afternoon|evening"""
_SECRETS = "password|passcode|passphrase|pin|cvv|cvc|otp|security code|verification code|api key|access token|secret"
_ANY_NUMBER = {"the", "a", "of", "line", "prime", "random", "whole", "sequence", "largest", "smallest"}
_OTHER_RECORDS = {"reference", "ref", "routing", "id", "plate", "insurance", "checking", "savings"}


def cues() -> list[Cue]:
    owners = sorted(RECORDS | PEOPLE | _OTHER_RECORDS)
    labelled = [
        cue
        for role, labels in languages.LABELS.items()
        for cue in phrases(labels, _read_value, role)
        if role not in ("name", "bare_name", "secret", "street") and not is_unspaced(cue.trigger[0])
    ]
    return [
        *phrases(f"{_CERTAIN_NAMES}|{languages.INTRODUCTIONS}", _read_name, True),
        *phrases("|".join([_INTRODUCTIONS, *sorted(PEOPLE)]), _read_name, False),
        *phrases("regards|sincerely|cheers|thanks|wishes", _read_name, False, end="\n"),
        *phrases(_BEFORE_COMMAS, _read_name, False, end=","),
        *(cue for role, listed in _ROLES.items() for cue in phrases(listed, _read_value, role)),
        *labelled,
        *phrases(_SECRETS, _read_secret, "secret"),
        *phrases("token|key", _read_secret, "key"),
        *(cue for word in owners for cue in phrases(f"{word}|{word}s", _read_code, word)),
        *(Cue(f"{word}s/", _read_path, is_phrase=True) for word in owners),
        *phrases("number", _read_number),
        *phrases("it's|it is", _read_answer),
        Cue(r"\x02[^\x02]", _read_unspaced),
    ]


def _read_name(scan: Scan, end: int, certain: bool) -> None:
    text = scan.text
    if text.startswith("ID", end):
        return
    if not certain and (word := _PLAIN_WORD.match(text, end)) and word[0] != "is" and word[0] not in NAMES:
        return
    if certain and text[end - 4 : end] == " is " and _word_before(scan, end - 8) in _UNNAMED:
        return
    if match := _BEFORE_NAME.match(text, end):
        names.read_introduced(scan, match.end(), certain)


def _read_value(scan: Scan, end: int, role: str) -> None:
    if (match := _BEFORE_VALUE.match(scan.text, end)) and match.end() >= scan.read_to:
        values.read_unquoted(scan, match.end() - (scan.text[match.end() - 1] == "("), role)


def _read_code(scan: Scan, end: int, cue: str) -> None:
    if (word := _PLAIN_WORD.match(scan.text, end)) and word[0] not in _LINKING_WORDS:
        return  # As in most sentences.
    if (match := _BEFORE_CODE.match(scan.text, end)) and match.end() >= scan.read_to:
        if cue in ("id", "ref", "reference") and singular(_word_before(scan, end - len(cue) - 1)) in THINGS:
            return
        if cue in ("line", "lines") and scan.text[match.end()].isdigit():
            return  # Of a stack trace.
        named = match["named"] and cue not in ("line", "policy", "record", "chart")
        if named or "," not in match[0]:
            values.read_unquoted(scan, match.end(), "id" if named else "record")


def _read_number(scan: Scan, end: int, _: None) -> None:
    """`Staff number 310904`: a long code is somebody's unless it is said to be a thing's."""
    if (match := _BEFORE_CODE.match(scan.text, end)) and "," not in match[0]:
        whose = singular(_word_before(scan, end - len("number ")))
        if whose and whose not in THINGS and whose not in QUANTITIES and whose not in _ANY_NUMBER:
            values.read_unquoted(scan, match.end(), "serial")


def _read_path(scan: Scan, end: int, _: None) -> None:
    if match := _PATH_SEGMENT.match(scan.text, end):
        scan.add(*match.span(), "id")


def _read_unspaced(scan: Scan, end: int, _: None) -> None:
    """Here ends a run of Chinese, Japanese or Korean."""
    text, start = scan.text, max(end - 60, scan.read_to)
    for name in languages.UNSPACED_NAME.finditer(text, start, end):
        scan.add(*name.span(name.lastindex or 0), "name")
    for label in languages.UNSPACED_LABEL.finditer(text, max(end - 12, 0), end + 2):
        if text[label.end()].isascii():
            values.read_unquoted(scan, label.end(), languages.role_of(label[1]) or "")


def _read_secret(scan: Scan, end: int, role: str) -> None:
    if match := _STATED.match(scan.text, end):
        values.read_unquoted(scan, match.end(), role)


def _read_answer(scan: Scan, end: int, _: None) -> None:
    """`It's Q7XK2P` answers a question that another message asked."""
    if match := _ANSWER.match(scan.text, end):
        scan.guess([(*match.span(), "id")])


def _word_before(scan: Scan, end: int) -> str:
    match = _WORD_BACKWARDS.match(scan.backwards(end, 24))
    return match[1][::-1].lower() if match else ""
