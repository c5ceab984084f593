"""Anthropic's Messages API."""

from typing import Any

import anthropic

from replaygate.schemas.config.replay import ReplayConfig
from replaygate.schemas.errors import UserError
from replaygate.schemas.jsontext import dumps, parsed
from replaygate.schemas.messages import Message, Part
from replaygate.scoring.models import ModelError, Reply

_PARAMETERS = ("temperature", "top_p", "top_k", "max_tokens", "stop_sequences")
_DEFAULT_MAX_TOKENS = 4096


class Provider:
    def __init__(self, config: ReplayConfig) -> None:
        self.client = anthropic.AsyncAnthropic(max_retries=config.retries, timeout=config.timeout)
        if not (self.client.api_key or self.client.auth_token):
            raise UserError("ANTHROPIC_API_KEY is not set; set it, to any text if the server needs none.")

    async def complete(
        self, model: str, prompt: list[Message], tools: Message | None, parameters: dict[str, Any]
    ) -> Reply:
        body: dict[str, Any] = {"model": model, "max_tokens": _DEFAULT_MAX_TOKENS, "messages": _turns(prompt)}
        body |= {name: value for name, value in parameters.items() if name in _PARAMETERS}
        if system := "\n\n".join(message.text for message in prompt if message.role == "system"):
            body["system"] = system
        if tools:
            body["tools"] = list(map(_tool, tools.parts))
        try:
            return _reply(await self.client.post("/v1/messages", body=body, cast_to=object))
        except anthropic.APIError as error:
            raise ModelError(error.message) from None
        except (LookupError, TypeError, AttributeError, ValueError):
            raise ModelError("the server's reply is not a message") from None


def _turns(prompt: list[Message]) -> list[dict[str, Any]]:
    turns: list[dict[str, Any]] = []
    for message in prompt:
        blocks = [block for part in message.parts if (block := _block(part))]
        if message.role != "system" and blocks:
            role = "assistant" if message.role == "assistant" else "user"
            if not turns or turns[-1]["role"] != role:
                turns.append({"role": role, "content": []})
            turns[-1]["content"] += blocks
    return turns


def _block(part: Part) -> dict[str, Any] | None:
    if part.type == "tool_call":
        return {"type": "tool_use", "id": part.id, "name": part.name, "input": parsed(part.content)}
    if part.type == "tool_result":
        return {
            "type": "tool_result",
            "tool_use_id": part.id,
            "content": part.content,
            "is_error": part.is_error,
        }
    return {"type": "text", "text": part.content} if part.type == "text" and part.content else None


def _tool(definition: Part) -> dict[str, Any]:
    body = parsed(definition.content)
    return {"name": definition.name, "input_schema": body.pop("parameters", {"type": "object"}), **body}


def _reply(response: Any) -> Reply:
    parts = []
    for block in response["content"]:
        if block["type"] == "text":
            parts.append(Part("text", block["text"]))
        elif block["type"] == "tool_use":
            parts.append(Part("tool_call", dumps(block["input"]), block["id"], block["name"]))
    usage = response["usage"]
    cached = usage.get("cache_read_input_tokens") or 0
    sent = usage["input_tokens"] + cached + (usage.get("cache_creation_input_tokens") or 0)
    return Reply(Message("assistant", tuple(parts)), response.get("stop_reason"), sent, cached, usage["output_tokens"])
