"""OpenLLMetry: Traceloop's decorators, and the flattened prompts of its older releases."""

from replaygate.ingest.reading import claims
from replaygate.ingest.reading.dialect import Dialect
from replaygate.ingest.reading.draft import Draft
from replaygate.ingest.reading.flattened import Fields, take_list, take_prompt
from replaygate.ingest.reading.shapes import blocks_in, read_message, read_tools
from replaygate.schemas.jsontext import as_recorded, dumps, members_of, spelling
from replaygate.schemas.messages import Message, Part

_FLATTENED = [f"gen_ai.{side}.0.{field}" for side in ("prompt", "completion") for field in ("role", "content")]
_PROPERTIES = "traceloop.association.properties."


def _read(draft: Draft) -> None:
    span, attributes = draft.span, draft.attributes
    if span.role == "model":
        take_prompt(draft, "gen_ai.prompt.", _message)
        if replies := take_list(attributes, "gen_ai.completion."):
            _read_reply(draft, list(replies.values()))
        if definitions := take_list(attributes, "llm.request.functions."):
            span.tools = span.tools or read_tools(dumps(list(definitions.values())))
    elif span.role == "tool" and draft.result:
        members = members_of(draft.result) or {}
        if members.keys() == {"output", "kwargs"}:
            draft.result = spelling(members["output"])
        if draft.result.startswith('"') and isinstance(text := as_recorded(draft.result), str):
            draft.result = text


def _read_reply(draft: Draft, replies: list[Fields]) -> None:
    parts: list[Part] = []
    for fields in replies:
        claims.finish_reason(draft, fields.get("finish_reason"))
        if fields.get("role") == "thinking":
            parts.append(Part("reasoning", str(fields.get("content", ""))))
        else:
            parts += _message(fields, "assistant").parts
    if any(draft.is_cut(part.content) for part in parts):
        draft.attributes["gen_ai.completion"] = replies
    elif parts and not (draft.span.output and draft.span.output.parts):
        draft.span.output = Message("assistant", tuple(parts))


def _message(flat: Fields, role: str = "user") -> Message:
    fields = dict(flat)
    calls = take_list(fields, "tool_calls.").values()
    fields["tool_calls"] = [{key.removeprefix("function."): value for key, value in call.items()} for call in calls]
    if name := fields.get("function_call.name"):
        fields["function_call"] = {"name": name, "arguments": fields.get("function_call.arguments")}
    content = fields.get("content")
    fields["content"] = None if calls and content in ("null", "None", '""') else blocks_in(content)
    return read_message(fields, role)


DIALECT = Dialect(
    kinds={
        "llm.request.type": {"chat": "model", "completion": "model"},
        "traceloop.span.kind": {"tool": "tool", "agent": "agent"},
    },
    implies=dict.fromkeys(_FLATTENED, "model"),
    claims={
        "any": {_PROPERTIES + key: claims.conversation for key in ("session_id", "conversation_id", "thread_id")},
        "model": {"traceloop.prompt.version": claims.prompt_version, **claims.settings_under("llm.")},
        "tool": {
            "traceloop.entity.name": claims.tool_name,
            "traceloop.entity.input": claims.arguments,
            "traceloop.entity.output": claims.result,
        },
        "agent": {"traceloop.entity.name": claims.agent},
    },
    marks=(*_FLATTENED, "llm.request.type", "traceloop.span.kind", "llm.usage.total_tokens", "gen_ai.system"),
    read=_read,
)
