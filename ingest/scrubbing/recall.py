"""Finds values that are known only by their token: credentials, which are not kept, and what was forgotten."""

import re
from collections.abc import Iterable

from msgspec.structs import replace

from replaygate.ingest.scrubbing.names import is_other_word
from replaygate.schemas.tokens import Identifier, token_for

_CHUNK = re.compile(r"""[^\s\0"`,:;=()\[\]{}<>]++""")
_WORD = re.compile(r"[^\W_]++")
_MOST_CHUNKS = 6


def recalled(text: str, known: Iterable[Identifier], key: bytes) -> dict[str, Identifier]:
    """Each such value that stands in the text, found by hashing whatever could be one."""
    wanted = {identifier.token: identifier for identifier in known if identifier.value is None}
    if not wanted:
        return {}
    candidates = {
        chunk for chunk in set(_CHUNK.findall(text)) if not (chunk.isalpha() and is_other_word(chunk.lower()))
    }
    if any(identifier.kind != "secret" for identifier in wanted.values()):
        candidates |= _phrases(text)
    candidates |= {candidate.strip(".!?*'") for candidate in candidates}
    return {value: wanted[token] for value in candidates if (token := token_for(value, key)) in wanted}


def still_forgotten(found: Iterable[Identifier], known: Iterable[Identifier]) -> dict[str, Identifier]:
    """What was forgotten stays so, even if it turns up again in its conversation, and in another spelling."""
    erased = {_likeness(identifier) for identifier in known if identifier.value is None} - {""}
    return {i.token: replace(i, value=None) for i in found if _likeness(i) in erased} if erased else {}


def _likeness(identifier: Identifier) -> str:
    return identifier.shape.partition("~")[2]


def _phrases(text: str) -> set[str]:
    """Dates and addresses have several words, and a name may be typed in any case."""
    spans = [chunk.span() for chunk in _CHUNK.finditer(text)]
    runs = {text[start:end] for at, (start, _) in enumerate(spans) for _, end in spans[at : at + _MOST_CHUNKS]}
    return runs | {spelling for word in set(_WORD.findall(text)) for spelling in (word, word.title(), word.upper())}
