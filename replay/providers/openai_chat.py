"""OpenAI's Chat Completions, and every server that is compatible with it."""

import os
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from replaygate.replay.providers.provider import Provider, RequestFailed, bearer
from replaygate.replay.providers.wire import VALID_NAME, definition_of, media_of
from replaygate.schemas.jsontext import as_text
from replaygate.schemas.messages import Message, Part
from replaygate.scoring.models import Reply

_SAME_NAMES = "temperature top_p seed frequency_penalty presence_penalty max_tokens response_format reasoning_effort"
_PARAMETERS = {name: name for name in _SAME_NAMES.split()} | {"stop_sequences": "stop"}
_TOOL_PARAMETERS = ("tool_choice", "parallel_tool_calls")


class OpenAIChat(Provider):
    name = "openai"
    path = "/chat/completions"
    settings = (*_PARAMETERS, *_TOOL_PARAMETERS)

    def headers(self) -> dict[str, str | None]:
        return {
            "authorization": bearer("OPENAI_API_KEY"),
            "openai-organization": os.environ.get("OPENAI_ORG_ID"),
            "openai-project": os.environ.get("OPENAI_PROJECT_ID"),
        }

    def request(
        self, model: str, prompt: list[Message], tools: Message | None, parameters: dict[str, Any]
    ) -> dict[str, Any]:
        body = {"model": model, "messages": [item for message in prompt for item in _messages(message)]}
        body |= {_PARAMETERS[name]: value for name, value in parameters.items() if name in _PARAMETERS}
        if tools:
            body["tools"] = _tools(tools)
            body |= {name: parameters[name] for name in _TOOL_PARAMETERS if name in parameters}
        return body

    def instead_of(self, name: str, value: Any) -> dict[str, Any]:
        return {"max_completion_tokens": value} if name == "max_tokens" else {}

    def reply(self, response: Any) -> Reply:
        choice, usage = response["choices"][0], response.get("usage") or {}
        if choice.get("finish_reason") == "error":
            raise RequestFailed("the server failed in the middle of a reply", None)
        text = _text_of(choice["message"].get("content")) or choice["message"].get("refusal")
        parts = [Part("text", as_text(text))] if text else []
        for call in choice["message"].get("tool_calls") or []:
            function = call["function"]
            parts.append(Part("tool_call", as_text(function.get("arguments") or {}), call.get("id"), function["name"]))
        return Reply(
            Message("assistant", tuple(parts)),
            "refusal" if choice["message"].get("refusal") else choice.get("finish_reason"),
            usage.get("prompt_tokens"),
            (usage.get("prompt_tokens_details") or {}).get("cached_tokens"),
            usage.get("completion_tokens"),
        )


def _text_of(content: Any) -> Any:
    """Some compatible servers give a list of blocks, with the model's reasoning among them."""
    is_blocks = isinstance(content, list)
    return "".join(block["text"] for block in content if block["type"] == "text") if is_blocks else content


@lru_cache(maxsize=64)
def _tools(tools: Message) -> list[dict[str, Any]]:
    return [{"type": "function", "function": definition_of(tool)} for tool in tools.parts]


def _messages(message: Message) -> Iterator[dict[str, Any]]:
    results = [part for part in message.parts if part.type == "tool_result"]
    yield from ({"role": "tool", "tool_call_id": part.id, "content": part.content} for part in results)
    said = [part for part in message.parts if part.type in ("text", "media")]
    if calls := message.calls:
        asked = [{"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.content}} for c in calls]
        yield {"role": "assistant", "content": message.text or None, "tool_calls": asked}
    elif said or not results:
        plain = len(said) < 2 and all(part.type == "text" for part in said)
        role = "user" if message.role == "tool" else message.role
        speaker = {"name": said[0].name} if said and VALID_NAME.fullmatch(said[0].name or "") else {}
        yield {"role": role, "content": message.text if plain else list(map(_content, said)), **speaker}


def _content(part: Part) -> dict[str, Any]:
    if part.type == "text" or (media := media_of(part)) is None:
        return {"type": "text", "text": part.content}
    kind, url = media
    if kind.startswith("image"):
        return {"type": "image_url", "image_url": {"url": url}}
    if kind.startswith("audio"):
        audio = {"data": url.partition(",")[2], "format": "wav" if "wav" in kind else "mp3"}
        return {"type": "input_audio", "input_audio": audio}
    return {"type": "file", "file": {"filename": "attachment", "file_data": url}}
