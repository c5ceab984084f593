"""OTLP attribute values as Python values."""

import base64
import math
from collections.abc import Iterable
from typing import Any

from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

from replaygate.schemas.jsontext import dumps

_REPEATED = frozenset(("gen_ai.input.messages", "gen_ai.system_instructions", "gen_ai.tool.definitions"))


def attributes_of(pairs: Iterable[KeyValue]) -> dict[str, Any]:
    return {pair.key: (value := pair.value).string_value or value.int_value or value_of(value) for pair in pairs}


def value_of(value: AnyValue) -> Any:
    match value.WhichOneof("value"):
        case None:
            return None
        case "array_value":
            return [value_of(item) for item in value.array_value.values]
        case "kvlist_value":
            return attributes_of(value.kvlist_value.values)
        case "bytes_value":
            return base64.b64encode(value.bytes_value).decode()
        case "double_value":
            return value.double_value if math.isfinite(value.double_value) else str(value.double_value)
        case field:
            return getattr(value, field)


class Values:
    """Converts once each structured value that the records of a trace repeat."""

    def __init__(self) -> None:
        self._items: dict[bytes, str] = {}

    def attributes(self, pairs: Iterable[KeyValue]) -> dict[str, Any]:
        """Like `attributes_of`, but a structured list of messages or tools becomes JSON text."""
        return {
            (key := pair.key): (value := pair.value).string_value or value.int_value or self._other(key, value)
            for pair in pairs
        }

    def _other(self, key: str, value: AnyValue) -> Any:
        if key not in _REPEATED or not value.HasField("array_value"):
            return value_of(value)
        texts = []
        for item in value.array_value.values:
            if (text := self._items.get(encoded := item.SerializeToString())) is None:
                text = self._items[encoded] = dumps(value_of(item))
            texts.append(text)
        return f"[{','.join(texts)}]"
