"""JSON as text, which is how arguments, results and attributes are kept."""

import hashlib
import json
import re
from collections.abc import Iterator
from typing import Any

import msgspec

_encode = msgspec.json.Encoder().encode
_encode_sorted = msgspec.json.Encoder(order="sorted").encode
_decode = msgspec.json.Decoder().decode
_decode_exactly = msgspec.json.Decoder(float_hook=msgspec.Raw).decode
_split_object = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_split_array = msgspec.json.Decoder(list[msgspec.Raw]).decode
_ESCAPE = re.compile(r"(\\ud[89ab]..\\ud[c-f]..|\\[^u])|\\ud[89a-f]..", re.IGNORECASE)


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


def object_in(text: str | None) -> dict[str, Any]:
    """The object that the text spells. Empty if it spells anything else."""
    return value if isinstance(value := parsed(text or ""), dict) else {}


def leaves_of(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for own in value.values() if isinstance(value, dict) else value:
            yield from leaves_of(own)
    else:
        yield value


def unquoted(text: str) -> str:
    """The string that the text spells in JSON, or else the text itself."""
    return value if isinstance(value := parsed(text), str) else text


def as_recorded(text: str) -> Any:
    """Like `parsed`, but fractions keep their spelling, and what emitters write beyond JSON is accepted."""
    try:
        return _decode_exactly(text)
    except (ValueError, RecursionError):
        try:
            return lenient(text, parse_float=msgspec.Raw, parse_constant=msgspec.Raw)
        except (ValueError, RecursionError):
            return text


def lenient(text: str, **hooks: Any) -> Any:
    """Reads NaN and bare control characters too. Half a surrogate pair, which UTF-8 cannot hold, becomes U+FFFD."""
    return json.loads(_ESCAPE.sub(lambda match: match[1] or "\ufffd", text), strict=False, **hooks)


def members_of(text: str | msgspec.Raw) -> dict[str, msgspec.Raw] | None:
    """The members of a JSON object, each as it was spelled."""
    try:
        return _split_object(text)
    except (ValueError, RecursionError):
        return None


def items_of(text: str | msgspec.Raw) -> list[msgspec.Raw] | None:
    """The items of a JSON array, each as it was spelled."""
    try:
        return _split_array(text)
    except (ValueError, RecursionError):
        return None


def spelling(raw: msgspec.Raw) -> str:
    return str(raw, "utf-8")


def pointer_to(key: str) -> str:
    """The JSON pointer to a member of the outermost object."""
    return "/" + key.replace("~", "~0").replace("/", "~1")


def content_hash(value: Any) -> str:
    return hashlib.sha256(_encode_sorted(value)).hexdigest()[:12]
