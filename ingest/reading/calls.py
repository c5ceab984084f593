"""Pairs the calls that a model asked for with their results, from later prompts and from tool spans."""

from collections.abc import Sequence

from replaygate.schemas.jsontext import parsed
from replaygate.schemas.messages import Part
from replaygate.schemas.run import Step, ToolCall
from replaygate.schemas.trace import Span

_REFUSALS = {"deny", "denied", "refused", "blocked", "rejected"}


def tool_calls_of(steps: Sequence[Step], tool_spans: Sequence[Span]) -> list[ToolCall]:
    unclaimed = list(tool_spans)
    calls: list[ToolCall] = []
    for step, following in zip(steps, [*steps[1:], None], strict=False):
        seen = results_shown(step, following) if following else []
        for asked in step.reply.calls if step.reply else []:
            call = ToolCall(seq=len(calls), name=asked.name or "", arguments=asked.content, call_id=asked.id)
            call.step, call.agent, call.depth = step.seq, step.agent, step.depth
            if span := next((span for span in unclaimed if _ran(span, asked)), None):
                unclaimed = [other for other in unclaimed if other is not span]
                _add_span(call, span)
            if result := next((part for part in seen if part.id == asked.id), None):
                seen.remove(result)
                call.result, call.is_error = result.content, call.is_error or result.is_error
            calls.append(call)
    for span in unclaimed:
        asked = span.inputs[0].parts[0]
        calls.append(ToolCall(seq=len(calls), name=asked.name or "", arguments=asked.content or "{}"))
        _add_span(calls[-1], span)
    for before, call in zip(calls, calls[1:], strict=False):  # noqa: RUF007
        if before.is_error and (before.name, parsed(before.arguments)) == (call.name, parsed(call.arguments)):
            call.retries = before.retries + 1
    return calls


def results_shown(step: Step, following: Step) -> list[Part]:
    """The results that a later prompt adds. Call ids repeat, so earlier ones must not be looked at."""
    added = following.prompt[len(step.prompt) :]
    return [part for message in added for part in message.parts if part.type == "tool_result"]


def _ran(span: Span, asked: Part) -> bool:
    ran = span.inputs[0].parts[0]
    if ran.name != asked.name:
        return False
    if ran.id and asked.id:
        return ran.id == asked.id
    return not ran.content or parsed(ran.content) == parsed(asked.content)


def _add_span(call: ToolCall, span: Span) -> None:
    call.span_id, call.is_error, call.policy_decision = span.span_id, span.is_error, span.policy_decision
    call.latency_ms = (span.end_ns - span.start_ns) / 1e6
    call.refused = (span.policy_decision or "").lower() in _REFUSALS
    call.result = span.output.parts[0].content if span.output else span.status_message
