"""Finds the bare answer to a question in the message before: `Your date of birth?` `It's 3 May 1980.`"""

import re
from collections.abc import Iterable, Sequence
from itertools import chain, pairwise

from replaygate.ingest.scrubbing import names, values
from replaygate.ingest.scrubbing.scan import Scan, phrases
from replaygate.schemas.dates import DATE

_QUESTIONS = {
    "name": "your name|full name|first name|last name|surname|who am i speaking",
    "birth_date": "date of birth|birth date|birthdate|your birthday|you born|your dob",
    "postcode": "zip code|your zip|postal code|postcode",
    "phone": "phone number|mobile number|contact number|your number|best number",
    "address": """your address|which address|what address
        |new address|shipping address|delivery address|billing address|home address""",
    "national_id": "social security|your ssn|passport number",
    "id": """account number|order number|order id|user id|customer id|customer number|member id|member number
        |your username|policy number|claim number|reservation id|booking reference|confirmation number
        |confirmation code|last four|last 4|tracking number|reference number|case number|ticket number""",
    "secret": "your pin|your password|verification code|security code|digit code",
}
_ASKS = re.compile(r"\?|(?i:please|need|provide|enter)")
_OPENING = re.compile(
    r"""(?i)(?:(?:sure|yes|yeah|yep|ok|okay|oh|of course|certainly|thanks|hi|it's|it\u2019s|its|it is|that's|that is"""
    r"""|that would be|it should be|here it is|here you go|i think|i'm|i am)\b|[ ,.!:*#-]){0,12}+"""
)
_CODE_LIKE = re.compile(r"[^\s\0]{0,30}?[\d_]|[A-Z]{2}")
_ANYWHERE = {"birth_date": DATE, "postcode": re.compile(rf"(?<![\w$#.-]){values.POSTCODE}(?![.,]?\d)")}
_RECENT = re.compile(r"20[2-9]\d")
_LONGEST = 120
_LONGEST_REPEATED = 2000


def in_dialogue(spoken: Sequence[str], *others: Iterable[str]) -> list[str]:
    """The texts in an order that puts each after the one that it answers. An empty text answers nothing.

    Each comes once, unless a question is asked again or an answer given again.
    """
    once = dict.fromkeys(spoken)
    adjacent = set(pairwise(once))
    again = [
        text
        for asked, answer in dict.fromkeys(pairwise(spoken))
        if asked != answer and (asked, answer) not in adjacent and len(asked) + len(answer) < _LONGEST_REPEATED
        for text in (asked, answer, "")
    ]
    return [*again, *dict.fromkeys(chain(once, [""], *others))]


def _read(scan: Scan, end: int, role: str) -> None:
    text, read_to = scan.text, scan.read_to
    start = text.find("\0", end, end + 600) + 1
    if not start or text[start : start + 1] in "{[\0" or (start, role) in scan.answered:
        return
    scan.answered.add((start, role))
    opening = _OPENING.match(text, start)
    assert opening is not None
    if role not in ("name", "address", *_ANYWHERE) and not _CODE_LIKE.match(text, opening.end()):
        return
    if not _ASKS.search(text, max(end - 100, 0), start):
        return
    stop = min(text.index("\0", start), start + _LONGEST)
    if role == "name":
        names.read_answer(scan, opening.end(), is_brief=stop - start < 30)
    elif role not in _ANYWHERE:
        values.read_unquoted(scan, opening.end(), role)
    else:
        for match in _ANYWHERE[role].finditer(text, start, stop):
            if role == "postcode" or match.start() == opening.end() or not _RECENT.search(match[0]):
                scan.add(*match.span(), role)
    scan.read_to = read_to


CUES = [cue for role, asked in _QUESTIONS.items() for cue in phrases(asked, _read, role, end="")]
