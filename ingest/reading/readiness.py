"""How much of a run can be replayed, and what to change so that more can."""

import re
from collections.abc import Sequence
from functools import lru_cache

from replaygate.schemas.run import Readiness, Step, ToolCall

REMEDIES = {
    "no_model_span": "no model call is traced; instrument the model client",
    "no_content": "prompts are not captured; set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=span_only, "
    "or export logs as well if it is event_only",
    "cut_short": "prompts are cut short; raise or unset OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT "
    "and OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT",
    "attribute_limit": "prompts lose messages to the limit of attributes in a span; "
    "raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT or OTEL_ATTRIBUTE_COUNT_LIMIT to 10000",
    "event_limit": "prompts lose messages to the limit of events in a span; raise OTEL_SPAN_EVENT_COUNT_LIMIT to 10000",
    "shortened": "the instrumentation shortens messages; raise its limit on the length of content",
    "missing_history": "prompts lack earlier tool calls or their results; "
    "trace the model client with an instrumentation that records whole messages",
    "inner_calls": "the SDK runs tools inside one model span and does not record them; "
    "turn off its automatic function calling, or capture content in spans",
    "unordered": "a prompt's log records have equal times and came far apart; export content in spans",
    "server_history": "the provider holds the start of the prompt; "
    "send the whole history instead of previous_response_id or conversation",
    "uploaded": "prompts are uploaded elsewhere; unset OTEL_INSTRUMENTATION_GENAI_COMPLETION_HOOK",
    "unreadable": "a span has a shape that replaygate cannot read; it is kept whole in the spans view",
}
_CONTENT_SWITCHES = {
    r"openinference": "unset OPENINFERENCE_HIDE_INPUTS, _HIDE_INPUT_MESSAGES and _HIDE_INPUT_TEXT",
    r"pydantic-ai": "instrument with InstrumentationSettings(include_content=True)",
    r"gcp\.vertex\.agent": "set ADK_CAPTURE_MESSAGE_CONTENT_IN_SPANS=true "
    "and OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY",
    r"haystack": "set HAYSTACK_CONTENT_TRACING_ENABLED=true",
    r"litellm": "set litellm.turn_off_message_logging = False",
    r"agent_framework": "set ENABLE_SENSITIVE_DATA=true",
    r"semantic_kernel": "set SEMANTICKERNEL_EXPERIMENTAL_GENAI_ENABLE_OTEL_DIAGNOSTICS_SENSITIVE=true, "
    "and export the semantic_kernel logger's records at level INFO",
    r"openlit": "call openlit.init(capture_message_content=True)",
    r"langfuse": "let capture_input stay on, and keep the mask function off model inputs",
    r"langsmith": "unset LANGSMITH_HIDE_INPUTS",
    r"logfire": "let Logfire's scrubbing callback keep prompts; replaygate scrubs them",
    r"strands": "remove gen_ai_unredacted_attributes from OTEL_SEMCONV_STABILITY_OPT_IN",
    r'ai"': "remove recordInputs: false from the call's telemetry settings",
    r"com\.anthropic": "the SDK's own spans hold none, so add an instrumentation of the Anthropic client",
    r"opentelemetry\.instrumentation\.(?:openai_v2|botocore)": "set "
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=true, and export logs as well as traces",
    r"traceloop|opentelemetry\.instrumentation\.(?:openai|anthropic|langchain|bedrock|llamaindex)\b": "set "
    "TRACELOOP_TRACE_CONTENT=true",
}
_RESULT_MISSING = (
    "a tool result is missing; wrap each turn in one span, so that the next model call joins the trace, "
    "or record gen_ai.tool.call.result on the tool's span"
)


def readiness_of(steps: Sequence[Step], calls: Sequence[ToolCall], scope: str = "") -> tuple[Readiness, str]:
    """`scope` is that of the instrumentation whose prompts are not whole, as JSON."""
    gaps = [step.gap for step in steps if step.gap]
    if len(gaps) == len(steps):
        return "not_replayable", _remedy(gaps[0] if gaps else "no_model_span", scope)
    if any(call.result is None and not call.refused for call in calls):
        return "partial", f"a tool result is missing, as {_remedy(gaps[0], scope)}" if gaps else _RESULT_MISSING
    if gaps:
        return "replay_ready", f"some steps are left out, as {_remedy(gaps[0], scope)}"
    return "replay_ready", "prompts and tool results are recorded"


@lru_cache(maxsize=256)
def _remedy(gap: str, scope: str) -> str:
    for name, switch in _CONTENT_SWITCHES.items() if gap == "no_content" else ():
        if re.match(rf'\{{"name":"(?:{name})', scope):
            return f"prompts are not captured; {switch}"
    return REMEDIES.get(gap, gap)
