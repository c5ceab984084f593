"""Finds values that are known only by a keyed hash: credentials, which are not kept, and what was forgotten."""

import re
from collections.abc import Collection, Iterable

from msgspec.structs import replace

from replaygate.ingest.scrubbing.names import is_other_word
from replaygate.schemas.dates import DATE
from replaygate.schemas.shapes import likeness, likeness_in
from replaygate.schemas.tokens import Identifier, token_for

_CHUNK = re.compile(r"""[^\s\0"`,:;=()\[\]{}<>]++""")
_WORD = re.compile(r"[^\W_]++")
_MOST_WORDS = 6


def recalled(text: str, known: Iterable[Identifier], key: bytes) -> dict[str, str]:
    """Each such value that stands in the text, with its kind. Whatever could be one is hashed."""
    if not (lost := [identifier for identifier in known if identifier.value is None]):
        return {}
    kinds: dict[str, str] = {}
    erased = _likenesses(lost)
    for kind in {identifier.kind for identifier in lost} - {"secret"}:
        kinds |= {value: kind for value in _candidates(text, kind) if likeness(value, kind, key) in erased}
    if secrets := {identifier.token for identifier in lost if identifier.kind == "secret"}:
        kinds |= {value: "secret" for value in _candidates(text, "secret") if token_for(value, key) in secrets}
    return kinds


def still_forgotten(found: Collection[Identifier], known: Iterable[Identifier]) -> dict[str, Identifier]:
    """What was forgotten stays so, even if it turns up again in its conversation, and in another spelling."""
    erased = _likenesses(identifier for identifier in known if identifier.value is None)
    return {i.token: replace(i, value=None) for i in found if _likenesses([i]) & erased} if erased else {}


def _likenesses(identifiers: Iterable[Identifier]) -> set[str]:
    return {likeness_in(identifier.shape) for identifier in identifiers} - {""}


def _candidates(text: str, kind: str) -> set[str]:
    if kind == "birth_date":
        return {date[0] for date in DATE.finditer(text)}
    chunks = {chunk for chunk in set(_CHUNK.findall(text)) if not (chunk.isalpha() and is_other_word(chunk.lower()))}
    bare = {chunk.strip(".!?*'#") for chunk in chunks}
    if kind == "secret":
        return chunks | bare
    if kind in ("name", "email"):
        return bare.union(_WORD.findall(text))
    words = [word.span() for word in _WORD.finditer(text)]
    return bare.union(text[start:end] for at, (start, _) in enumerate(words) for _, end in words[at : at + _MOST_WORDS])
