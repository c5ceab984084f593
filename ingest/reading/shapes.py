"""Reads messages and tool definitions, by their shape."""

from typing import Any

from replaygate.schemas.jsontext import as_text, dumps, parsed
from replaygate.schemas.messages import Message, Part


def read_message(item: Any, role: str = "user") -> Message:
    if not isinstance(item, dict):
        return Message(role, (read_part(item),))
    parts = item.get("parts")
    return Message(str(item.get("role") or role), tuple(map(read_part, parts if isinstance(parts, list) else [])))


def read_part(item: Any) -> Part:
    if not isinstance(item, dict):
        return Part("text", as_text(item))
    match item.get("type"):
        case "text" | "reasoning" as kind:
            return Part(kind, as_text(item.get("content", "")))
        case "tool_call":
            arguments = as_text(item.get("arguments") or {})
            return Part("tool_call", arguments, _optional(item.get("id")), _optional(item.get("name")))
        case "tool_call_response":
            return Part("tool_result", as_text(item.get("response")), _optional(item.get("id")))
        case "blob" | "file" | "uri":
            return Part("media", dumps(item))
    return Part("other", dumps(item))


def read_tools(definitions: Any) -> Message | None:
    definitions = parsed(definitions) if isinstance(definitions, str) else definitions
    parts = []
    for item in definitions if isinstance(definitions, list) else []:
        tool = item.get("function", item) if isinstance(item, dict) else None
        if isinstance(tool, dict) and "name" in tool:
            body = {key: tool[key] for key in ("description", "parameters") if tool.get(key) is not None}
            parts.append(Part("tool_definition", dumps(body), name=str(tool["name"])))
    return Message("tools", tuple(parts)) if parts else None


def _optional(value: Any) -> str | None:
    return None if value is None else str(value)
