"""OpenAI's Chat Completions, and every server that is compatible with it."""

from collections.abc import Iterator
from typing import Any

import openai

from replaygate.schemas.config.replay import ReplayConfig
from replaygate.schemas.errors import UserError
from replaygate.schemas.jsontext import as_text, parsed
from replaygate.schemas.messages import Message, Part
from replaygate.scoring.models import ModelError, Reply

_PARAMETERS = {
    **{name: name for name in ("temperature", "top_p", "seed", "frequency_penalty", "presence_penalty")},
    "max_tokens": "max_tokens",
    "stop_sequences": "stop",
}


class Provider:
    def __init__(self, config: ReplayConfig) -> None:
        try:
            self.client = openai.AsyncOpenAI(max_retries=config.retries, timeout=config.timeout)
        except openai.OpenAIError:
            raise UserError("OPENAI_API_KEY is not set; set it, to any text if the server needs none.") from None

    async def complete(
        self, model: str, prompt: list[Message], tools: Message | None, parameters: dict[str, Any]
    ) -> Reply:
        body = {"model": model, "messages": [item for message in prompt for item in _messages(message)]}
        body |= {_PARAMETERS[name]: value for name, value in parameters.items() if name in _PARAMETERS}
        if tools:
            body["tools"] = [
                {"type": "function", "function": {"name": t.name, **parsed(t.content)}} for t in tools.parts
            ]
        try:
            # `create` would walk the whole history again to check types that we have just built.
            return _reply(await self.client.post("/chat/completions", body=body, cast_to=object))
        except openai.APIError as error:
            raise ModelError(error.message) from None
        except (LookupError, TypeError, AttributeError, ValueError):
            raise ModelError("the server's reply is not a chat completion") from None


def _messages(message: Message) -> Iterator[dict[str, Any]]:
    results = [part for part in message.parts if part.type == "tool_result"]
    yield from ({"role": "tool", "tool_call_id": part.id, "content": part.content} for part in results)
    if calls := message.calls:
        asked = [{"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.content}} for c in calls]
        yield {"role": "assistant", "content": message.text or None, "tool_calls": asked}
    elif message.text or not results:
        yield {"role": message.role, "content": message.text}


def _reply(response: Any) -> Reply:
    choice, usage = response["choices"][0], response.get("usage") or {}
    text = choice["message"].get("content") or choice["message"].get("refusal")
    parts = [Part("text", as_text(text))] if text else []
    for call in choice["message"].get("tool_calls") or []:
        function = call["function"]
        parts.append(Part("tool_call", as_text(function.get("arguments") or {}), call.get("id"), function["name"]))
    return Reply(
        Message("assistant", tuple(parts)),
        choice.get("finish_reason"),
        usage.get("prompt_tokens"),
        (usage.get("prompt_tokens_details") or {}).get("cached_tokens"),
        usage.get("completion_tokens"),
    )
