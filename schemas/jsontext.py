"""JSON as text, which is how arguments, results and attributes are kept."""

import hashlib
from typing import Any

import msgspec

_encode = msgspec.json.Encoder().encode
_encode_sorted = msgspec.json.Encoder(order="sorted").encode
_decode = msgspec.json.Decoder().decode


def dumps(value: Any) -> str:
    return _encode(value).decode()


def canonical(value: Any) -> str:
    """One spelling for equal values, whatever the order of their keys."""
    return _encode_sorted(value).decode()


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else dumps(value)


def parsed(text: str) -> Any:
    """The value that the text spells, or the text itself if it is not JSON."""
    try:
        return _decode(text)
    except (ValueError, RecursionError):
        return text


def content_hash(value: Any) -> str:
    return hashlib.sha256(_encode_sorted(value)).hexdigest()[:12]
