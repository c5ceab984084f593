"""Saves a protobuf request that one span would spoil, since the parser takes all of a request or none.

Exporters in some languages cut long texts in the middle of a character; such a text gets U+FFFD there. A record
that is nested too deeply or is not protobuf becomes an empty one, and so is rejected alone.
"""

from typing import Any

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError, Message
from google.protobuf.unknown_fields import UnknownFieldSet

_VARINT, _FIXED64, _DELIMITED, _FIXED32 = 0, 1, 2, 5
_RECORDS = ("spans", "log_records")
_DEEPEST = 100


def salvaged(kind: type[Message], body: bytes) -> bytes:
    """Raises DecodeError if the fault lies outside any text or record."""

    def parses(content: bytes, path: tuple[int, ...]) -> bool:
        try:
            kind.FromString(enclosed(content, path))
        except DecodeError:
            return False
        return True

    def mended(descriptor: Any, content: bytes, path: tuple[int, ...]) -> bytes:
        if len(path) > _DEEPEST:
            raise DecodeError
        pieces = []
        fields: Any = UnknownFieldSet(Empty.FromString(content))
        for found in fields:
            number, data = found.field_number, found.data
            if (field := descriptor.fields_by_number.get(number)) is None:
                if found.wire_type != _DELIMITED:  # One that is delimited may hold records under an obsolete number.
                    continue
            elif found.wire_type == _DELIMITED and field.type == field.TYPE_STRING:
                data = data.decode(errors="replace").encode()
            elif found.wire_type == _DELIMITED and field.message_type and not parses(data, inner := (*path, number)):
                data = (record if field.name in _RECORDS else mended)(field.message_type, data, inner)
            pieces.append(_field(number, found.wire_type, data))
        return b"".join(pieces)

    def record(descriptor: Any, content: bytes, path: tuple[int, ...]) -> bytes:
        try:
            content = mended(descriptor, content, path)
        except DecodeError:
            return b""
        return content if parses(content, path) else b""

    return mended(kind.DESCRIPTOR, body, ())


def enclosed(content: bytes, path: tuple[int, ...]) -> bytes:
    """A message that holds the content under these field numbers, the outermost first."""
    for number in reversed(path):
        content = _field(number, _DELIMITED, content)
    return content


def _field(number: int, wire_type: int, data: Any) -> bytes:
    tag = _varint(number << 3 | wire_type)
    if wire_type == _DELIMITED:
        return b"".join((tag, _varint(len(data)), data))
    if wire_type == _VARINT:
        return tag + _varint(data)
    if wire_type in (_FIXED64, _FIXED32):
        return tag + int(data).to_bytes(8 if wire_type == _FIXED64 else 4, "little")
    raise DecodeError


def _varint(number: int) -> bytes:
    digits = bytearray()
    while number > 127:
        digits.append(number & 127 | 128)
        number >>= 7
    return bytes(digits) + bytes([number])
