r"""Tokens: what stands in the store and in suites where an identifier stood.

A token is `<pii_` + 16 hex digits of the value's HMAC + `>`. Inside JSON text a value may be spelled with
escapes, or as a bare number. The token then escapes one of its own brackets, so that it still decodes to the
one token of that value, and `restore` knows which spelling to give back:

    "Zo\u00eb"  ->  "\u003cpii_...>"        'N\'Diaye'  ->  '\x3cpii_...>'        4711  ->  "<pii_...\u003e"

In a URL, a percent-encoded value becomes `%3Cpii_...>`.
"""

import hmac
import json
import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from urllib.parse import quote as percent_encoded

from msgspec import Struct

TOKEN = re.compile(r"<pii_[0-9a-f]{16}>")
REMOVED = "<secret>"
"""Stands where a credential stood. Nothing restores it."""
_PLAIN = re.compile(f"({TOKEN.pattern})")
_DIGITS = re.compile(r"pii_([0-9a-f]{16})")
_SPELLED = re.compile(
    r"""(?<!\\)(?P<quote>\\*+["'])<pii_(?P<number>[0-9a-f]{16})\\++(?:u003e|x3e)(?P=quote)"""
    r"""|(?:<|(?P<url>%3C)|(?<!\\)(?P<slashes>\\++)(?P<style>u003c|u003C|x3c))pii_(?P<digits>[0-9a-f]{16})>"""
)
_ESCAPERS: dict[str, Callable[[str], str]] = {
    "u003c": lambda value: json.dumps(value)[1:-1],
    "u003C": lambda value: json.dumps(value, ensure_ascii=False)[1:-1],
    "x3c": lambda value: repr(value + '"')[1:-2],
}
MAX_ESCAPE_DEPTH = 5


class Identifier(Struct, frozen=True, omit_defaults=True, gc=False):
    token: str
    kind: str
    shape: str
    value: str | None = None
    """None in a suite, without the key, and once it is forgotten."""


def token_for(value: str, key: bytes) -> str:
    mac = _keyed(key).copy()
    mac.update(value.encode(errors="surrogatepass"))
    return f"<pii_{mac.hexdigest()[:16]}>"


def tokens_in(text: str) -> set[str]:
    return {f"<pii_{digits}>" for digits in set(_DIGITS.findall(text))}


def values_by_token(identifiers: Iterable[Identifier]) -> dict[str, str]:
    return {identifier.token: identifier.value for identifier in identifiers if identifier.value is not None}


def spelled_like(token: str, value: str, spelling: str) -> str | None:
    """The token, escaped as `spelling` escapes the value; None if no encoder that we know spells it so."""
    if spelling == value:
        return token
    if spelling == percent_encoded(value, safe="", errors="replace"):
        return "%3C" + token[1:]
    for depth in range(MAX_ESCAPE_DEPTH):
        for style in _ESCAPERS:
            if _escaped(value, style, depth) == spelling:
                return "\\" * (1 << depth) + style + token[1:]
    return None


def as_number(token: str, quote: str) -> str:
    """The token in place of a bare number, among strings that are delimited by `quote`."""
    escape = "\\" * len(quote) + "u003e"  # Python reads it too, and a repr may stand within JSON.
    return f"{quote}{token[:-1]}{escape}{quote}"


def restore(text: str, values: Mapping[str, str]) -> str:
    """Put each token's value back as it was spelled. Tokens without a value stay."""

    def value_of(match: re.Match[str]) -> str:
        value = values.get(f"<pii_{match['number'] or match['digits']}>")
        if value is None:
            return match[0]
        if match["url"]:
            return percent_encoded(value, safe="", errors="replace")
        if not match["slashes"]:
            return value
        # The lowest set bit is the token's own escape; any backslashes before it belong to the text.
        slashes = len(match["slashes"])
        own = slashes & -slashes
        return "\\" * (slashes - own) + _escaped(value, match["style"], own.bit_length() - 1)

    if "pii_" not in text:
        return text
    # Nearly all tokens are spelled plainly, and splitting at those takes a fifth of the time.
    pieces = _PLAIN.split(text)
    pieces[1::2] = map(values.get, tokens := pieces[1::2], tokens)
    restored = "".join(pieces)
    return _SPELLED.sub(value_of, text) if "pii_" in restored else restored


@lru_cache(maxsize=8)
def _keyed(key: bytes) -> hmac.HMAC:
    """Copying this is several times quicker than setting the key up."""
    return hmac.new(key, digestmod="sha256")


def _escaped(value: str, style: str, depth: int) -> str:
    value = _ESCAPERS[style](value)
    for _ in range(depth):
        value = _ESCAPERS["u003C"](value)
    return value
