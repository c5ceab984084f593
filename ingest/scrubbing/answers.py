"""Finds the bare answer to a question that was just asked: `Your date of birth?` `It's 3 May 1980.`"""

import re
from collections.abc import Iterable, Sequence
from itertools import chain, groupby, islice, pairwise

from replaygate.ingest.scrubbing import names, values
from replaygate.ingest.scrubbing.scan import TAKEN, Scan, phrases
from replaygate.schemas.dates import DATE

_QUESTIONS = {
    "name": """your name|his name|her name|their name|need a name|what name|which name|full name|first name|last name
        |surname|who am i speaking""",
    "birth_date": "date of birth|birth date|birthdate|your birthday|you born|they born|he born|she born|your dob",
    "postcode": "zip code|your zip|postal code|postcode",
    "phone": "phone number|mobile number|contact number|your number|best number",
    "address": """your address|which address|what address
        |new address|shipping address|delivery address|billing address|home address""",
    "national_id": "social security|your ssn|passport number",
    "id": """account number|order number|order id|user id|customer id|customer number|member id|member number
        |your username|your user name|your login|policy number|claim number|reservation id|booking reference
        |confirmation number|confirmation code|last four|last 4|tracking number|reference number|case number
        |ticket number""",
    "secret": "your pin|your password|verification code|security code|digit code",
}
_ASKS = re.compile(r"(?i)please|need|provide|enter")
_USERS_LINE = re.compile(r"\n(?:Human|User|Customer|Caller|human|user): ")
_WRAPPING = re.compile(
    r"(?:<\w+>\s*+"
    r"""|\{[^\0]{0,100}?["'](?:answer|text|message|input(?:\.value)?|content|response|reply)["']: ?["'])?"""
)
_FILLER = (
    "sure|yes|yeah|yep|ok|okay|oh|of course|certainly|thanks|hi|it['\u2019]?s|it is|that's|that is|that would be"
    "|it should be|here it is|here you go|i think|i'm|i am|and"
)
_ITEM = re.compile(rf"""(?:[\s,;.!:*#-]++|\d[.)] |(?i:{_FILLER})\b|(?!)){{0,12}}+([^,;\n\0"<]++)""")
_CODE_LIKE = re.compile(r"[^\s\0]{0,30}?[\d_]|[A-Z]{2}")
_ONE_WORD = re.compile(r"""([^\s\0"<]{4,64}+)(?<![.?])(?=[\0"<\n])""")
_ANYWHERE = {
    "birth_date": DATE,
    "postcode": re.compile(rf"(?<![\w$#.-])(?:{values.POSTCODE}(?![.,]?\d)|[a-z]{{1,2}}\d[a-z\d]? \d[a-z]{{2}}\b)"),
}
_RECENT = re.compile(r"20[2-9]\d")
_LONGEST_QUESTION, _LONGEST_ANSWER, _LONGEST_ASIDE, _LONGEST_REPEATED = 2000, 120, 50, 2000
_MOST_TURNS, _MOST_ITEMS = 4, 4


def in_dialogue(spoken: Sequence[str], *others: Iterable[str]) -> list[str]:
    """The texts in an order that puts each after the one that it answers. An empty text ends a dialogue.

    Each comes once, unless a question is asked again or an answer given again.
    """
    once, turns, again = dict.fromkeys(spoken), [text for text, _ in groupby(spoken)], []
    if len(turns) > len(once):
        adjacent = set(pairwise(once))
        for pair in dict.fromkeys(pairwise(turns)):
            if pair not in adjacent and sum(map(len, pair)) < _LONGEST_REPEATED:
                again += [*pair, ""]
    return [*again, *dict.fromkeys(chain(once, [""], *others))]


def _read(scan: Scan, end: int, role: str) -> None:
    """A question stays open over a few asides, such as `One moment` or a tool's call."""
    text, read_to = scan.text, scan.read_to
    stop, start = _end_of_turn(text, end)
    if not start or (start, role) in scan.answered:
        return
    question = text[max(end - 100, 0) : stop]
    if "?" not in question and not _ASKS.search(question):
        return
    scan.answered.add((start, role))
    for _ in range(_MOST_TURNS):
        stop, following = _end_of_turn(text, start)
        if stop == start or _read_answer(scan, start, min(stop, start + _LONGEST_ANSWER), role):
            break
        is_aside = text[start] in "<{" or (stop - start < _LONGEST_ASIDE and "?" not in text[start:stop])
        if not following or not is_aside:
            break
        start = following
    scan.read_to = read_to


def _end_of_turn(text: str, at: int) -> tuple[int, int]:
    """Where it ends, and where the next text or the user's next line of a transcript begins; 0 if that is far."""
    end = text.find("\0", at, at + _LONGEST_QUESTION)
    stop = end if end >= 0 else at + _LONGEST_QUESTION
    return line.span() if (line := _USERS_LINE.search(text, at, stop)) else (stop, end + 1)


def _read_answer(scan: Scan, start: int, stop: int, role: str) -> bool:
    """Whether the text answers, or did so before it was scrubbed."""
    text, count = scan.text, len(scan.found) + len(scan.guesses)
    wrapping = _WRAPPING.match(text, start)
    assert wrapping is not None
    if text[start := wrapping.end()] in "{[":
        return False
    items = [item.start(1) for item in islice(_ITEM.finditer(text, start, stop), _MOST_ITEMS)]
    if role in _ANYWHERE:
        for match in _ANYWHERE[role].finditer(text, start, stop):
            if role == "postcode" or match.start() in items[:1] or not _RECENT.search(match[0]):
                scan.add(*match.span(), role)
    elif role in ("secret", "id") and (word := _ONE_WORD.match(text, start)) and _is_made_up(word[1], role):
        values.TAKERS[role](scan, *word.span(1))
    else:
        for at in items:
            if role == "name":
                names.read_answer(scan, at, is_brief=stop - start < 30)
            elif (role == "address" and at == items[0]) or _CODE_LIKE.match(text, at):
                # Further on, a year or an amount is likelier than a short id.
                values.read_unquoted(scan, at, "record" if role == "id" and at != items[0] else role)
    return len(scan.found) + len(scan.guesses) > count or any(text[at] == TAKEN for at in items)


def _is_made_up(word: str, role: str) -> bool:
    """A password or a user name that has no digit to tell it by."""
    if role == "id":
        return word.islower() and word.replace(".", "").isalpha() and not names.is_other_word(word)
    return not word.isdigit() and not names.has_common_word(word.rstrip("!"))


CUES = [cue for role, asked in _QUESTIONS.items() for cue in phrases(asked, _read, role, end="")]
