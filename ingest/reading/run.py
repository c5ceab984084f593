"""Builds a Run from the spans of a trace."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

import msgspec

from replaygate.ingest.reading.calls import tool_calls_of
from replaygate.ingest.reading.readiness import readiness_of
from replaygate.ingest.reading.traits import traits_of
from replaygate.schemas.jsontext import as_text, content_hash, dumps, parsed
from replaygate.schemas.messages import Message
from replaygate.schemas.run import Retrieval, Run, Step, ToolCall
from replaygate.schemas.tool_names import looks_read_only
from replaygate.schemas.trace import Span, Trace

_LONGEST_RUN_ATTRIBUTE = 200
_split_object = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def run_of(trace: Trace) -> Run | None:
    """None for a trace in which no agent took part."""
    spans = [span for span in trace.spans if not span.is_log]
    if all(span.role == "other" for span in spans):
        return None
    ids = {span.span_id for span in spans}
    root = next((span for span in spans if span.parent_span_id not in ids), spans[0])
    agent = next((span for span in spans if span.role == "agent"), root)
    steps = [_step(seq, span, agent) for seq, span in enumerate(s for s in spans if s.role == "model")]
    calls = tool_calls_of(steps, [span for span in spans if span.role == "tool"])
    attributes = {
        key: value
        for text in dict.fromkeys(span.attributes for span in spans if span is not root) | {root.attributes: 0}
        for key, value in _split_object(text).items()
    }
    state = attributes.pop("replaygate.initial_state", None)
    run = Run(
        trace_id=trace.trace_id,
        conversation_id=trace.conversation_id,
        policy_decision=next((span.policy_decision for span in reversed(spans) if span.policy_decision), None),
        initial_state=None if state is None else as_text(msgspec.json.decode(state)),
        agent=agent.agent,
        start_ns=spans[0].start_ns,
        latency_ms=(max(span.end_ns for span in spans) - spans[0].start_ns) / 1e6,
        resource=root.resource,
        attributes=dumps({k: v for k, v in attributes.items() if len(v) <= _LONGEST_RUN_ATTRIBUTE}),
        steps=steps,
        tool_calls=calls,
        retrievals=_retrievals(spans, steps, calls),
    )
    summarise(run)
    if root.is_error:
        run.terminal_state = "error"
    run.traits = traits_of(run)
    return run


def summarise(run: Run) -> None:
    """Fill in what follows from the run's steps and calls."""
    steps, calls = run.steps, run.tool_calls
    run.readiness, run.readiness_reason = readiness_of(steps, calls)
    names = [call.name for call in calls]
    run.trajectory = " > ".join(names)
    run.task = ([name for name in names if not looks_read_only(name)] or names or ["no_tool"])[-1]
    run.model_calls = len(steps)
    run.tool_errors = sum(call.is_error for call in calls)
    run.retries = sum(bool(call.retries) for call in calls) + sum(bool(step.retries) for step in steps)
    run.input_tokens = _total(step.input_tokens for step in steps)
    run.cached_tokens = _total(step.cached_tokens for step in steps)
    run.output_tokens = _total(step.output_tokens for step in steps)
    run.terminal_state = _terminal_state(steps, calls)
    if steps:
        first, last = steps[0], steps[-1]
        run.model, run.prompt_version, run.tools_version = (
            first.model,
            first.prompt_version,
            first.tools_version,
        )
        run.request = next((m.text for m in reversed(first.prompt) if m.role == "user" and m.text), None)
        run.final_answer = last.reply.text if last.reply and not last.reply.calls else None


def _step(seq: int, span: Span, agent: Span) -> Step:
    tools = span.tools or agent.tools
    system = next((message for message in span.inputs if message.role == "system"), None)
    return Step(
        seq=seq,
        prompt=span.inputs,
        reply=span.output,
        tools=tools,
        gap=span.gap,
        span_id=span.span_id,
        agent=span.agent or agent.agent,
        provider=span.provider,
        model=span.model or span.response_model,
        prompt_version=span.prompt_version or (version_of(system) if system else None),
        tools_version=version_of(tools) if tools else None,
        parameters=span.parameters,
        finish_reason=span.finish_reason,
        error=(span.status_message or "error") if span.is_error else None,
        start_ns=span.start_ns,
        latency_ms=(span.end_ns - span.start_ns) / 1e6,
        input_tokens=span.input_tokens,
        cached_tokens=span.cached_tokens,
        output_tokens=span.output_tokens,
    )


@lru_cache(maxsize=256)
def version_of(message: Message) -> str:
    return content_hash(message)


def _retrievals(spans: Sequence[Span], steps: Sequence[Step], calls: Sequence[ToolCall]) -> list[Retrieval]:
    """Retrieval spans, and tool calls whose result is a list of documents."""
    found: list[Retrieval] = []
    for span in spans:
        if span.role == "retrieval" and span.output:
            before = [step.seq for step in steps if step.start_ns <= span.start_ns]
            query, documents = span.inputs[0].text, span.output.text
            found.append(Retrieval(seq=len(found), name=span.name, query=query, documents=documents))
            found[-1].step, found[-1].span_id = max(before, default=None), span.span_id
    for call in calls:
        if call.result and '"documents"' in call.result and isinstance(result := parsed(call.result), dict):
            documents = dumps(result.get("documents", []))
            found.append(Retrieval(seq=len(found), name=call.name, query=call.arguments, documents=documents))
            found[-1].step, found[-1].span_id = call.step, call.span_id
    return found


def _terminal_state(steps: Sequence[Step], calls: Sequence[ToolCall]) -> str:
    if not steps:
        return "unknown"
    last = steps[-1]
    if last.error:
        return "error"
    if last.reply is None:
        return "unknown"
    if last.reply.calls:
        return "awaiting_tool" if calls[-1].result is None else "tool_ended"
    return {"length": "truncated", "content_filter": "refused"}.get(last.finish_reason or "", "answered")


def _total(counts: Iterable[int | None]) -> int | None:
    known = [count for count in counts if count is not None]
    return sum(known) if known else None
