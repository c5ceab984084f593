"""Anthropic's Messages API."""

import os
from typing import Any

from replaygate.replay.providers.provider import Provider, bearer
from replaygate.replay.providers.wire import definition_of, media_of
from replaygate.schemas.jsontext import dumps, parsed
from replaygate.schemas.messages import Message, Part
from replaygate.scoring.models import SYSTEM_ROLES, Reply

_PARAMETERS = ("temperature", "top_p", "top_k", "max_tokens", "stop_sequences", "thinking")
_DEFAULT_MAX_TOKENS = 4096
_TOOL_CHOICES = {"auto": "auto", "none": "none", "required": "any"}


class AnthropicMessages(Provider):
    name = "anthropic"
    path = "/v1/messages"
    settings = (*_PARAMETERS, "tool_choice", "response_format")

    def headers(self) -> dict[str, str | None]:
        return {
            "x-api-key": os.environ.get("ANTHROPIC_API_KEY"),
            "authorization": bearer("ANTHROPIC_AUTH_TOKEN"),
            "anthropic-version": "2023-06-01",
        }

    def request(
        self, model: str, prompt: list[Message], tools: Message | None, parameters: dict[str, Any]
    ) -> dict[str, Any]:
        body: dict[str, Any] = {"model": model, "max_tokens": _DEFAULT_MAX_TOKENS, "messages": _turns(prompt)}
        body |= {name: value for name, value in parameters.items() if name in _PARAMETERS}
        system = [block for m in prompt if m.role in SYSTEM_ROLES for part in m.parts if (block := _block(part))]
        if not body["messages"]:
            body["messages"] = [{"role": "user", "content": system}]
        elif system:
            body["system"] = system[0]["text"] if len(system) == 1 and "text" in system[0] else system
        if tools:
            body["tools"] = list(map(_tool, tools.parts))
            match parameters.get("tool_choice"):
                case {"function": {"name": name}}:
                    body["tool_choice"] = {"type": "tool", "name": name}
                case str(choice) if choice in _TOOL_CHOICES:
                    body["tool_choice"] = {"type": _TOOL_CHOICES[choice]}
        elif called := dict.fromkeys(call.name for message in prompt for call in message.calls):
            # A history of calls is refused unless their tools are defined.
            body["tools"] = [{"name": name, "input_schema": {"type": "object"}} for name in called]
            body["tool_choice"] = {"type": "none"}
        match parameters.get("response_format"):
            case {"json_schema": {"schema": schema}}:
                body["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
        return body

    def instead_of(self, name: str, value: Any) -> dict[str, Any]:
        return {name: min(value, _DEFAULT_MAX_TOKENS)} if name == "max_tokens" else {}

    def reply(self, response: Any) -> Reply:
        parts = []
        for block in response["content"]:
            if block["type"] == "text":
                parts.append(Part("text", block["text"]))
            elif block["type"] == "tool_use":
                parts.append(Part("tool_call", dumps(block["input"]), block["id"], block["name"]))
        usage = response["usage"]
        cached = usage.get("cache_read_input_tokens") or 0
        sent = usage["input_tokens"] + cached + (usage.get("cache_creation_input_tokens") or 0)
        message = Message("assistant", tuple(parts))
        return Reply(message, response.get("stop_reason"), sent, cached, usage["output_tokens"])


def _turns(prompt: list[Message]) -> list[dict[str, Any]]:
    turns: list[dict[str, Any]] = []
    for message in prompt:
        blocks = [block for part in message.parts if (block := _block(part))]
        if message.role not in SYSTEM_ROLES and blocks:
            role = "assistant" if message.role == "assistant" else "user"
            if not turns or turns[-1]["role"] != role:
                turns.append({"role": role, "content": []})
            turns[-1]["content"] += blocks
    return turns


def _block(part: Part) -> dict[str, Any] | None:
    if part.type == "tool_call":
        # Only an object is accepted, and another provider's model may have written broken JSON.
        given = value if isinstance(value := parsed(part.content), dict) else {"arguments": value}
        return {"type": "tool_use", "id": part.id, "name": part.name, "input": given}
    if part.type == "tool_result":
        flags = {"is_error": True} if part.is_error else {}
        return {"type": "tool_result", "tool_use_id": part.id, "content": part.content, **flags}
    if part.type == "media" and (media := media_of(part)):
        kind, url = media
        header, _, content = url.removeprefix("data:").partition(";base64,")
        source = {"type": "base64", "media_type": header, "data": content} if content else {"type": "url", "url": url}
        return {"type": "image" if kind.startswith("image") else "document", "source": source}
    return {"type": "text", "text": part.content} if part.content.strip() else None


def _tool(tool: Part) -> dict[str, Any]:
    definition = definition_of(tool)
    return {"input_schema": definition.pop("parameters", {"type": "object"}), **definition}
