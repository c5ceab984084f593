"""Makes a recorded prompt acceptable to any provider, changing no more than it must."""

import hashlib
import re
from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from replaygate.schemas.jsontext import parsed
from replaygate.schemas.messages import Message, Part

_VALID_ID = re.compile(r"[a-zA-Z0-9_-]{1,40}")
_MISTRAL_ID = re.compile(r"[a-zA-Z0-9]{9}")
_MISTRAL_MODEL = re.compile(r"stral|mixtral")
VALID_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
_DROPPED = {
    "reasoning": "reasoning was left out of prompts, since scrubbing voids its signature",
    "other": "provider-specific parts were left out of prompts",
}


class Wire:
    """Call ids and tool names are mapped where a provider would refuse them; `reply` maps the names back."""

    def __init__(self, model: str, prompt: list[Message], tools: Message | None) -> None:
        self._valid_id = _MISTRAL_ID if _MISTRAL_MODEL.search(model) else _VALID_ID
        self._names: dict[str, str] = {}
        self._ids: set[str] = set()
        self._open: list[tuple[Part, str]] = []
        self.notes = list({_DROPPED[p.type]: None for message in prompt for p in message.parts if p.type in _DROPPED})
        self.prompt: list[Message] = []
        for message in prompt:
            # Some instrumentations record each of several parallel calls as a message of its own.
            goes_on = self._open and message.role == self.prompt[-1].role == "assistant"
            earlier = self.prompt.pop().parts if goes_on else ()
            parts = (*earlier, *(self._part(part) for part in message.parts if part.type not in _DROPPED))
            if parts or not message.parts:
                self.prompt.append(Message(message.role, parts))
        self.tools = tools and Message(
            tools.role, tuple(replace(t, name=self._name(t.name or "")) for t in tools.parts)
        )

    def reply(self, message: Message) -> Message:
        parts = (replace(part, name=self._names.get(part.name or "", part.name)) for part in message.parts)
        return Message(message.role, tuple(parts))

    def parameters(self, recorded: dict[str, Any]) -> dict[str, Any]:
        match recorded.get("tool_choice"):
            case {"function": {"name": str(name)}}:
                chosen = {"type": "function", "function": {"name": self._name(name)}}
                return recorded | {"tool_choice": chosen}
        return recorded

    def _part(self, part: Part) -> Part:
        if part.type == "tool_call":
            sent = part.id or ""
            while not self._valid_id.fullmatch(sent) or sent in self._ids:
                sent = _digest(f"{sent}:{len(self._ids)}")
            self._ids.add(sent)
            self._open.append((part, sent))
            return replace(part, id=sent, name=self._name(part.name or ""))
        if part.type == "tool_result" and (at := _answered(part, (call for call, _ in self._open))) is not None:
            return replace(part, id=self._open.pop(at)[1])
        return part

    def _name(self, name: str) -> str:
        if VALID_NAME.fullmatch(name):
            return name
        sent = f"{re.sub(r'[^a-zA-Z0-9_-]', '_', name)[:54]}_{_digest(name)}"
        self._names[sent] = name
        return sent


def definition_of(tool: Part) -> dict[str, Any]:
    """Providers insist that parameters are described as an object, even where there are none."""
    definition = {"name": tool.name, **parsed(tool.content)}
    if "parameters" in definition:
        schema = own if isinstance(own := definition["parameters"], dict) else {}
        definition["parameters"] = schema if "type" in schema else {"type": "object", "properties": {}} | schema
    return definition


def flaw_of(prompt: list[Message]) -> str | None:
    """Why no provider would take the prompt. Inventing a result to mend it would test something else."""
    waiting: list[Part] = []
    for message in prompt:
        for part in message.parts:
            if part.type == "tool_result":
                if (at := _answered(part, waiting)) is None:
                    return "their prompt has a tool result without its call"
                del waiting[at]
            elif part.type == "media" and media_of(part) is None:
                return "their prompt has media that was not recorded"
        if waiting and message.role not in ("tool", "assistant") and message.text:
            break
        waiting += message.calls
    return "their prompt has a tool call without its result" if waiting else None


def media_of(part: Part) -> tuple[str, str] | None:
    """Its MIME type or modality, and its URL, which is a data URL for recorded bytes."""
    media = parsed(part.content)
    if not isinstance(media, dict):
        return None
    kind = str(media.get("mime_type") or media.get("modality") or "image")
    url = str(media.get("uri") or (media.get("content") and f"data:{kind};base64,{media['content']}"))
    return (kind, url) if url.startswith(("data:", "http://", "https://")) else None


def _answered(result: Part, calls: Iterable[Part]) -> int | None:
    """Which open call a result answers: by id, or where either has none, by name and order."""
    for at, call in enumerate(calls):
        if call.id == result.id if call.id and result.id else result.name in (None, call.name):
            return at
    return None


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:9]
