"""How much of a run can be replayed, and what to change so that more can."""

from collections.abc import Sequence

from replaygate.schemas.run import Readiness, Step, ToolCall

REMEDIES = {
    "no_model_span": "no model call is traced; instrument the model client",
    "no_content": "prompts are not captured; set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=span_only",
    "cut_short": "prompts are cut short; raise or unset OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT",
}


def readiness_of(steps: Sequence[Step], calls: Sequence[ToolCall]) -> tuple[Readiness, str]:
    if all(step.gap for step in steps):
        return "not_replayable", REMEDIES[steps[0].gap or "" if steps else "no_model_span"]
    if any(call.result is None and not call.refused for call in calls):
        return "partial", "a tool result is missing; record gen_ai.tool.call.result on the tool's span"
    return "replay_ready", "prompts and tool results are recorded"
