"""Checks that the amounts, dates and identifiers in an answer come from what the model was given."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from functools import lru_cache
from itertools import accumulate, combinations
from typing import NamedTuple

from replaygate.schemas.messages import Message
from replaygate.scoring.mentions import Kind, Mention, Spellings, mentions_in, plain_code

_MONEY_FIELD = re.compile(
    r'(amount|balance|charge|cost|credit|discount|fare|fee|price|refund|shipping|tax|total)\w{0,20}\\*"?: ?\\*"?'
    r"-?(\d{1,15}(?:\.\d+)?)",
    re.IGNORECASE,
)
_LOOSE_CODE = re.compile(r"\b(?=(\w[\w-]{3,40}|[A-Za-z]{2,4} \d{2,12})\b)")
_LOOSE_DAY = re.compile(r"\b(\d\d?)/(\d\d?)\b|\b(\d\d?)(?:st|nd|rd|th)\b|\d(?:-|\u2013| (?:to|and|or) )(\d\d?)\b(?!-)")
_PERCENT = re.compile(r"(?<![\d.])(\d{1,3}(?:\.\d+)?) ?(?:%|percent)")
_COUNTS = {"both": 2, "twice": 2} | {w: n for n, w in enumerate("two three four five six seven eight nine".split(), 2)}
_NAMES_AN_ID = re.compile(r"(?:#|_|\b(?:id|number|code|reference|ticket|order|invoice)(?: is)?[: *]+)$", re.IGNORECASE)
_WITH_CENTS = re.compile(r"\d[\d,]*\d\.\d\d(?![\d%]|\.\d| ?(?:%|percent|[a-zA-Z]?[gmlsB]\b|hours|miles|lbs))")
_MEASURE = re.compile(r"\d+(?:[KMGT]B|[KMG]?HZ|M?AH|[MK][GLMW]|CM|FT|LBS?|OZ|MP|PSI|RPM|-[A-Z]{3,})|[QH]\d-?\d{4}")
_EXAMPLE = re.compile(r"\b(?:e\.g\.|for example|for instance|looks like)[\s,:#<*`'\"]*$", re.IGNORECASE)
_BOUND = re.compile(r"\b(?:under|below|over|above|less than|more than) $")
_WORD = re.compile(r"[^\W\d_]+")
# Among more operands than this, some sum would match any amount by chance.
_FEW_OPERANDS, _MOST_OPERANDS = 6, 24


class _Known(NamedTuple):
    readings: frozenset[Hashable]
    years: frozenset[int]
    money: tuple[float, ...]
    totals: frozenset[float]


def ungrounded(
    answer: str,
    sources: Sequence[Message],
    kinds: Sequence[Kind] = ("amount", "date", "id"),
    reference: Message | None = None,
    spellings: Spellings | None = None,
) -> list[Mention]:
    """The facts in the answer that no source holds, and that simple arithmetic does not give."""
    mentions = [_in_context(mention, answer) for mention in _respelled(answer, spellings)]
    open_ = [mention for mention in mentions if mention.kind in kinds and not _claims_nothing(mention, answer)]
    everything = [*sources, reference] if reference else list(sources)
    # Most facts in a call are tokens, which a plain search finds without reading all that a source holds.
    open_ = [mention for mention in open_ if not _is_token_in(mention.text, everything)]
    for source in reversed(everything):
        if not open_:
            break
        known = _known(source)
        open_ = [mention for mention in open_ if not _holds(known, mention)]
    if any(mention.kind == "date" for mention in open_):
        knowns = list(map(_known, everything))
        open_ = [mention for mention in open_ if not (mention.kind == "date" and _date_follows(mention, knowns))]
    if any(mention.kind == "amount" for mention in open_):
        open_ = _underived(open_, mentions, answer, list(map(_known, everything)), reference)
    return open_


def contradictions(answer: str, reference: str, spellings: Spellings | None = None) -> list[tuple[Mention, Mention]]:
    """Facts that stand, between the same words, in place of one of the reference's. The prompt may hold both."""
    said, recorded = _respelled(answer, spellings), _readable(reference)
    ours, theirs = (Counter(mention.readings for mention in own) for own in (said, recorded))
    gained, lost = ours - theirs, theirs - ours
    if not gained or not lost:
        return []
    slots = _by_slot(reference, recorded)
    return [
        (new, old)
        for slot, mentions in _by_slot(answer, said).items()
        if len(slots.get(slot, ())) == len(mentions)
        for new, old in zip(mentions, slots[slot], strict=True)
        if new.readings in gained and old.readings in lost
        if new.readings.isdisjoint(old.readings) and not _is_rounded(new, old.readings)
    ]


def _is_token_in(text: str, sources: Sequence[Message]) -> bool:
    return "pii_" in text and any(text in part.content for source in sources for part in source.parts)


def _in_context(mention: Mention, text: str) -> Mention:
    """A bare number is an id after `#` or a word for one, and an amount if it has cents."""
    if mention.kind != "number":
        return mention
    if mention.text.isdecimal() and len(mention.text) >= 5 and _NAMES_AN_ID.search(_before(mention, text)):
        return mention._replace(kind="id")
    return mention._replace(kind="amount") if _WITH_CENTS.match(text, mention.start) else mention


def _claims_nothing(mention: Mention, text: str) -> bool:
    """An example of a format, a size that looks like a code, nothing to pay, or a round bound."""
    if mention.kind == "id":
        return bool(_MEASURE.fullmatch(mention.text) or _EXAMPLE.search(_before(mention, text)))
    if mention.kind == "amount":
        is_round = re.fullmatch(r"\D*\d\d?,?0+", mention.text)
        return mention.readings == {0} or bool(is_round and _BOUND.search(_before(mention, text)))
    return bool(_EXAMPLE.search(_before(mention, text)))


def _before(mention: Mention, text: str) -> str:
    return text[max(mention.start - 24, 0) : mention.start]


def _respelled(text: str, spellings: Spellings | None) -> list[Mention]:
    if not spellings:
        return _readable(text)
    return [m._replace(readings=spellings[m.text]) if m.text in spellings else m for m in _readable(text)]


@lru_cache(maxsize=2048)
def _readable(text: str) -> list[Mention]:
    return list(mentions_in(text))


def _by_slot(text: str, mentions: list[Mention]) -> dict[Hashable, list[Mention]]:
    """By their kind, the three words before them, and what comes next."""
    slots: dict[Hashable, list[Mention]] = {}
    for mention in mentions:
        before = _WORD.findall(re.sub(r"pii_\w+", "id", text[max(mention.start - 80, 0) : mention.start].lower()))
        after = re.findall(r"\w+|[.\n+=]", text[mention.end : mention.end + 20].lower())
        if len(before) >= 2:
            slots.setdefault((mention.kind, *before[-3:], *after[:1]), []).append(mention)
    return slots


@lru_cache(maxsize=16384)
def _known(message: Message) -> _Known:
    """A source is read generously: users type ids in lower case, and tools give amounts as bare numbers."""
    text = re.sub(r"\\[nt]", " ", "\n".join(part.content for part in message.parts))
    mentions = list(mentions_in(text))
    readings = {reading for mention in mentions for reading in mention.readings}
    readings |= {float(piece) for m in mentions if m.text.count(",") and m.kind == "number" for piece in _pieces(m)}
    readings |= {plain_code(code) for code in set(_LOOSE_CODE.findall(text)) if not code.isalpha()}
    readings |= set(map(float, re.findall(r"(?<!\d)\d{5,15}(?!\d)", text)))
    if message.role != "tool":
        for first, second, ordinal, last in _LOOSE_DAY.findall(text):
            readings |= {(int(first), int(second)), (int(second), int(first))} if first else {(0, int(ordinal or last))}
    fields = defaultdict(list)
    for key, digits in _MONEY_FIELD.findall(text):
        fields[key].append(float(digits))
    amounts = [value for m in mentions if m.kind == "amount" for value in _floats(m.readings)]
    return _Known(
        frozenset(readings),
        frozenset(mention.year for mention in mentions if mention.year),
        tuple(amounts + [value for values in fields.values() for value in values]),
        frozenset(round(sum(values), 2) for values in fields.values()),
    )


def _pieces(mention: Mention) -> list[str]:
    """In compact JSON, 105,102 may be two numbers."""
    return [piece for piece in mention.text.split(",") if piece.count(".") < 2]


def _holds(known: _Known, mention: Mention) -> bool:
    return not mention.readings.isdisjoint(known.readings) and (mention.year is None or mention.year in known.years)


def _date_follows(date: Mention, knowns: list[_Known]) -> bool:
    """From a day in one message and a year or month in another."""
    years = {year for known in knowns for year in known.years}
    days = {reading for known in knowns for reading in known.readings if isinstance(reading, tuple)}
    if date.year and years and date.year not in years:
        # A date of birth is a token in the sources, so another spelling of it cannot be checked.
        return date.year < min(years) - 1 and date.readings.isdisjoint(days)
    months = {month for month, _ in days}
    return any(
        reading in days or (isinstance(reading, tuple) and (0, reading[1]) in days and reading[0] in months)
        for reading in date.readings
    )


def _underived(
    open_: list[Mention], mentions: list[Mention], answer: str, knowns: list[_Known], reference: Message | None
) -> list[Mention]:
    """An amount may be a total of one source, in cents there, rounded, or worked out from the answer's own."""
    given = {value for known in knowns for value in known.money}
    totals = {value for known in knowns for value in known.totals}
    derived = totals | {value / 100 for value in given if value % 100}
    for known in knowns:
        if len(known.money) <= _FEW_OPERANDS:
            derived |= _worked_out(list(known.money), set(), set())
            # With cents, a sum of any few hardly ever matches by chance.
            sums = (round(sum(some), 2) for size in (3, 4, 5) for some in combinations(known.money, size))
            derived |= {total for total in sums if total % 1}
    counts = {value for m in mentions if m.kind == "number" for value in _floats(m.readings) if 1 < value <= 99}
    counts |= {_COUNTS[word] for word in _WORD.findall(answer.lower()) if word in _COUNTS}
    percents = set(map(float, _PERCENT.findall(answer)))
    recorded = list(_known(reference).money) if reference else []
    while True:
        unsettled = set(open_)
        settled = [max(_floats(m.readings)) for m in mentions if m.kind == "amount" and m not in unsettled]
        derived |= _worked_out(settled, counts, percents) | _worked_out(recorded, counts, percents)
        for others in (totals, recorded):
            if len(settled) * len(others) <= _MOST_OPERANDS:
                derived |= {round(value, 2) for a in settled for b in others for value in (a + b, abs(a - b))}
        left = [m for m in open_ if m.kind != "amount" or not _is_rounded(m, derived | given)]
        if len(left) == len(open_) or len(mentions) > 10 * _MOST_OPERANDS:
            return left
        open_ = left


def _worked_out(operands: list[float], counts: set[float], percents: set[float]) -> set[float]:
    sums = {total for at in range(min(len(operands), _MOST_OPERANDS)) for total in accumulate(operands[at:])}
    operands = operands[-_MOST_OPERANDS:]
    sums |= {value for a, b in combinations(operands, 2) for value in (a + b, abs(a - b))}
    scaled = {value for a in operands for count in counts for value in (a * count, a / count)}
    shares = {a * share / 100 for a in operands for p in percents for share in (p, 100 + p, 100 - p)}
    return {round(value, 2) for value in sums | scaled | shares}


def _is_rounded(mention: Mention, values: Iterable[Hashable]) -> bool:
    """Whether it is one of the values, exactly or to the precision with which it is written."""
    if mention.kind not in ("amount", "number"):
        return False
    exact = _floats(values)
    scaled = mention.kind == "amount" and re.search(r"\d(?:[kKM]|bn)\b|illion|thousand", mention.text)
    digits = 2 if re.search(r"[.,]\d\d?(?!\d)", mention.text) else 0
    return any(
        abs(said - value) <= 0.05 * value if scaled else abs(said - value) <= 0.5 * 10**-digits
        for said in _floats(mention.readings)
        for value in exact
    )


def _floats(readings: Iterable[Hashable]) -> list[float]:
    return [reading for reading in readings if isinstance(reading, float)]
