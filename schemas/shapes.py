"""The shape of an identifier, and made-up values of that shape for a model to see."""

import random
import re
import string
from collections.abc import Iterable

from replaygate.schemas.tokens import Identifier

_ALPHABETS = {"9": string.digits, "A": string.ascii_uppercase, "a": string.ascii_lowercase}
_SERIES_PREFIX = re.compile(r"[A-Z]{2,4}[-_](?=\d)")


def shape_of(value: str, kind: str) -> str:
    """Digits become 9 and letters A or a. The prefix of an id series is kept in braces: `{ORD-}99999`."""
    prefix = match[0] if kind == "id" and (match := _SERIES_PREFIX.match(value)) else ""
    mask = "".join(
        "9" if c.isdigit() else "A" if c.isupper() else "a" if c.isalpha() else c for c in value[len(prefix) :]
    )
    return f"{{{prefix}}}{mask}" if prefix else mask


def stand_ins(identifiers: Iterable[Identifier], text: str) -> dict[str, str]:
    """A made-up value for each token: the same on every run, distinct, and not already in the text."""
    chosen: dict[str, str] = {}
    for identifier in sorted(identifiers, key=lambda identifier: identifier.token):
        rng = random.Random(identifier.token)
        shape = identifier.shape
        while (value := _draw(shape, rng)) in text or value in chosen.values():
            shape += "9" if rng.random() < 0.05 else ""
        chosen[identifier.token] = value
    return chosen


def _draw(shape: str, rng: random.Random) -> str:
    prefix, _, mask = shape[1:].partition("}") if shape.startswith("{") else ("", "", shape)
    return prefix + "".join(rng.choice(_ALPHABETS.get(c, c)) for c in mask)
