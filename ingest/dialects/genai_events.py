"""GenAI content in span events and log records: one event for each message, or one for the whole call."""

from typing import Any

from replaygate.ingest.reading import claims
from replaygate.ingest.reading.draft import Draft
from replaygate.ingest.reading.parts import label
from replaygate.ingest.reading.shapes import blocks_in, read_message, told_once
from replaygate.schemas.jsontext import as_recorded, dumps
from replaygate.schemas.messages import Message

Fields = dict[str, Any]

CHOICE = "gen_ai.choice"
ROLES = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_MESSAGE_FIELDS = ("role", "content", "message", "tool_calls", "id", "index", "finish_reason", "gen_ai.system")
_DETAILS = {
    "gen_ai.input.messages": claims.prompt,
    "gen_ai.prompt": claims.prompt,
    "gen_ai.system_instructions": claims.system,
    "gen_ai.output.messages": claims.reply,
    "gen_ai.completion": claims.reply,
    "gen_ai.tool.definitions": claims.tools,
}


def read_events(draft: Draft) -> None:
    """Events that hold nothing but a message are removed."""
    span, prompt, kept = draft.span, [], []
    for event in draft.events:
        name, fields = event["name"], event["attributes"]
        was_empty = not fields
        if name in ROLES or name == CHOICE:
            own = {key: fields.pop(key) for key in _MESSAGE_FIELDS if key in fields}
            if isinstance(body := as_recorded(str(fields.get("gen_ai.event.content", ""))), dict):
                own = body
                del fields["gen_ai.event.content"]
            if span.role == "tool":
                _read_tool_event(draft, name, own)
            elif message := read_event(draft, name, own):
                prompt.append(message)
        elif name == "exception":
            if span.is_error:
                span.status_message = span.status_message or label(fields.get("exception.message"))
                span.error_type = span.error_type or label(fields.get("exception.type"))
        else:
            _read_details(draft, fields)
        if fields or was_empty:
            kept.append(event)
    draft.events = kept
    gap = "event_limit" if draft.dropped_events else "cut_short" if draft.limit else None
    draft.offer_prompt(told_once(prompt), gap)


def read_log(draft: Draft, body: Any) -> bool:
    """Whether the record holds one message."""
    name = draft.span.name
    if name not in ROLES and name != CHOICE:
        return False
    draft.span.role = "message"
    for key in ("gen_ai.system", "gen_ai.provider.name", "event.name"):
        draft.attributes.pop(key, None)
    if isinstance(body, str) and not isinstance(body := as_recorded(body), dict):
        body = {"content": body}
    if message := read_event(draft, name, body if isinstance(body, dict) else {"content": body}):
        draft.offer_prompt([message], "cut_short" if draft.limit else None)
    return True


def read_event(draft: Draft, name: str, fields: Fields) -> Message | None:
    """The message of the prompt that an event holds. A choice becomes the span's output instead."""
    content = fields.get("message", fields.get("content"))
    if name != CHOICE:
        key = (name, content, fields.get("id")) if isinstance(content, str) and "tool_calls" not in fields else None
        message = draft.history.once(
            (name, dumps(fields) if key is None else dumps(key)), _message, fields, ROLES[name]
        )
        if key and not draft.span.is_log and message.parts and message.parts[0].content == content:
            draft.limit = len(content) if draft.is_cut(content) else draft.limit
        return message
    claims.finish_reason(draft, fields.get("finish_reason"))
    if isinstance(content, dict) and "tool_calls" not in fields:
        fields = content
    elif isinstance(content, dict):
        fields = {**content, "tool_calls": fields["tool_calls"]}
    reply = draft.history.noted(Message("assistant", _message(fields, "assistant").parts))
    if draft.span.output is None and not draft.history.flaw_in([reply]):
        draft.span.output = reply
    return None


def _message(fields: Fields, role: str) -> Message:
    content = blocks_in(fields.get("message", fields.get("content")))
    if isinstance(content, dict) and "parts" in content:
        return read_message(content, role)
    calls = fields.get("tool_calls")
    calls = as_recorded(calls) if isinstance(calls, str) else calls
    return read_message({"role": role, **fields, "content": content, "tool_calls": calls}, role)


def _read_tool_event(draft: Draft, name: str, fields: Fields) -> None:
    """On a tool's span, the message holds the arguments and the choice holds the result."""
    claim, key = (claims.result, "message") if name == CHOICE else (claims.arguments, "content")
    if fields.get(key) is not None:
        claim(draft, fields[key])


def _read_details(draft: Draft, fields: Fields) -> None:
    if draft.span.role == "tool":
        for key, claim in (("gen_ai.input.messages", claims.arguments), ("gen_ai.output.messages", claims.result)):
            messages = draft.history.read(fields.get(key))
            if messages and len(messages) == 1 and len(messages[0].parts) == 1:
                claim(draft, messages[0].parts[0].content)
                del fields[key]
        return
    for key, claim in _DETAILS.items():
        # A span that is not a model call may list several inputs, and has room for one.
        taken = claim is claims.prompt and draft.span.role != "model" and not draft.gap
        if fields.get(key) is not None and not taken and claim(draft, fields[key]) is None:
            del fields[key]
