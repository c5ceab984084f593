"""OTLP attribute values as Python values."""

import base64
import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

from replaygate.ingest.reading.media import MEDIA_MARKS
from replaygate.schemas.jsontext import dumps

_REPEATED = {"gen_ai.input.messages", "gen_ai.output.messages", "gen_ai.system_instructions", "gen_ai.tool.definitions"}
_LEAST_CODE, _GREATEST_EXACT = 10_000, 2**53
_MOST_FIELDS_OF_MEDIA = 16


def attributes_of(pairs: Sequence[KeyValue]) -> dict[str, Any]:
    return {pair.key: (value := pair.value).string_value or value_of(value, pairs) for pair in pairs[:]}


def value_of(value: AnyValue, siblings: Sequence[KeyValue] = ()) -> Any:
    match value.WhichOneof("value"):
        case "kvlist_value":
            return attributes_of(value.kvlist_value.values)
        case "array_value":
            return [item.string_value or value_of(item) for item in value.array_value.values[:]]
        case None:
            return None
        case "bytes_value":
            return _text_of(value.bytes_value, siblings)
        case "double_value":
            if (number := value.double_value).is_integer() and _LEAST_CODE <= number <= _GREATEST_EXACT:
                return int(number)  # It may be an id, which the scrubber would not know with a fraction.
            return number if math.isfinite(number) else str(number)
        case field:
            return getattr(value, field)


def _text_of(content: bytes, siblings: Sequence[KeyValue]) -> str:
    """Base64 would hide a text from the scrubber. Media needs it, to be sent again."""
    if len(siblings) > _MOST_FIELDS_OF_MEDIA or MEDIA_MARKS.isdisjoint(pair.key for pair in siblings):
        with suppress(UnicodeDecodeError):
            return content.decode()
    return base64.b64encode(content).decode()


class Values:
    """Converts once each structured message or tool that the records of a trace repeat."""

    def __init__(self) -> None:
        self._items: dict[bytes, str] = {}
        self._latest: dict[str, tuple[bytes, list[str]]] = {}

    def attributes(self, pairs: Sequence[KeyValue]) -> dict[str, Any]:
        """Like `attributes_of`, but a structured list of messages or tools becomes JSON text."""
        return {
            pair.key: (value := pair.value).string_value or value.int_value or self._other(pair.key, value)
            for pair in pairs[:]
        }

    def _other(self, key: str, value: AnyValue) -> Any:
        if key not in _REPEATED or not value.HasField("array_value"):
            return value_of(value)
        whole, (before, texts) = value.array_value.SerializeToString(), self._latest.get(key, (b"", []))
        # A list is encoded item after item, so one that begins with the same bytes begins with the same items.
        texts = texts.copy() if whole.startswith(before) else []
        for item in value.array_value.values[len(texts) :]:
            if (text := self._items.get(encoded := item.SerializeToString())) is None:
                text = self._items[encoded] = dumps(value_of(item))
            texts.append(text)
        self._latest[key] = whole, texts
        return f"[{','.join(texts)}]"
