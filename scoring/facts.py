"""Checks that the amounts, dates and identifiers in an answer come from what the model was given."""

import re
from functools import lru_cache

from replaygate.schemas.messages import Message
from replaygate.schemas.tokens import tokens_in

_NUMBER = r"\d+(?:,\d{3})*(?:\.\d+)?"
_AMOUNT = re.compile(rf"[$€£¥] ?({_NUMBER})|(?<![\w.,])({_NUMBER}) ?(?:USD|EUR|GBP|dollars|euros|€)")
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()
_MONTH = rf"({'|'.join(month.title() for month in _MONTHS)})[a-z]*\.?"
_ISO_DATE = re.compile(r"\b\d{4}-(\d\d)-(\d\d)")
_MONTH_FIRST = re.compile(rf"\b{_MONTH} (\d\d?)(?!\d)")
_DAY_FIRST = re.compile(rf"\b(\d\d?)(?:st|nd|rd|th)? (?:of )?{_MONTH}")
_CODE = re.compile(r"\b(?=[A-Z-]*\d)[A-Z][A-Z\d-]{3,}[A-Z\d]\b")


def ungrounded(answer: str, sources: list[Message]) -> list[str]:
    """The facts in the answer that no source holds."""
    amounts = {_plain(a or b) for a, b in _AMOUNT.findall(answer)}
    claimed = amounts | _other_facts(answer)
    for source in sources:
        claimed -= _facts_in(source)
    return sorted(claimed)


@lru_cache(maxsize=4096)
def _facts_in(message: Message) -> frozenset[str]:
    text = "\n".join(part.content for part in message.parts)
    return frozenset(map(_plain, re.findall(_NUMBER, text) + re.findall(r"\d+", text))) | _other_facts(text)


def _other_facts(text: str) -> set[str]:
    dates = [(int(month), int(day)) for month, day in _ISO_DATE.findall(text)]
    named = _MONTH_FIRST.findall(text) + [(month, day) for day, month in _DAY_FIRST.findall(text)]
    dates += [(_MONTHS.index(month.lower()) + 1, int(day)) for month, day in named]
    spelled = {f"{_MONTHS[month - 1].title()} {day}" for month, day in dates if 1 <= month <= 12}
    return spelled | tokens_in(text) | set(_CODE.findall(text))


def _plain(number: str) -> str:
    number = number.replace(",", "")
    return number.rstrip("0").rstrip(".") if "." in number else number
