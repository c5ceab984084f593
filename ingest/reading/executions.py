"""What the spans of a tool call add to it: its outcome, its failed attempts, and what `@tool` saw."""

from collections.abc import Sequence

from msgspec.structs import replace

from replaygate.ingest.reading.pairing import Asked, failed_attempts
from replaygate.ingest.reading.results import is_refusal, unwrapped
from replaygate.ingest.reading.tree import Tree
from replaygate.schemas.jsontext import members_of, parsed, spelling, unquoted
from replaygate.schemas.run import ToolCall
from replaygate.schemas.trace import Span

_RETRIES, _ERROR_FIELDS = "replaygate.retries", "replaygate.error_fields"
_OUR_SCOPE = '{"name":"replaygate",'


def function_spans(tools: Sequence[Span], spans: Sequence[Span], tree: Tree) -> dict[str, list[Span]]:
    """The spans of `@tool`, by the id of the one in `tools` that stands for them, which may be a framework's."""
    ours = [span for span in spans if span.role == "tool" and span.scope.startswith(_OUR_SCOPE)]
    functions: dict[str, list[Span]] = {span.span_id: [] for span in tools} if ours else {}
    for span in ours:
        outer: Span | None = span
        while outer and outer.span_id not in functions:
            outer = tree.enclosing[outer.span_id]
        if outer and not (functions[outer.span_id] and functions[outer.span_id][-1].end_ns > span.start_ns):
            functions[outer.span_id].append(span)
    return functions


def without_attempts(
    asked: Sequence[Asked], tools: Sequence[Span], functions: dict[str, list[Span]], tree: Tree
) -> tuple[list[Span], dict[str, list[Span]]]:
    """The spans whose outcome a model may have seen, and for each the failures that the agent's code kept from it."""
    attempts = failed_attempts(asked, tools)
    hidden = {span.span_id for failures in attempts.values() for span in failures}
    last = [span for span in tools if span.span_id not in hidden]
    for at, span in enumerate(last):
        inner = functions.get(span.span_id, [])
        if len(inner) > 1 and all(one.is_error for one in inner[:-1]):  # Retried within a framework's span.
            attempts[span.span_id] = inner[:-1]
            last[at] = replace(span, is_error=tree.by_id[span.span_id].is_error or inner[-1].is_error)
    return last, attempts


def as_made(call: ToolCall, functions: dict[str, list[Span]], attempts: dict[str, list[Span]]) -> list[ToolCall]:
    """The call after its failed attempts, each as the function saw it where `@tool` recorded that."""
    made = []
    for span in attempts.get(call.span_id or "", ()):
        made.append(attempt := replace(call, result=None, refused=False, retries=0, retried=True))
        add_span(attempt, span)
        _add_function(attempt, (functions.get(span.span_id) or [span])[-1])
    for span in functions.get(call.span_id or "", [])[-1:]:
        _add_function(call, span)
    return [*made, call]


def _add_function(call: ToolCall, span: Span) -> None:
    if not span.scope.startswith(_OUR_SCOPE) or span.gap or not (span.output or span.error_type):
        return
    seen, call.given, call.error_type = call.result, span.inputs[0].parts[0].content or None, span.error_type
    call.result = span.output.parts[0].content if span.output else _failure_of(span)
    if seen and seen.startswith(("{", "[")) and seen.replace(" ", "") == (call.result or "").replace(" ", ""):
        call.result = seen  # The same JSON need not be kept twice.
    call.shown = None if seen == call.result else seen
    if _ERROR_FIELDS in span.attributes and (fields := (members_of(span.attributes) or {}).get(_ERROR_FIELDS)):
        call.error_fields = unquoted(spelling(fields))


def _failure_of(span: Span) -> str | None:
    return (span.status_message or "").partition("Traceback (most recent")[0] or span.error_type


def add_span(call: ToolCall, span: Span) -> None:
    call.span_id, call.is_error, call.error_type = span.span_id, span.is_error, span.error_type
    if span.policy_decision:
        call.policy_decision, call.refused = span.policy_decision, is_refusal(span.policy_decision)
    call.latency_ms = span.latency_ms
    if span.output and span.output.parts and not span.gap:
        call.result, failed = unwrapped(span.output.parts[0].content)
        call.is_error |= failed
    elif span.is_error:
        call.result = _failure_of(span)
    if _RETRIES in span.attributes and isinstance(attributes := parsed(span.attributes), dict):
        retries = attributes.get(_RETRIES)
        call.retries = retries if type(retries) is int and 0 <= retries < 2**31 else 0
