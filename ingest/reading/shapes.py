"""Reads messages and tool definitions, by their shape."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from replaygate.ingest.reading.parts import Item, first, label, read_call, read_part, read_parts, read_result
from replaygate.ingest.reading.reprs import from_record_repr
from replaygate.schemas.jsontext import as_recorded, as_text, dumps
from replaygate.schemas.messages import Message, Part

_ROLES = {
    **dict.fromkeys(("system", "developer", "systemmessage"), "system"),
    **dict.fromkeys(("user", "human", "humanmessage", "tool-response"), "user"),
    **dict.fromkeys(("assistant", "ai", "aimessage", "aimessagechunk", "model", "chatbot", "tool-call"), "assistant"),
    **dict.fromkeys(("tool", "function", "toolmessage"), "tool"),
}
_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema", "parameters_json_schema", "parametersJsonSchema")
_TOOL_GROUPS = ("tools", "function_declarations", "functionDeclarations", "function_tools")
_BLOCK_STARTS = ('[{"type":', '[{"text":', '[{"id":', '[{"citations":', '[{"tool_use_id":', '[{"tool')


def read_message(item: Any, role: str = "user") -> Message:
    """`role` stands in where the message names none."""
    if not isinstance(item, dict):
        return Message(role, tuple(read_parts(item)))
    if (content := item.get("parts")) is not None:
        role, parts = _role(item.get("role")) or role, read_parts(content)
        parts = _with_calls(parts, item.get("tool_calls"))
    else:
        item = _unwrapped(item)
        if item.get("type") not in (None, "message") and "role" not in item and not _role(item["type"]):
            parts = [read_part(item)]
            role = "assistant" if parts[0].type in ("tool_call", "reasoning", "other") else role
        else:
            role = _role(item.get("role")) or _role(item.get("type")) or role
            parts = _chat_parts(item, role)
    if role == "tool" and len(parts) == 2 and parts[0].type == "text" and parts[0].content == parts[1].content:
        del parts[0]
    if parts and parts[0].type == "tool_result" and all(part.type == "tool_result" for part in parts):
        role = "tool"
    elif role == "tool" and parts and all(part.type == "text" for part in parts):
        parts = [read_result({**item, "content": "\n".join(part.content for part in parts)})]
    elif role != "user" and parts and parts[0].type == "text" and (speaker := item.get("name")):
        # An agent's name is kept. A user's is left out, since no key would tell the scrubber what it is.
        parts[0] = Part("text", parts[0].content, name=label(speaker))
    return Message(role, tuple(parts))


def read_reply(items: Any) -> Message | None:
    """One reply, although it may be recorded as several messages. Of alternative choices, the first."""
    if not isinstance(items, list):
        items = [items]
    parts: list[Part] = []
    for item in items:
        more = read_message(item, "assistant").parts
        if parts and isinstance(item, dict) and item.get("finish_reason") and _repeats_kind(parts, more):
            break
        parts += more
    return Message("assistant", tuple(parts)) if items else None


def extend(prompt: list[Message], messages: Iterable[Message]) -> list[Message]:
    """Append, joining into one message the items that the Responses API splits a reply into."""
    for message in messages:
        if (
            message.role == "assistant"
            and prompt
            and (last := prompt[-1]).role == "assistant"
            and _joins(last, message)
        ):
            prompt[-1] = Message("assistant", last.parts + message.parts)
        else:
            prompt.append(message)
    return prompt


def told_once(events: Iterable[Message]) -> list[Message]:
    """The prompt that events spell. Bedrock's give each result alone, and then again in the message that holds it."""
    prompt: list[Message] = []
    for message in extend([], events):
        if message.role != "assistant" and prompt and prompt[-1].role == "tool":
            results = [(part.id, part.content) for part in message.parts if part.type == "tool_result" and part.id]
            if results and results == [(p.id, p.content) for told in prompt[-len(results) :] for p in told.parts]:
                del prompt[-len(results) :]
        prompt.append(message)
    return prompt


def blocks_in(content: Any) -> Any:
    """Content blocks that were recorded as JSON text, decoded. Any other content as it is."""
    if isinstance(content, str) and content.startswith(_BLOCK_STARTS):
        blocks = as_recorded(content)
        if isinstance(blocks, list) and any(read_part(block).type != "other" for block in blocks):
            return blocks
    return content


def read_tools(definitions: Any) -> Message | None:
    """Tool definitions in OpenAI, Anthropic, Gemini, Bedrock, MCP, Vercel or GenAI form, or their JSON text."""
    if isinstance(definitions, str):
        return _read_tools_text(definitions)
    parts = tuple(_definitions(definitions))
    return Message("tools", parts) if parts else None


@lru_cache(maxsize=128)
def _read_tools_text(text: str) -> Message | None:
    definitions = as_recorded(from_record_repr(text) if text.startswith("Tool(name=") else text)
    return None if isinstance(definitions, str) else read_tools(definitions)


def _definitions(item: Any) -> Iterator[Part]:
    if isinstance(item, list):
        for inner in item:
            yield from _definitions(inner)
    elif isinstance(item, str):
        yield from tools.parts if (tools := _read_tools_text(item)) else ()
    elif isinstance(item, dict):
        if isinstance(inner := first(item, "function", "toolSpec", "result", "data", *_TOOL_GROUPS), dict | list):
            yield from _definitions(inner)
        elif item.get("name"):
            yield _definition(item)


def _definition(tool: Item) -> Part:
    schema = first(tool, *_SCHEMA_KEYS)
    if isinstance(schema, dict) and schema.keys() == {"json"}:
        schema = schema["json"]
    body = {
        "description": tool.get("description"),
        "parameters": as_recorded(schema) if isinstance(schema, str) else schema,
        "strict": tool.get("strict") or None,
    }
    return Part("tool_definition", dumps({k: v for k, v in body.items() if v is not None}), name=as_text(tool["name"]))


def _role(name: Any) -> str | None:
    return _ROLES.get(name) or _ROLES.get(name.lower().rpartition(".")[2]) if isinstance(name, str) else None


def _unwrapped(item: Item) -> Item:
    """The message inside a choice, or inside LangChain's serialisations."""
    if "content" in item or "role" in item:
        return item
    if isinstance(inner := item.get("message"), dict):
        return _unwrapped(inner)
    if isinstance(inner := item.get("kwargs"), dict) and isinstance(path := item.get("id"), list) and path:
        return {"type": path[-1], **inner}
    if isinstance(inner := item.get("data"), dict) and _role(item.get("type")):
        return {**inner, "type": item["type"]}
    return item


def _chat_parts(item: Item, role: str) -> list[Part]:
    content = first(item, "content", "blocks", "refusal")
    if role == "tool":
        parts = read_parts(content) if isinstance(content, list) else []
        return parts if any(part.type == "tool_result" for part in parts) else [read_result(item)]
    parts = read_parts(content)
    if role != "assistant":
        return parts
    if isinstance(thought := first(item, "reasoning_content", "reasoning"), str) and thought:
        parts.insert(0, Part("reasoning", thought))
    extra = item.get("additional_kwargs")
    calls = item.get("tool_calls") or item.get("function_call") or (isinstance(extra, dict) and extra.get("tool_calls"))
    return _with_calls(parts, calls)


def _with_calls(parts: list[Part], calls: Any) -> list[Part]:
    """Calls may be listed beside the content, and in it as well. An empty text stands for none."""
    if not calls:
        return parts
    among_blocks = {part.id for part in parts if part.id}
    listed = (read_call(call) for call in (calls if isinstance(calls, list) else [calls]) if isinstance(call, dict))
    said = [part for part in parts if part.content or part.type != "text"]
    return said + [call for call in listed if call.id not in among_blocks]


def _joins(last: Message, message: Message) -> bool:
    if not last.parts or not message.parts:
        return False
    return message.parts[0].type == "tool_call" or last.parts[-1].type in ("reasoning", "tool_call")


def _repeats_kind(parts: list[Part], more: tuple[Part, ...]) -> bool:
    return (
        parts[-1].type != "tool_result"
        and any(part.type == "text" for part in parts)
        and any(part.type == "text" for part in more)
    )
