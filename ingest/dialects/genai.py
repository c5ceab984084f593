"""The OpenTelemetry GenAI conventions, with the older names that emitters still use, and replaygate's own."""

from typing import Any

from replaygate.ingest.reading import claims
from replaygate.ingest.reading.dialect import Dialect
from replaygate.ingest.reading.draft import Draft


def _uploaded(draft: Draft, reference: Any) -> Any:
    draft.gap = draft.gap and "uploaded"
    return reference


_CALL = {"gen_ai.tool.name": claims.tool_name, "gen_ai.tool.call.id": claims.call_id}
_CONTENT = {
    "gen_ai.input.messages": claims.prompt,
    "gen_ai.system_instructions": claims.system,
    "gen_ai.output.messages": claims.reply,
}

DIALECT = Dialect(
    kinds={
        "gen_ai.operation.name": {
            **dict.fromkeys(("chat", "text_completion", "generate_content", "completion", "responses"), "model"),
            **dict.fromkeys(("chat.completions", "chat.streaming_completions", "acompletion"), "model"),
            "execute_tool": "tool",
            "retrieval": "retrieval",
            **dict.fromkeys(("embeddings", "invoke_workflow", "create_agent"), "other"),
            "invoke_agent": "agent",
            **dict.fromkeys(("apply_guardrail", "run_guardrail", "guardrail"), "guardrail"),
        }
    },
    implies={
        "gen_ai.tool.name": "tool",
        "gen_ai.retrieval.documents": "retrieval",
        "gen_ai.input.messages": "model",
        "gen_ai.response.finish_reasons": "model",
    },
    shows={
        ("gen_ai.request.model", "gen_ai.response.finish_reasons"): "model",
    },
    claims={
        "any": {
            "gen_ai.conversation.id": claims.conversation,
            "session.id": claims.conversation,
            "gen_ai.agent.name": claims.agent,
            "gen_ai.prompt.version": claims.prompt_version,
            "gen_ai.tool.definitions": claims.tools,
            "replaygate.policy_decision": claims.policy_decision,
            "gen_ai.security.decision.type": claims.policy_decision,
            "gen_ai.guardrail.triggered": claims.verdict,
            "error.type": claims.error_type,
        },
        "model": {
            "gen_ai.provider.name": claims.provider,
            "gen_ai.system": claims.provider,
            "gen_ai.request.model": claims.model,
            "gen_ai.response.model": claims.response_model,
            "gen_ai.response.finish_reasons": claims.finish_reason,
            **_CONTENT,
            "gen_ai.input.messages_ref": _uploaded,
            "gen_ai.request.previous_response.id": claims.continues,
            "gen_ai.usage.input_tokens": claims.input_tokens,
            "gen_ai.usage.prompt_tokens": claims.input_tokens,
            "gen_ai.usage.cache_read.input_tokens": claims.cached_tokens,
            "gen_ai.usage.cache_read_input_tokens": claims.cached_tokens,
            "gen_ai.usage.output_tokens": claims.output_tokens,
            "gen_ai.usage.completion_tokens": claims.output_tokens,
            **claims.settings_under("gen_ai.request."),
        },
        "agent": _CONTENT,
        "tool": {**_CALL, "gen_ai.tool.call.arguments": claims.arguments, "gen_ai.tool.call.result": claims.result},
        "guardrail": _CALL,
        "retrieval": {"gen_ai.retrieval.query.text": claims.query, "gen_ai.retrieval.documents": claims.documents},
    },
)
