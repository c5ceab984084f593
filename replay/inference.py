"""Infers tool definitions from recorded calls, for recordings that have none."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from replaygate.schemas.jsontext import dumps, object_in
from replaygate.schemas.messages import Message, Part

_TYPES = {bool: "boolean", int: "number", float: "number", str: "string", list: "array", dict: "object"}


def inferred_tools(calls: Iterable[tuple[str, str]]) -> Message | None:
    """From the name and arguments of each call."""
    examples = defaultdict(list)
    for name, arguments in calls:
        examples[name].append(object_in(arguments))
    parts = [
        Part("tool_definition", dumps({"parameters": _schema(own)}), name=name)
        for name, own in sorted(examples.items())
    ]
    return Message("tools", tuple(parts)) if parts else None


def _schema(values: Sequence[Any]) -> dict[str, Any]:
    types = {_TYPES.get(type(value), "null") for value in values}
    if len(types) != 1:
        return {}
    schema: dict[str, Any] = {"type": types.pop()}
    if schema["type"] == "array":
        schema["items"] = _schema([item for value in values for item in value])
    elif schema["type"] == "object":
        keys = sorted({key for value in values for key in value})
        schema["properties"] = {key: _schema([value[key] for value in values if key in value]) for key in keys}
        schema["required"] = [key for key in keys if all(key in value for value in values)]
    return schema
