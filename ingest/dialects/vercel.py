"""The Vercel AI SDK."""

from typing import Any

from replaygate.ingest.reading import claims
from replaygate.ingest.reading.dialect import Dialect
from replaygate.ingest.reading.draft import Draft
from replaygate.ingest.reading.parts import read_call
from replaygate.schemas.jsontext import as_recorded, as_text
from replaygate.schemas.messages import Message, Part

_FUNCTIONS = [(verb, noun) for verb in ("generate", "stream") for noun in ("text", "object")]
_REPLY = {"reasoning": "reasoning", "text": "text", "object": "text"}
_CONVERSATION_KEYS = ("sessionId", "session_id", "conversationId", "conversation_id", "threadId", "chatId")


def _read(draft: Draft) -> None:
    span, attributes = draft.span, draft.attributes
    if span.role == "tool" and draft.result and draft.result.startswith('"'):
        draft.result = as_text(as_recorded(draft.result))
    if span.role != "model":
        return
    span.provider = span.provider and span.provider.partition(".")[0]
    calls = as_recorded(as_text(attributes.get("ai.response.toolCalls", "[]")))
    if span.output or not isinstance(calls, list):
        return
    attributes.pop("ai.response.toolCalls", None)
    texts: list[Any] = [(kind, attributes.pop(f"ai.response.{key}", None)) for key, kind in _REPLY.items()]
    parts = [Part(kind, as_text(text)) for kind, text in texts if text]
    parts += [read_call(call) for call in calls if isinstance(call, dict)]
    span.output = Message("assistant", tuple(parts)) if parts else None


DIALECT = Dialect(
    kinds={
        "ai.operationId": {
            **{f"ai.{verb}{noun}": "agent" for verb, noun in _FUNCTIONS},
            **{f"ai.{verb}{noun}.do{verb}": "model" for verb, noun in _FUNCTIONS},
            "ai.toolcall": "tool",
        }
    },
    implies={"ai.toolCall.name": "tool", "ai.prompt.messages": "model"},
    claims={
        "any": {f"ai.telemetry.metadata.{key}": claims.conversation for key in _CONVERSATION_KEYS},
        "agent": {"ai.telemetry.functionId": claims.agent},
        "model": {
            "ai.model.provider": claims.provider,
            "ai.model.id": claims.model,
            "ai.response.model": claims.response_model,
            "ai.prompt.messages": claims.prompt,
            "ai.prompt.tools": claims.tools,
            "ai.prompt.toolChoice": claims.setting("tool_choice"),
            "ai.response.finishReason": claims.finish_reason,
            "ai.usage.inputTokens": claims.input_tokens,
            "ai.usage.promptTokens": claims.input_tokens,
            "ai.usage.cachedInputTokens": claims.cached_tokens,
            "ai.usage.outputTokens": claims.output_tokens,
            "ai.usage.completionTokens": claims.output_tokens,
            **claims.settings_under("ai.settings."),
        },
        "tool": {
            "ai.toolCall.name": claims.tool_name,
            "ai.toolCall.id": claims.call_id,
            "ai.toolCall.args": claims.arguments,
            "ai.toolCall.input": claims.arguments,
            "ai.toolCall.result": claims.result,
            "ai.toolCall.output": claims.result,
        },
    },
    marks=("ai.operationId", "ai.prompt.messages", "ai.toolCall.name"),
    read=_read,
)
