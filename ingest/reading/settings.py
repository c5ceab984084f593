"""Reads a request's settings under any provider's or framework's names, and gives them the GenAI names."""

import re
from typing import Any

import msgspec

from replaygate.ingest.reading.parts import first
from replaygate.schemas.jsontext import dumps, parsed

_NUMBERS = {
    **{name: name for name in ("temperature", "top_p", "top_k", "seed", "frequency_penalty", "presence_penalty")},
    **dict.fromkeys(("max_tokens", "max_completion_tokens", "max_output_tokens"), "max_tokens"),
}
_OTHERS = ("stop", "stop_sequences", "tool_choice", "response_format", "reasoning_effort", "parallel_tool_calls")
_NESTED = ("text", "reasoning", "output_config", "output_format", "thinking", "response_schema", "response_json_schema")
_CHOICES = {"auto": "auto", "none": "none", "required": "required", "any": "required"}

SPELLINGS = {
    spelled: name
    for name in (*_NUMBERS, *_OTHERS, *_NESTED)
    for spelled in (name, re.sub("_(.)", lambda match: match[1].upper(), name))
}


def read_setting(name: str, value: Any) -> tuple[str, Any] | None:
    """The setting's GenAI name and its value; None for the placeholders that instrumentations record."""
    if isinstance(value, str | msgspec.Raw):
        value = parsed(value if isinstance(value, str) else dumps(value))
    if name in _NUMBERS:
        return (_NUMBERS[name], value) if type(value) in (int, float) else None
    match name, value:
        case "stop" | "stop_sequences", str() | [_, *_] if value:
            return "stop_sequences", [value] if isinstance(value, str) else value
        case ("reasoning_effort", str(effort)) | ("reasoning", {"effort": str(effort)}) if effort:
            return "reasoning_effort", effort
        case ("parallel_tool_calls", bool()) | ("thinking", dict()):
            return name, value
        case "tool_choice", str() | dict():
            return (name, choice) if (choice := _tool_choice(value)) else None
        case ("response_format" | "output_format", dict(form)) | ("text" | "output_config", {"format": dict(form)}):
            return ("response_format", shape) if (shape := _response_format(form)) else None
        case "response_schema" | "response_json_schema", dict():
            return "response_format", _response_format({"schema": value})
    return None


def _tool_choice(choice: str | dict[str, Any]) -> Any:
    if isinstance(choice, str):
        return _CHOICES.get(choice.lower())
    inner = first(choice, "function", "tool")
    if name := first(inner if isinstance(inner, dict) else choice, "name", "toolName"):
        return {"type": "function", "function": {"name": name}}
    return _CHOICES.get(str(choice.get("type") or next(iter(choice), "")))


def _response_format(form: dict[str, Any]) -> dict[str, Any] | None:
    if "json_schema" in form:
        return form
    if "schema" in form:
        named = {"name": "response", **{key: value for key, value in form.items() if value is not None}}
        return {"type": "json_schema", "json_schema": {key: named[key] for key in named if key != "type"}}
    return {"type": "json_object"} if form.get("type") in ("json", "json_object") else None
