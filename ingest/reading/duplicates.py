"""Counts each model call and tool call once, although several spans and log records may describe it."""

from collections import defaultdict
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from replaygate.ingest.reading.logs import logged_calls
from replaygate.ingest.reading.loops import after_tools, rounds_of
from replaygate.ingest.reading.tree import Tree
from replaygate.schemas.messages import Message
from replaygate.schemas.trace import Span

_FILLED = (
    *("agent", "model", "response_model", "prompt_version", "finish_reason", "policy_decision", "error_type"),
    *("status_message", "input_tokens", "cached_tokens", "output_tokens"),
)
_values = attrgetter(*_FILLED)
_NEIGHBOURS = 8


class ModelCall(Struct, gc=False):
    span: Span
    owner: Span | None
    """The agent, tool or guardrail that made it."""
    retries: int = 0
    from_logs: bool = False
    """Its prompt was put together from one log record for each message."""


def model_calls_of(spans: Sequence[Span], logs: Sequence[Span], tree: Tree) -> list[ModelCall]:
    models = [span for span in spans if span.role == "model"]
    copies = logged_calls(logs, models, tree) if logs else {}
    failed_requests: dict[str | None, int] = {}
    tools_inside: dict[str, list[Span]] = {}
    for span in spans:
        if span.role == "other":
            if span.is_error and span.kind == "client":
                failed_requests[span.parent_span_id] = failed_requests.get(span.parent_span_id, 0) + 1
        elif (outer := tree.enclosing[span.span_id]) and outer.role == "model":
            if span.role == "message":
                copies.setdefault(outer.span_id, []).append(span)
            elif span.role == "tool" and span.inputs and span.start_ns < outer.end_ns:
                tools_inside.setdefault(outer.span_id, []).append(span)
    calls = [ModelCall(log, tree.owner.get(log.parent_span_id or "")) for log in copies.get(None, ())]
    inside: dict[str, list[ModelCall]] = defaultdict(list)
    for span in reversed(tree.parents_first):
        if span.role != "model":
            continue
        span_id = span.span_id
        call = ModelCall(span, tree.owner[span_id])
        if span_id in failed_requests:
            call.retries = max(failed_requests[span_id] - span.is_error, 0)
        if span_id in copies:
            for copy in copies[span_id]:
                _absorb(call, ModelCall(copy, None, from_logs=copy.is_log and copy.role == "message"))
        outer = tree.enclosing[span_id]
        siblings = inside[outer.span_id] if outer and outer.role == "model" and _wraps(outer, span) else calls
        siblings += _with_inner(call, _without_twins(inside[span_id])) if span_id in inside else (call,)
    return _unrolled(_without_twins(calls), tools_inside)


def tool_spans_of(tree: Tree) -> list[Span]:
    """An MCP client, its server and the framework may each trace the same call."""
    kept: list[Span] = []
    places: dict[str, int] = {}
    for span in tree.parents_first:
        if span.role != "tool" or not span.inputs:
            continue
        outer = tree.enclosing[span.span_id]
        place = places.get(outer.span_id) if outer else None
        if place is not None and _is_same_tool(kept[place], span):
            kept[place] = _merged_tool_call(kept[place], span)
        else:
            place = len(kept)
            kept.append(span)
        places[span.span_id] = place
    kept.sort(key=lambda span: (span.start_ns, span.end_ns, span.span_id))
    if len({span.scope for span in kept}) < 2:
        return kept
    single: list[Span] = []
    for span in kept:
        if (
            single
            and _overlap(last := single[-1], span)
            and last.inputs[0].parts[0].name == span.inputs[0].parts[0].name
        ):
            single[-1] = _merged_tool_call(last, span)
        else:
            single.append(span)
    return single


def _unrolled(calls: list[ModelCall], inside: dict[str, list[Span]]) -> list[ModelCall]:
    unrolled = []
    for call in calls:
        span = call.span
        if span.output and len(span.output.parts) > 2 and (rounds := rounds_of(span))[0] is not span:
            unrolled += [ModelCall(each, call.owner) for each in rounds]
            continue
        if span.span_id in inside:
            call.span = after_tools(span, inside[span.span_id])
        unrolled.append(call)
    return unrolled


def _with_inner(outer: ModelCall, inner: list[ModelCall]) -> list[ModelCall]:
    """A span around several successful calls is no call itself. Failed ones before a success are its retries."""
    succeeded = [call for call in inner if not call.span.is_error]
    if len(succeeded) > 1:
        for call in inner:
            own, around = call.span, outer.span
            call.span = replace(own, model=own.model or around.model, provider=own.provider or around.provider)
        return inner
    outer.retries += len(inner) - 1
    _absorb(outer, (succeeded or inner)[-1])
    return [outer]


def _without_twins(calls: list[ModelCall]) -> list[ModelCall]:
    """Joins calls that stand side by side: a stream and its end, or two instrumentations that share no context."""
    calls.sort(key=lambda call: (call.span.start_ns, call.span.end_ns, len(call.span.inputs), call.span.span_id))
    mixed = len({call.span.scope for call in calls}) > 1
    if not mixed and all(call.span.output for call in calls):
        return calls
    kept: list[ModelCall] = []
    streaming: dict[tuple[Message, ...], ModelCall] = {}
    for call in calls:
        span, twin = call.span, None
        if streaming and span.start_ns == span.end_ns:
            twin = streaming.pop(tuple(span.inputs), None)
        if mixed and not twin:
            twin = next((other for other in kept[-_NEIGHBOURS:] if _are_twins(other.span, span)), None)
        if twin:
            _absorb(twin, call)
            twin.span.end_ns = max(twin.span.end_ns, span.end_ns)
            continue
        kept.append(call)
        if span.output is None and span.output_tokens is None and not span.is_error:
            streaming[tuple(span.inputs)] = call
    return kept


def _wraps(outer: Span, inner: Span) -> bool:
    """A span that was left current after its call has later calls as its children."""
    if inner.start_ns > outer.end_ns > outer.start_ns:
        return False
    return (outer.scope, outer.name) != (inner.scope, inner.name) or outer.inputs == inner.inputs


def _overlap(earlier: Span, later: Span) -> bool:
    return earlier.scope != later.scope and later.start_ns < earlier.end_ns


def _are_twins(earlier: Span, later: Span) -> bool:
    if not _overlap(earlier, later):
        return False
    if earlier.output and later.output:
        return _gist(earlier.output) == _gist(later.output)
    usage = (later.input_tokens, later.output_tokens)
    return (earlier.is_error and later.is_error) or (
        any(usage) and usage == (earlier.input_tokens, earlier.output_tokens)
    )


def _gist(reply: Message) -> tuple[str, list[str | None]]:
    return reply.text.strip(), [call.name for call in reply.calls]


def _absorb(call: ModelCall, inner: ModelCall) -> None:
    """Takes the fuller of each thing recorded twice. In a tie, the inner record is nearer to what was sent."""
    own, other = call.span, inner.span
    fuller = own if own.inputs and _prompt_rank(own) > _prompt_rank(other) else other
    if not own.inputs and not other.inputs and other.gap == "no_content":
        fuller = own
    span = call.span = _filled(own, other)
    span.inputs, span.gap, span.provider = fuller.inputs, fuller.gap, other.provider or own.provider
    span.output = max(other.output, own.output, key=_said) if own.output else other.output
    span.tools = max(other.tools, own.tools, key=_size) if own.tools else other.tools
    if len(other.parameters or "") >= len(own.parameters or ""):
        span.parameters = other.parameters
    call.retries += inner.retries
    call.from_logs = inner.from_logs if fuller is other else call.from_logs


def _prompt_rank(span: Span) -> tuple[bool, bool, int]:
    return not span.gap, span.gap != "no_content", sum([len(message.parts) for message in span.inputs])


def _said(reply: Message | None) -> int:
    return sum([bool(part.content) for part in reply.parts]) if reply else -1


def _size(message: Message | None) -> int:
    return sum([len(part.content) + 1 for part in message.parts]) if message else 0


def _is_same_tool(outer: Span, inner: Span) -> bool:
    """Frameworks put the server's name before the name of an MCP tool."""
    named, own = outer.inputs[0].parts[0].name or "", inner.inputs[0].parts[0].name or ""
    return named == own or (outer.scope != inner.scope and named.endswith(own))


def _merged_tool_call(outer: Span, inner: Span) -> Span:
    asked, inner_asked = outer.inputs[0].parts[0], inner.inputs[0].parts[0]
    call = replace(asked, content=asked.content or inner_asked.content, id=asked.id or inner_asked.id)
    answered = outer if outer.output and not outer.gap else inner if inner.output else outer
    return _filled(
        outer,
        inner,
        inputs=[Message("assistant", (call,))],
        output=answered.output,
        gap=answered.gap,
        is_error=outer.is_error or inner.is_error,
    )


def _filled(span: Span, other: Span, **chosen: Any) -> Span:
    filled = replace(span, **chosen)
    for name, value in zip(_FILLED, _values(other), strict=True):
        if value is not None and getattr(span, name) is None:
            setattr(filled, name, value)
    return filled
