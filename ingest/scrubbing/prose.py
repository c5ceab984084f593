"""Finds what a sentence introduces: `my order number is 4711`, `this is Ada Quill`, `born on 3 May 1980`."""

import re
from functools import partial

from replaygate.ingest.scrubbing import names, values
from replaygate.ingest.scrubbing.scan import Reader, Scan
from replaygate.ingest.scrubbing.vocabulary import NAMES, PEOPLE, RECORDS, THINGS, WORDLIKE_NAMES, singular

_LINK = r"is|are|was|were|as|be|should|would|must|might|it's|of|on|at|to|me|under|with|the|file|now|actually|reads"
_NUMBER = r"ids?|numbers?|no\b\.?|num|nr|codes?|ref|reference|locator"
_BETWEEN = rf"""(?:[ *:`(,=-]|["'](?![,:])|(?i:(?:{_LINK})\b|(?P<named>(?:{_NUMBER})(?![\w-])|#))){{0,16}}+"""
_BEFORE_VALUE = re.compile(_BETWEEN)
_BEFORE_CODE = re.compile(_BETWEEN + r"(?=[A-Za-z_-]{0,40}+\d|[A-Z]{5})")
_BEFORE_NAME = re.compile(r"""[ ,*(]{0,4}+\n{0,2}+(?:is |was )?[*"]{0,2}+(?=[^\W\d])""")
_STATED = re.compile(r"""(?:(?:for|on|to) (?:\w+ ){1,3}?)?(?:is|was|to|as):? ["'`*]{0,2}+|(?=\d{3,8}\b)""")
_WORD_BACKWARDS = re.compile(r" ?([A-Za-z]*)")
_ANSWER = re.compile(r"(?=[A-Z]*\d+[A-Z]|\d{6})[A-Z\d]{6,20}(?![\w-]|[.,]\d)")

_CERTAIN_NAMES = """name's|name is|names are|surname is|under the name|by the name of|in the name of|mr|mr.
    |mrs|mrs.|ms.|dr|dr.|mx.|prof.|herr|frau|je m'appelle|me llamo|mi nombre es|mein name ist|ich heise|mi chiamo"""
_GREETINGS = """hi|hello|hey|dear|thanks|thank you|welcome|regards|sincerely|cheers|best|morning|afternoon|evening|sorry
    |call me|named|wife|husband|son|daughter|mother|father|mom|mum|dad|brother|sister|friend|partner|neighbor|neighbour
    |colleague|cousin|aunt|uncle|grandmother|grandfather|roommate|boss|manager|landlord|attn|miss|ms|bonjour|hola|hallo"""
_INTRODUCTIONS = """i'm|i am|im|this is|it's|behalf of|spoke with|spoke to|speaking with|speak to|talked to|belongs to
    |signed by|addressed to|registered to|care of|c/o|ask for|je suis|ich bin|soy"""
_ROLES = {
    "phone": "phone|telephone|tel|mobile|cell|fax|call|text|reach|reached|whatsapp|my number|contact|me at|me on",
    "birth_date": "born|birth|dob|birthday|birthdate|d.o.b.",
    "national_id": """ssn|social security|my social|passport|license|licence|national insurance|nhs|tax id|national id
        |medicare|aadhaar""",
    "postcode": "zip|zipcode|postcode|postal|post code",
    "id": """ending in|ending with|ends in|ends with|card ending|account ending|four digits|4 digits
        |last four|mrn|pnr|imei|iccid|vin|username|sort code""",
    "address": "address is|address to|live at|living at|reside at|moved to",
}
_SECRETS = "password|passcode|passphrase|pin|cvv|cvc|otp|security code|verification code|api key|access token|secret"
_OTHER_RECORDS = {"reference", "ref", "routing", "id", "plate", "insurance", "checking", "savings"}


def readers() -> list[tuple[str, bool, Reader]]:
    """Each cue, whether its case matters, and its reader."""
    cues: list[tuple[str, Reader]] = []
    for phrases, certain, alone in (
        (_CERTAIN_NAMES, True, True),
        (_GREETINGS, False, True),
        (_INTRODUCTIONS, False, False),
    ):
        cues += [(phrase, partial(_read_name, certain, alone)) for phrase in _split(phrases)]
    cues += [(person, partial(_read_name, False, False)) for person in sorted(PEOPLE)]
    cues += [(phrase, partial(_read_value, role)) for role, phrases in _ROLES.items() for phrase in _split(phrases)]
    cues += [(phrase, _read_secret) for phrase in _split(_SECRETS)]
    cues += [
        (word + plural, partial(_read_code, word))
        for word in sorted(RECORDS | PEOPLE | _OTHER_RECORDS)
        for plural in ("", "s")
    ]
    cues += [(phrase, _read_answer) for phrase in ("it's", "it is")]
    commas = {"hi", "hello", "hey", "thanks", "thank you", "regards", "sincerely", "cheers", "best", "sorry", "welcome"}
    commas |= {"wife", "husband", "son", "daughter", "mother", "father", "friend", "morning", "afternoon", "evening"}
    return [
        *((f"{cue} ", False, partial(_at_word, len(cue) + 2, read)) for cue, read in cues),
        *(
            (f"{cue},", False, partial(_at_word, len(cue) + 2, partial(_read_name, False, True)))
            for cue in sorted(commas)
        ),
        *((f" {cue}", True, partial(names.read_before, len(cue) + 1)) for cue in ("here", "speaking")),
        *(
            (name.title(), True, partial(names.read_listed, len(name)))
            for name in sorted(NAMES | WORDLIKE_NAMES)
            if len(name) > 2
        ),
    ]


def _split(phrases: str) -> list[str]:
    return [phrase.strip() for phrase in phrases.split("|")]


def _at_word(distance: int, read: Reader, scan: Scan, end: int) -> None:
    if not scan.text[end - distance].isalnum():
        read(scan, end)


def _read_name(certain: bool, alone: bool, scan: Scan, end: int) -> None:
    text = scan.text
    if not certain and text[end].islower() and not text.startswith("is ", end):
        word = text[end : text.find(" ", end, end + 20)] if " " in text[end : end + 20] else ""
        if word not in NAMES:
            return
    if certain and text[end - 4 : end] == " is " and _word_before(scan, end - 8) in THINGS | {"user", "s", "its"}:
        certain = False
        alone = False
    if match := _BEFORE_NAME.match(text, end):
        names.read_introduced(scan, match.end(), certain, alone)


def _read_value(role: str, scan: Scan, end: int) -> None:
    if (match := _BEFORE_VALUE.match(scan.text, end)) and match.end() >= scan.read_to:
        values.read_unquoted(scan, match.end() - (scan.text[match.end() - 1] == "("), role)


def _read_code(cue: str, scan: Scan, end: int) -> None:
    if (match := _BEFORE_CODE.match(scan.text, end)) and match.end() >= scan.read_to:
        if cue in ("id", "ref", "reference") and singular(_word_before(scan, end - len(cue) - 1)) in THINGS:
            return
        if cue in ("line", "lines") and scan.text[match.end()].isdigit():
            return  # Of a stack trace.
        named = match["named"] and cue not in ("line", "policy", "record", "chart")
        if named or "," not in match[0]:
            values.read_unquoted(scan, match.end(), "id" if named else "record")


def _read_secret(scan: Scan, end: int) -> None:
    if match := _STATED.match(scan.text, end):
        values.read_unquoted(scan, match.end(), "secret")


def _read_answer(scan: Scan, end: int) -> None:
    """`It's Q7XK2P` answers a question that another message asked."""
    if match := _ANSWER.match(scan.text, end):
        scan.guess([(*match.span(), "id")])


def _word_before(scan: Scan, end: int) -> str:
    match = _WORD_BACKWARDS.match(scan.backwards(end, 24))
    return match[1][::-1].lower() if match else ""
