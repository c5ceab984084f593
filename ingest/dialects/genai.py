"""The OpenTelemetry GenAI conventions."""

from typing import Any

from replaygate.ingest.reading.history import History
from replaygate.ingest.reading.shapes import read_message, read_part, read_tools
from replaygate.schemas.jsontext import as_text, dumps, parsed
from replaygate.schemas.messages import Message, Part, text_message
from replaygate.schemas.trace import Span

_ROLES = {
    **dict.fromkeys(("chat", "text_completion", "generate_content"), "model"),
    "execute_tool": "tool",
    "retrieval": "retrieval",
    "invoke_agent": "agent",
}
_TEXTS = {
    "gen_ai.conversation.id": "conversation_id",
    "gen_ai.agent.name": "agent",
    "gen_ai.provider.name": "provider",
    "gen_ai.request.model": "model",
    "gen_ai.response.model": "response_model",
    "gen_ai.prompt.version": "prompt_version",
    "replaygate.policy_decision": "policy_decision",
}
_COUNTS = {
    "gen_ai.usage.input_tokens": "input_tokens",
    "gen_ai.usage.cache_read.input_tokens": "cached_tokens",
    "gen_ai.usage.output_tokens": "output_tokens",
}
_REQUEST = "gen_ai.request."


def read(attributes: dict[str, Any], span: Span, history: History) -> None:
    span.role = _ROLES.get(str(attributes.pop("gen_ai.operation.name", "")), span.role)
    for key in attributes.keys() & _TEXTS.keys():
        setattr(span, _TEXTS[key], as_text(attributes.pop(key)))
    for key in attributes.keys() & _COUNTS.keys():
        if isinstance(attributes[key], int):
            setattr(span, _COUNTS[key], attributes.pop(key))
    span.tools = read_tools(attributes.pop("gen_ai.tool.definitions", None))
    if span.role == "model":
        _read_model_call(attributes, span, history)
    elif span.role == "tool":
        _read_tool_call(attributes, span)
    elif span.role == "retrieval":
        span.inputs = [text_message("user", as_text(attributes.pop("gen_ai.retrieval.query.text", "")))]
        span.output = text_message("tool", as_text(attributes.pop("gen_ai.retrieval.documents", [])))


def _read_model_call(attributes: dict[str, Any], span: Span, history: History) -> None:
    settings = {key[len(_REQUEST) :]: attributes.pop(key) for key in list(attributes) if key.startswith(_REQUEST)}
    span.parameters = dumps(settings) if settings else None
    if (recorded := attributes.pop("gen_ai.input.messages", None)) is None:
        span.gap = "no_content"
    elif (prompt := history.read(recorded)) is None:
        span.gap = "cut_short"
    else:
        span.inputs = prompt
    if instructions := _listed(attributes.pop("gen_ai.system_instructions", None)):
        span.inputs = [Message("system", tuple(map(read_part, instructions))), *span.inputs]
    replies = _listed(attributes.pop("gen_ai.output.messages", None))
    if replies and isinstance(replies[0], dict):
        span.output = read_message(replies[0], "assistant")
        span.finish_reason = as_text(replies[0].get("finish_reason") or "") or None


def _read_tool_call(attributes: dict[str, Any], span: Span) -> None:
    name = as_text(attributes.pop("gen_ai.tool.name", span.name.removeprefix("execute_tool ")))
    call_id = as_text(attributes.pop("gen_ai.tool.call.id", "")) or None
    arguments = as_text(attributes.pop("gen_ai.tool.call.arguments", ""))
    span.inputs = [Message("assistant", (Part("tool_call", arguments, call_id, name),))]
    if (result := attributes.pop("gen_ai.tool.call.result", None)) is not None:
        span.output = Message("tool", (Part("tool_result", as_text(result), call_id),))


def _listed(value: Any) -> list[Any]:
    value = parsed(value) if isinstance(value, str) else value
    return value if isinstance(value, list) else [value] if value else []
