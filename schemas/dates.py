"""Dates of birth, in the ways that people write them."""

import re
from contextlib import suppress
from datetime import date
from functools import lru_cache

MONTHS = "January February March April May June July August September October November December".split()
_MONTH = rf"(?i:(?:{'|'.join(month[:3] for month in MONTHS)})[a-z]{{0,6}}\.?)"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
DATE = re.compile(
    rf"(?<!\d)(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d{{4}}|\d\d)"
    rf"|\b{_MONTH} {_DAY},? \d{{4}}|{_DAY}\.?[ -](?:of )?{_MONTH},?[ -]\d{{4}}|(?:19|20)\d{{6}})(?!\d)"
)
FIELD = re.compile(r"\d+|[A-Za-z]{3,}")


@lru_cache(maxsize=4096)
def readings(text: str) -> list[tuple[date, str]]:
    """Each day that the text may mean, with the order of its fields, such as `mdy`. 03/04/1990 has two."""
    fields = FIELD.findall(text)[:3]
    if len(text) == 8 and text.isdigit():
        fields = [text[:4], text[4:6], text[6:]]
    named = [at for at, field in enumerate(fields) if field.isalpha()]
    numbers = [int(field[:4]) if field.isdigit() else _month(field) for field in fields]
    days = []
    for order in ("ymd", "mdy", "dmy") if len(fields) == 3 else ():
        if named in ([], [order.index("m")]) and (order == "ymd") == (len(fields[0]) == 4 and fields[0].isdigit()):
            year, month, day = (numbers[order.index(letter)] for letter in "ymd")
            with suppress(ValueError):
                days.append((date(year if year > 99 else 1900 + year, month, day), order))
    return days


def _month(name: str) -> int:
    return next((number for number, month in enumerate(MONTHS, 1) if month[:3] == name[:3].title()), 0)
