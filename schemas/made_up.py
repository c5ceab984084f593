"""Values that are nobody's, and that pass for their kind with a model, a schema and a checksum."""

import hashlib
import re
import string
from collections.abc import Callable, Iterator, Sequence
from datetime import date, timedelta
from functools import lru_cache
from itertools import count

from replaygate.schemas.dates import MONTHS

_ALPHABETS = {
    "9": string.digits,
    "A": string.ascii_uppercase,
    "a": string.ascii_lowercase,
    "x": "0123456789abcdef",
    "X": "0123456789ABCDEF",
}
_UUID = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx"
_SYLLABLES = (
    "Bel Cal Dar El Fen Gal Hal Jor Kel Lor Mar Nel Or Per Ros Sel Tal Val Wen Zar",
    "a e i o an en in or",
    "da din la lo mir na ra rek ric sa ton vin",
)
_AREA_CODES = "202 206 212 303 312 404 415 503 512 617 702 808".split()


class _Dice:
    """The same seed gives the same picks on every machine and in every version of Python."""

    def __init__(self, seed: str) -> None:
        self._bytes: Iterator[int] = (b for n in count() for b in hashlib.sha256(f"{seed} {n}".encode()).digest())

    def pick(self, choices: Sequence[str]) -> str:
        return choices[next(self._bytes) % len(choices)]

    def below(self, limit: int) -> int:
        return (next(self._bytes) << 8 | next(self._bytes)) % limit

    def fill(self, mask: str) -> str:
        return "".join([self.pick(_ALPHABETS[c]) if c in _ALPHABETS else c for c in mask])

    def name(self) -> str:
        return "".join([self.pick(syllables.split()) for syllables in _SYLLABLES])


@lru_cache(maxsize=16384)
def made_up(kind: str, prefix: str, mask: str, seed: str, longer_by: int = 0) -> str:
    """`longer_by` gives room when every value of the mask is in use."""
    dice = _Dice(seed)
    value = _MAKERS.get(kind, _code)(dice, prefix, mask)
    return value + dice.fill(("a" if kind == "name" else "9") * longer_by)


def _code(dice: _Dice, prefix: str, mask: str) -> str:
    code = dice.fill(mask)
    if mask.lower() == _UUID:
        return f"{prefix}{code[:14]}4{code[15:19]}{dice.pick('89')}{code[20:]}"
    if mask[:1] == "9" and code[0] < "3":  # Neither a leading zero, nor something that reads as a year.
        code = dice.pick("3456789") + code[1:]
    return prefix + code


def _cased(value: str, mask: str) -> str:
    return value.upper() if mask.isupper() else value.lower() if mask.islower() else value


def _name(dice: _Dice, prefix: str, mask: str) -> str:
    return _cased(dice.name(), mask)


def _email(dice: _Dice, prefix: str, mask: str) -> str:
    return _cased(f"{dice.name()}.{dice.name()}@example.com", mask)


def _address(dice: _Dice, prefix: str, mask: str) -> str:
    number = 100 + dice.below(900)
    return (
        f"Suite {number}"
        if mask == "unit"
        else f"{number} {dice.name()} {dice.pick(('Street', 'Road', 'Lane', 'Avenue'))}"
    )


def _with_digits(mask: str, digits: str) -> str:
    """The mask's 9s, filled from the right."""
    supply = iter(digits[-mask.count("9") :].rjust(mask.count("9"), "5"))
    return "".join([next(supply) if c == "9" else "x" if c.isalpha() else c for c in mask])


def _phone(dice: _Dice, prefix: str, mask: str) -> str:
    """From the ranges that North America and Britain keep for fiction, where the length allows."""
    american, british = f"1{dice.pick(_AREA_CODES)}55501{dice.fill('99')}", f"447700900{dice.fill('999')}"
    digits = mask.count("9")
    if prefix:  # The 0 that a number begins with within its country.
        return prefix + _with_digits(mask, british if digits > 9 else f"63998{dice.fill('9999')}")
    if digits == 12 or (digits == 11 and mask.startswith("+99 ")):
        return _with_digits(mask, british if digits == 12 else f"3363998{dice.fill('9999')}")
    return _with_digits(mask, american if digits < 12 else "4915" + dice.fill("9" * (digits - 4)))


def _card(dice: _Dice, prefix: str, mask: str) -> str:
    from stdnum import luhn

    if (length := mask.count("9")) < 12:
        return _code(dice, prefix, mask)
    body = ("37" if length == 15 else "4") + dice.fill("9" * length)
    return _with_digits(mask, body[: length - 1] + luhn.calc_check_digit(body[: length - 1]))


def _iban(dice: _Dice, prefix: str, mask: str) -> str:
    from stdnum.iso7064 import mod_97_10

    if not prefix or not mask.startswith("99"):
        return _code(dice, prefix, mask)
    account = dice.fill(mask[2:])
    return prefix + mod_97_10.calc_check_digits(re.sub("[^A-Za-z0-9]", "", account + prefix).upper()) + account


def _national_id(dice: _Dice, prefix: str, mask: str) -> str:
    if mask.count("9") == 9 and not any(map(str.isalpha, mask)):  # As a social security number may be.
        return _with_digits(mask, f"{300 + dice.below(366)}{10 + dice.below(90)}{1000 + dice.below(9000)}")
    return _code(dice, prefix, mask)


def _ip(dice: _Dice, prefix: str, mask: str) -> str:
    """From the ranges for documentation and for benchmarks."""
    if ":" in mask:
        return f"2001:db8::{dice.below(65536):x}:{dice.below(65536):x}"
    return f"198.{18 + dice.below(2)}.{dice.below(256)}.{1 + dice.below(254)}"


def _birth_date(dice: _Dice, prefix: str, mask: str) -> str:
    day = date(1950, 1, 1) + timedelta(dice.below(18_000))
    if "%" not in mask:
        return day.isoformat() if mask == "9999-99-99" or "a" in mask.lower() else _code(dice, prefix, mask)
    month = MONTHS[day.month - 1]
    fields = {"Y": day.year, "y": day.year % 100, "m": f"{day:%m}", "f": day.month, "d": f"{day:%d}", "e": day.day}
    return re.sub("%(.)", lambda match: str({**fields, "B": month, "b": month[:3]}[match[1]]), mask)


_MAKERS: dict[str, Callable[[_Dice, str, str], str]] = {
    "name": _name,
    "email": _email,
    "address": _address,
    "phone": _phone,
    "card": _card,
    "iban": _iban,
    "national_id": _national_id,
    "ip": _ip,
    "birth_date": _birth_date,
}
