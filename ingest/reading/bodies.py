"""Claims for a whole request or response, as a provider's API or a framework spells it."""

from typing import Any

import msgspec

from replaygate.ingest.reading import claims
from replaygate.ingest.reading.draft import Draft
from replaygate.ingest.reading.history import History
from replaygate.ingest.reading.parts import first
from replaygate.ingest.reading.reprs import from_record_repr
from replaygate.ingest.reading.settings import SPELLINGS
from replaygate.ingest.reading.shapes import read_message, read_reply
from replaygate.schemas.jsontext import as_recorded, as_text, dumps, items_of, members_of, parsed, spelling
from replaygate.schemas.messages import Message, text_message
from replaygate.schemas.trace import Span

_REPLY_KEYS = ("choices", "candidates", "generations", "replies", "output", "message")
_MESSAGE_KEYS = ("role", "content", "parts", "tool_calls", "function_call")
_ECHOES = ("instructions", "tools", "raw")
_LOOP = "automatic_function_calling_history"
_HAYSTACK = "ChatMessage(_role="
_FINISH_KEYS = ("finish_reason", "finishReason", "stop_reason", "stopReason")


def read_exchange(span: Span, request_body: str, response_body: str | None) -> None:
    """Make the span a model call, from the JSON that went over the wire."""
    draft = Draft(span, {}, [], History())
    span.role = "model"
    request(draft, request_body)
    if response_body:
        response(draft, response_body)
    draft.finish()


def request(draft: Draft, value: Any) -> Any:
    """A request's body, its settings alone, or its list of messages."""
    text = as_text(value)
    if text.startswith("["):
        return _messages(draft, text)
    members = members_of(text)
    if members is None and isinstance(loosely := as_recorded(text), dict):
        members = {key: msgspec.Raw(dumps(member)) for key, member in loosely.items()}
    if members is None:
        if draft.note_cut(text) and draft.gap:
            draft.gap = "cut_short"
        return value
    rest = {}
    for key, raw in members.items():
        if (claim := _IN_REQUEST.get(key)) is None:
            rest[key] = raw
        elif (member := spelling(raw)) != "null":
            left = claim(draft, member if member[0] in "[{" else as_recorded(member))
            if left is not None:
                rest[key] = msgspec.Raw(left) if claim is request and member[0] == "{" else raw
    return dumps(rest) if rest else None


def response(draft: Draft, value: Any) -> Any:
    """A response's body, or the reply alone."""
    body = as_recorded(value) if isinstance(value, str) else value
    if isinstance(body, list):
        return claims.reply(draft, body) and value if _is_reply(body) else value
    if not isinstance(body, dict):
        draft.note_cut(value)
        return value
    if _holds_reprs(body.get("replies")):
        body = {**body, "replies": [as_recorded(from_record_repr(as_text(reply))) for reply in body["replies"]]}
    key = next((key for key in _REPLY_KEYS if body.get(key) and isinstance(body[key], list | dict)), None)
    # A model's own JSON may have a `content` or `choices` too.
    content = body.get("content")
    if key is None and not (
        "role" in body or "tool_calls" in body or (isinstance(content, dict) and "parts" in content)
    ):
        return value
    items = body[key] if key else body
    while isinstance(items, list) and items and isinstance(items[0], list):
        items = items[0]
    if isinstance(items, list) and not (items and isinstance(items[0], dict)):
        return value
    alternatives = key != "output" and isinstance(items, list) and len(items) > 1
    chosen = items[0] if key != "output" and isinstance(items, list) and items else items
    if isinstance(chosen, dict):
        if isinstance(meta := chosen.get("meta"), dict):
            body = {**meta, **body}
        claims.finish_reason(draft, first(chosen, *_FINISH_KEYS))
        if isinstance(content := chosen.get("content"), dict):
            chosen = content
        elif "message" not in chosen and isinstance(chosen.get("text"), str):
            chosen = chosen["text"]
    if not _is_understood([reply] if (reply := read_reply(chosen)) else []):
        return value
    if reply and isinstance(history := body.get(_LOOP), list):
        # Gemini's SDK ran tools by itself, and lists what was said on the way, after the prompt.
        prompt = [message for message in draft.span.inputs if message.role != "system"]
        reply = read_reply([*history[len(prompt) :], chosen]) if prompt else reply
    draft.span.output = draft.span.output or reply
    cause = body.get("incomplete_details")
    claims.finish_reason(draft, cause.get("reason") if isinstance(cause, dict) else first(body, *_FINISH_KEYS))
    claims.usage(draft, first(body, "usage", "usage_metadata", "token_usage"))
    claims.continues(draft, body.get("previous_response_id"))
    if name := first(body, "model", "model_version"):
        claims.response_model(draft, name)
    if body.get("object") == "response":
        claims.tools(draft, dumps(body.get("tools")))
        if isinstance(instructions := body.get("instructions"), str) and not draft.system:
            claims.system(draft, instructions)
    taken = (*_ECHOES, *(() if alternatives else (key,) if key else _MESSAGE_KEYS))
    rest = {name: member for name, member in body.items() if member is not None and name not in taken}
    return dumps(rest) if rest else None


def _messages(draft: Draft, value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if value.startswith("[[") and (batch := items_of(value)) and len(batch) == 1:
        value = spelling(batch[0])
    if value.startswith('["' + _HAYSTACK) and _holds_reprs(listed := parsed(value)):
        messages = [draft.history.once(text, _from_repr, text) for text in listed]
        if not all(message.parts for message in messages):
            return value
        draft.offer_prompt(messages)
        return None
    if not value.lstrip("[ \n").startswith("{"):
        return value
    if (read := draft.history.read(value)) is None:
        return claims.prompt(draft, value)
    if not _is_understood(read):
        return value
    draft.offer_prompt(read)
    return None


def _holds_reprs(listed: Any) -> bool:
    """OpenInference records Haystack's messages as their repr."""
    return isinstance(listed, list) and all(isinstance(text, str) and text.startswith(_HAYSTACK) for text in listed)


def _from_repr(text: str) -> Message:
    fields = as_recorded(from_record_repr(text))
    return read_message(fields) if isinstance(fields, dict) else Message("user", ())


def _messages_or_text(draft: Draft, value: Any) -> Any:
    if not isinstance(value, str) or value.startswith(("[", "{")):
        return _messages(draft, value)
    draft.offer_prompt([draft.history.noted(text_message("user", value))])
    return None


def _is_understood(messages: list[Message]) -> bool:
    """False for a framework's own objects, which only look like messages."""
    return any(part.type != "other" for message in messages if message.role != "system" for part in message.parts)


def _is_reply(items: list[Any]) -> bool:
    return bool(items) and isinstance(items[0], dict) and not items[0].keys().isdisjoint(("role", "type", "message"))


def _requested_model(draft: Draft, value: Any) -> Any:
    return claims.model(draft, value) if isinstance(value, str) else value


_IN_REQUEST: dict[str, claims.Claim] = {
    **{spelled: claims.setting(name) for spelled, name in SPELLINGS.items()},
    "messages": _messages,
    **dict.fromkeys(("input", "contents", "prompt"), _messages_or_text),
    **dict.fromkeys(("system", "instructions", "system_instruction", "systemInstruction"), claims.system),
    **dict.fromkeys(("tools", "functions", "toolConfig"), claims.tools),
    **dict.fromkeys(("model", "modelId"), _requested_model),
    **dict.fromkeys(("previous_response_id", "conversation", "cached_content"), claims.continues),
    **dict.fromkeys(
        ("config", "generation_config", "generationConfig", "inferenceConfig", "generation_kwargs"), request
    ),
}
