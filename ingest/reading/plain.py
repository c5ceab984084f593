"""A shortcut for the commonest messages: GenAI text, calls and results, decoded straight into typed records.

It gives what `shapes.read_message` gives, in a third of the time, and leaves anything else to it.
"""

from typing import Any, Literal

import msgspec

from replaygate.schemas.jsontext import dumps
from replaygate.schemas.messages import Message, Part


class _Text(msgspec.Struct, tag="text", gc=False):
    content: str


class _Call(msgspec.Struct, tag="tool_call", forbid_unknown_fields=True, gc=False):
    id: str
    name: str
    arguments: dict[str, Any] | str


class _Result(msgspec.Struct, tag="tool_call_response", forbid_unknown_fields=True, gc=False):
    id: str
    response: str


class _Message(msgspec.Struct, gc=False):
    role: Literal["system", "user", "assistant", "tool"]
    parts: list[_Text | _Call | _Result]
    finish_reason: str | None = None
    name: None = None
    tool_calls: None = None


_decode = msgspec.json.Decoder(list[_Message], float_hook=msgspec.Raw).decode


def read_plain(text: str) -> tuple[list[Message], str | None] | None:
    """The messages in a JSON list, and the first one's finish reason."""
    try:
        items = _decode(text)
    except (ValueError, RecursionError):
        return None
    messages = []
    for item in items:
        role, parts, results = item.role, [], 0
        for part in item.parts:
            if type(part) is _Text:
                parts.append(Part("text", part.content))
            elif type(part) is _Result:
                parts.append(Part("tool_result", part.response, part.id or None))
                results += 1
            elif type(part) is _Call:
                arguments = part.arguments or "{}"
                spelled = arguments if isinstance(arguments, str) else dumps(arguments)
                parts.append(Part("tool_call", spelled, part.id or None, part.name or None))
        if results and results == len(parts):
            role = "tool"
        elif role == "tool":
            return None
        messages.append(Message(role, tuple(parts)))
    return messages, items[0].finish_reason if items else None
