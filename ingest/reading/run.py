"""Builds a Run from the spans of a trace."""

import logging
from collections.abc import Iterable, Sequence

import msgspec

from replaygate.ingest.reading.agents import Agents
from replaygate.ingest.reading.calls import ANSWER_TOOLS, answer_in, tool_calls_of
from replaygate.ingest.reading.duplicates import model_calls_of
from replaygate.ingest.reading.omissions import restore_tool_turns
from replaygate.ingest.reading.readiness import REMEDIES, readiness_of
from replaygate.ingest.reading.results import is_refusal
from replaygate.ingest.reading.retrievals import retrievals_of
from replaygate.ingest.reading.steps import steps_of
from replaygate.ingest.reading.traits import traits_of
from replaygate.ingest.reading.tree import Tree
from replaygate.schemas.jsontext import dumps, members_of, spelling, unquoted
from replaygate.schemas.messages import Message
from replaygate.schemas.run import Run, Step, ToolCall
from replaygate.schemas.tool_names import looks_read_only
from replaygate.schemas.trace import Span, Trace

_LONGEST_RUN_ATTRIBUTE = 200
_SIGNS_OF_AN_AGENT = ("model", "tool", "agent", "message")


def run_of(trace: Trace) -> Run | None:
    """None for a trace in which no agent took part."""
    if not any(span.role in _SIGNS_OF_AN_AGENT for span in trace.spans):
        return None
    run = Run(trace_id=trace.trace_id, conversation_id=trace.conversation_id)
    try:
        _fill(run, trace)
    except Exception as error:
        # The spans have been acknowledged, and one odd trace must not keep a batch from being stored.
        logging.getLogger(__name__).warning("Trace %s is unreadable (%s).", trace.trace_id, type(error).__name__)
        run.readiness, run.readiness_reason, run.terminal_state = "not_replayable", REMEDIES["unreadable"], "unknown"
    return run


def summarise(run: Run, scope: str = "") -> None:
    """Fill in what follows from the run's steps and calls. `scope` chooses the remedy in its readiness reason."""
    steps, calls = run.steps, run.tool_calls
    run.readiness, run.readiness_reason = readiness_of(steps, calls, scope)
    label(run)
    run.model_calls = len(steps)
    run.tool_errors = sum([call.is_error for call in calls])
    run.retries = _retries(steps, calls)
    run.input_tokens = _total([step.input_tokens for step in steps])
    run.cached_tokens = _total([step.cached_tokens for step in steps])
    run.output_tokens = _total([step.output_tokens for step in steps])
    run.terminal_state = "unknown"
    if own := [step for step in steps if not step.depth]:
        first, last = own[0], own[-1]
        run.request = _request(first.prompt)
        run.final_answer = _answer(last.reply)
        run.terminal_state = _terminal_state(last, calls)


def label(run: Run) -> None:
    """Copy names and versions from the steps and calls. Scrubbing a run misses these copies, so this must follow it."""
    names = [call.name for call in run.tool_calls]
    run.trajectory = " > ".join([call.name for call in run.tool_calls if not call.depth])
    run.task = ([name for name in names if not looks_read_only(name)] or names or ["no_tool"])[-1]
    if first := next((step for step in run.steps if not step.depth), None):
        run.agent = first.agent or run.agent
        run.model, run.prompt_version, run.tools_version = first.model, first.prompt_version, first.tools_version


def _fill(run: Run, trace: Trace) -> None:
    spans = [span for span in trace.spans if not span.is_log]
    logs = [span for span in trace.spans if span.is_log] if len(spans) < len(trace.spans) else []
    timed = spans or logs
    run.start_ns = timed[0].start_ns
    run.latency_ms = max(max([span.end_ns for span in timed]) - run.start_ns, 0) / 1e6
    tree = Tree(spans)
    model_calls = model_calls_of(spans, logs, tree)
    restore_tool_turns(model_calls, tree)
    agents = Agents(tree, model_calls)
    run.steps = steps_of(model_calls, agents)
    run.tool_calls = tool_calls_of(run.steps, spans, tree, agents)
    run.retrievals = retrievals_of(spans, run.steps, run.tool_calls, tree)
    summarise(run, next((call.span.scope for call in model_calls if call.span.gap), ""))

    root = next((span for span in spans if span.parent_span_id is None), tree.parents_first[0] if spans else logs[0])
    agent = next((span for span in tree.parents_first if span.role == "agent"), root)
    run.agent = run.agent or agent.agent
    run.resource = root.resource
    _add_attributes(run, [*reversed(tree.parents_first), root])
    _add_outcome(run, root, agent, spans)
    decisions = [span.policy_decision for span in spans if span.policy_decision]
    decisions += [call.policy_decision for call in run.tool_calls if call.policy_decision]
    run.policy_decision = next(filter(is_refusal, decisions), decisions[-1] if decisions else None)
    run.traits = traits_of(run)


def _add_attributes(run: Run, innermost_first: Sequence[Span]) -> None:
    attributes: dict[str, msgspec.Raw] = {}
    for span in innermost_first:
        if span.attributes != "{}":
            attributes.update(members_of(span.attributes) or ())
    if (state := attributes.pop("replaygate.initial_state", None)) is not None:
        run.initial_state = unquoted(spelling(state))
    run.attributes = dumps({key: raw for key, raw in attributes.items() if len(raw) <= _LONGEST_RUN_ATTRIBUTE})


def _add_outcome(run: Run, root: Span, agent: Span, spans: Sequence[Span]) -> None:
    """What the steps leave open, from the agent's span, or from code that gave the answer by calling a tool."""
    given = [s for s in spans if s.role == "tool" and s.inputs and s.inputs[0].parts[0].name in ANSWER_TOOLS]
    if given and (output := given[-1].output) and not (run.steps and (run.steps[-1].reply or output).calls):
        run.final_answer = output.parts[0].content
    if agent.role == "agent":
        run.request = run.request or _request(agent.inputs)
        if run.terminal_state == "unknown" and (answer := _answer(agent.output)):
            run.final_answer, run.terminal_state = answer, "answered"
    if any(span.is_error and span.role in ("agent", "other") for span in (root, agent)):
        run.terminal_state = "error"


def _request(prompt: Sequence[Message]) -> str | None:
    return next((message.text for message in reversed(prompt) if message.role == "user" and message.text), None)


def _answer(reply: Message | None) -> str | None:
    if reply is None:
        return None
    if not (calls := reply.calls):
        return reply.text
    return next((answer_in(call) for call in calls if call.name in ANSWER_TOOLS), None)


def _terminal_state(last: Step, calls: Sequence[ToolCall]) -> str:
    if last.error:
        return "error"
    if last.finish_reason == "content_filter":
        return "refused"
    if last.reply is None:
        return "unknown"
    if _answer(last.reply) is None:
        waiting = any(call.step == last.seq and call.result is None and not call.refused for call in calls)
        return "awaiting_tool" if waiting else "tool_ended"
    return "truncated" if last.finish_reason == "length" else "answered"


def _retries(steps: Sequence[Step], calls: Sequence[ToolCall]) -> int:
    """A record's `retries` includes those of the failed record before it, so each series counts once."""
    total = 0
    for series in ([(s.retries, bool(s.error)) for s in steps], [(c.retries, c.is_error) for c in calls]):
        counted = 0
        for retries, failed in series:
            total += retries - counted if retries > counted else retries
            counted = retries if failed else 0
    return total


def _total(counts: Iterable[int | None]) -> int | None:
    known = [count for count in counts if count is not None]
    return sum(known) if known else None
