"""Finds identifiers in decoded text: under telling keys, by their form, and by how prose introduces them."""

import re
from collections.abc import Iterator

from replaygate.schemas.config.scrub import ScrubConfig

_ID_KEYS = "(?:user|customer|account|order|booking|reservation|payment|refund|ticket|case|session|conversation)_?id"
_KEYS = {
    "id": f"{_ID_KEYS}|tracking",
    "name": "(?:first|last|full)_?name",
    "address": r"address\d?",
    "birth_date": "dob|date_of_birth",
}
_NAME = r"[^\W\d_a-z][^\W\d_]*(?:['-][^\W\d_a-z][^\W\d_]+)*"
_FORMS = {
    "email": r"(?<![\w.+-])([\w.+-]+@[\w-]+(?:\.[\w-]+)+)",
    "phone": r"(\+\d[\d -]{8,14}\d|\(\d{3}\) ?\d{3}-\d{4})",
    "card": r"\b(\d{4}(?:[ -]\d{4}){3})\b",
    "id": r"\b([A-Z]{2,4}-\d{4,}(?:-\d+)*)\b",
    "name": rf"(?:I'm|I am|[Tt]his is|name is|neighbou?r|Hi,|Hello,?) ({_NAME}(?: {_NAME})+)",
}


class Detector:
    def __init__(self, config: ScrubConfig) -> None:
        keys = {**_KEYS, "id": "|".join([_KEYS["id"], *map(re.escape, config.keys)])}
        keyed = {
            kind: rf"""(?i)["'](?:{key})["']: ?["']?([^"'{{}}\[\]]+?)(?:["']|[,}}](?! \w))"""
            for kind, key in keys.items()
        }
        self._patterns = [(kind, re.compile(p)) for kind, p in (*_FORMS.items(), *keyed.items())]

    def find(self, text: str) -> Iterator[tuple[str, str]]:
        """Each value with its kind. A name comes word by word, so that a first name alone has the same token."""
        for kind, pattern in self._patterns:
            for value in pattern.findall(text):
                if value != "null" and "pii_" not in value:
                    yield from ((word, kind) for word in (value.split() if kind == "name" else [value]))
