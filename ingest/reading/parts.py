"""Reads the parts of a message by their shape, in the form of any provider or framework."""

from collections.abc import Callable
from typing import Any

from replaygate.ingest.reading.media import MEDIA_KEYS, MEDIA_TYPES, read_media
from replaygate.schemas.jsontext import as_text, dumps
from replaygate.schemas.messages import Part

Item = dict[str, Any]

DENIED = "The tool call was denied."
_TEXT_TYPES = ("text", "input_text", "output_text", "summary_text", "reasoning_text")
_THOUGHTS = ("thinking", "text", "reasoning", "reasoning_text")
_VERCEL_OUTPUTS = ("text", "json", "content", "error-text", "error-json", "execution-denied")


def first(item: Item, *keys: str) -> Any:
    """The value of the first key that has one."""
    for key in keys:
        if (value := item.get(key)) is not None:
            return value
    return None


def label(value: Any) -> str | None:
    """An id or a name, whatever type it was recorded as."""
    return value or None if value is None or isinstance(value, str) else dumps(value)


def read_parts(content: Any) -> list[Part]:
    if isinstance(content, list):
        return list(map(read_part, content))
    return [] if content is None or content == "" else [read_part(content)]


def read_part(item: Any) -> Part:
    if not isinstance(item, dict):
        return Part("text", as_text(item))
    if len(item) == 1 and ("type" in item or "kind" in item):
        # All that is left of a part when content capture is off.
        return Part("text")
    kind = item.get("type") or item.get("part_kind") or item.get("block_type")
    if isinstance(kind, str):
        return _BY_TYPE.get(kind, _other)(item)
    for key, read in _BY_KEY.items():
        if isinstance(inner := item.get(key), dict):
            return read(inner)
    if item.get("text") is not None:
        return _reasoning(item) if item.get("thought") else _text(item)
    return read_media(item) if any(item.get(key) for key in MEDIA_KEYS) else _other(item)


def read_call(item: Item) -> Part:
    call_id = first(item, "call_id", "toolCallId", "toolUseId", "tool_call_id", "id")
    if isinstance(inner := item.get("function") or item.get("custom"), dict):
        item = inner
    arguments = first(item, "arguments", "input", "args")
    name = first(item, "name", "toolName", "tool_name")
    return Part("tool_call", as_text(arguments or "{}"), label(call_id), label(name))


def read_result(item: Item) -> Part:
    value = first(item, "response", "result", "output", "content")
    failed = bool(item.get("is_error") or item.get("isError")) or item.get("status") == "error"
    if isinstance(origin := item.get("origin"), dict):
        failed, item = item.get("error") is True, {**origin, **item}
    if "toolCallId" in item and isinstance(value, dict) and value.get("type") in _VERCEL_OUTPUTS:
        failed |= value["type"].startswith("error")
        denied = value["type"] == "execution-denied"
        value = f"{DENIED} {value.get('reason') or ''}".strip() if denied else value.get("value")
    call_id = first(item, "tool_call_id", "call_id", "tool_use_id", "toolCallId", "toolUseId", "id")
    name = first(item, "name", "toolName", "tool_name")
    if not isinstance(value, str):
        recorded = "response" in item or "result" in item or "output" in item
        value = "" if value is None and not recorded else text_of_blocks(value) or dumps(value)
    return Part("tool_result", value, label(call_id), label(name), failed)


def text_of_blocks(value: Any) -> str | None:
    """What a list of text blocks says. None for any other value, such as records that have a `text` among others."""
    if not isinstance(value, list):
        return None
    texts = []
    for block in value:
        if not isinstance(block, dict):
            return None
        if block.get("type") in _TEXT_TYPES and isinstance(text := first(block, "text", "content"), str):
            texts.append(text)
        elif len(block) == 1 and (inner := first(block, "text", "json")) is not None:
            texts.append(as_text(inner))
        else:
            return None
    return "\n".join(texts)


def _text(item: Item) -> Part:
    text = first(item, "content", "text", "refusal")
    return Part("text", text if isinstance(text, str) else "" if text is None else dumps(text))


def _reasoning(item: Item) -> Part:
    if isinstance(inner := item.get("reasoningText"), dict):
        item = inner
    text = item.get("content") or item.get("summary") or first(item, *_THOUGHTS) or ""
    return Part("reasoning", text_of_blocks(text) or as_text(text))


def _other(item: Item) -> Part:
    return Part("other", dumps(item))


_BY_TYPE: dict[str, Callable[[Item], Part]] = {
    **dict.fromkeys(MEDIA_TYPES, read_media),
    **dict.fromkeys(("text", "input_text", "output_text", "refusal", "TextContent"), _text),
    **dict.fromkeys(("reasoning", "thinking", "redacted_thinking"), _reasoning),
    **dict.fromkeys(("tool_call", "tool-call", "tool_use", "function_call", "custom_tool_call", "function"), read_call),
    **dict.fromkeys(("tool_call_response", "tool_result", "tool-result", "tool-return"), read_result),
    **{"ToolCall": read_call, "ToolCallResult": read_result, "ReasoningContent": _reasoning},
    **dict.fromkeys(("function_call_output", "function_call_result", "custom_tool_call_output"), read_result),
}
_BY_KEY: dict[str, Callable[[Item], Part]] = {
    **dict.fromkeys(("function_call", "functionCall", "toolUse", "tool_call"), read_call),
    **dict.fromkeys(("function_response", "functionResponse", "toolResult", "tool_call_result"), read_result),
    **dict.fromkeys(("reasoningContent", "reasoning"), _reasoning),
}
