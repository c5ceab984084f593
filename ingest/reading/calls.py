"""The tool calls of a run, from the model's replies, later prompts and tool spans."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import pairwise
from operator import itemgetter

from msgspec.structs import replace

from replaygate.ingest.reading.agents import Agents
from replaygate.ingest.reading.duplicates import tool_spans_of
from replaygate.ingest.reading.executions import add_span, as_made, function_spans, without_attempts
from replaygate.ingest.reading.history import flaw_of
from replaygate.ingest.reading.pairing import Asked, asked_in, claim_plain_spans, claim_spans
from replaygate.ingest.reading.results import is_refusal, says_denied, unwrapped
from replaygate.ingest.reading.tree import Tree
from replaygate.schemas.jsontext import dumps, members_of, parsed, spelling, unquoted
from replaygate.schemas.messages import Part
from replaygate.schemas.run import Step, ToolCall
from replaygate.schemas.trace import Span

ANSWER_TOOLS = ("final_answer", "final_result")
"""smolagents and pydantic-ai have the model give its answer as a call."""

_MOST_STEPS_REVISITED = 64


def tool_calls_of(steps: Sequence[Step], spans: Sequence[Span], tree: Tree, agents: Agents) -> list[ToolCall]:
    asked = asked_in(steps)
    tools = _with_decisions(tool_spans_of(tree), spans, tree)
    functions = function_spans(tools, spans, tree)
    attempts: dict[str, list[Span]] = {}
    if any(span.is_error for span in tools):
        tools, attempts = without_attempts(asked, tools, functions, tree)
    unasked = claim_spans(asked, tools)
    if any(call.span is None for call in asked):
        claim_spans(asked, [span for span in spans if span.role == "guardrail" and span.inputs])
        claim_plain_spans(asked, [span for span in spans if span.role == "other"])
    _mark_unannounced_agents(asked, steps)
    placed = [((call.step.seq, False), _asked_call(call)) for call in asked]
    if unasked:
        starts = [step.start_ns for step in steps]
        for span in unasked:
            placed.append(((bisect_right(starts, span.start_ns) - 1, True), _unasked_call(span, tree, agents)))
        placed.sort(key=itemgetter(0))
    calls = [call for _, call in placed if call.name not in ANSWER_TOOLS or call.is_error]
    if any(call.depth and call.step is None for call in calls):
        calls = _after_their_callers(calls, tree)
    if functions or attempts:
        calls = [attempt for call in calls for attempt in as_made(call, functions, attempts)]
    for seq, call in enumerate(calls):
        call.seq = seq
    for before, call in pairwise(calls):
        if before.is_error and (before.name, parsed(before.arguments)) == (call.name, parsed(call.arguments)):
            call.retries = before.retries + 1 if call.given else call.retries + before.retries + 1
    return calls


def answer_in(call: Part) -> str:
    """The answer that a call of one of the `ANSWER_TOOLS` gives."""
    members = members_of(call.content) or {}
    if members.keys() != {"answer"}:
        return call.content
    return unquoted(spelling(members["answer"]))


def _after_their_callers(calls: list[ToolCall], tree: Tree) -> list[ToolCall]:
    """A call that a tool's code made follows that tool, also where several tools ran side by side."""
    places = {call.span_id: at for at, call in enumerate(calls)}

    def path(at: int) -> list[int]:
        span = tree.by_id.get(calls[at].span_id or "") if calls[at].step is None else None
        found = [at]
        while span and (span := tree.owner[span.span_id]) and span.role == "tool":
            if span.span_id in places:
                found.insert(0, places[span.span_id])
        return found

    return [calls[at] for at in sorted(range(len(calls)), key=path)]


def _with_decisions(tools: list[Span], spans: Sequence[Span], tree: Tree) -> list[Span]:
    """A guardrail that runs inside a tool's span, or that names the call, decides about that call."""
    decisions: dict[str | None, str | None] = {}
    for span in spans:
        if span.policy_decision and span.role != "tool":
            owner = tree.owner[span.span_id]
            about = span.inputs[0].parts[0].id if span.role == "guardrail" and span.inputs else owner and owner.span_id
            if about and not is_refusal(decisions.get(about)):
                decisions[about] = span.policy_decision
    if not decisions:
        return tools
    decided = (decisions.get(span.span_id) or decisions.get(span.inputs[0].parts[0].id) for span in tools)
    return [
        replace(span, policy_decision=span.policy_decision or new) for span, new in zip(tools, decided, strict=True)
    ]


def _mark_unannounced_agents(asked: Sequence[Asked], steps: Sequence[Step]) -> None:
    """A model call between a tool call and its result, with other instructions, was made by that tool."""
    spanned = [call for call in asked if call.seen_by and call.seen_by > call.step.seq + 1]
    done = 0
    for call in spanned:
        asker, span, end = call.step, call.span, call.seen_by or 0
        for step in steps[max(asker.seq + 1, done) : end]:
            during = span.start_ns <= step.start_ns <= span.end_ns if span else step.agent == asker.agent
            if during and step.depth == asker.depth and not step.gap and step.prompt[:1] != asker.prompt[:1]:
                step.depth += 1
        done = done if span and end - asker.seq <= _MOST_STEPS_REVISITED else max(done, end)


def _asked_call(asked: Asked) -> ToolCall:
    part, step = asked.part, asked.step
    call = ToolCall(seq=0, name=part.name or "", arguments=part.content)
    call.call_id, call.step, call.agent, call.depth = part.id, step.seq, step.agent, step.depth
    if members_of(part.content) is None:
        call.arguments, call.malformed = dumps({"malformed_arguments": part.content}), True
    if asked.span:
        add_span(call, asked.span)
    if asked.seen and asked.seen.content == call.result:
        call.is_error |= asked.seen.is_error
    elif asked.seen and (asked.seen.content or not step.gap) and flaw_of(asked.seen.content) != "no_content":
        seen, failed = unwrapped(asked.seen.content)
        call.is_error |= failed or asked.seen.is_error
        if call.result is None or call.is_error or not _is_rendering(seen, call.result):
            call.result = seen
    if call.result and says_denied(call.result):
        call.refused, call.policy_decision = True, call.policy_decision or "deny"
    return call


def _is_rendering(seen: str, returned: str) -> bool:
    """Whether the model saw Python's repr of what the tool returned, or a wrapping that only the span lacks."""
    return seen.startswith(("{'", "[{'", "['")) or (seen.startswith('{"result":') and not returned.startswith("{"))


def _unasked_call(span: Span, tree: Tree, agents: Agents) -> ToolCall:
    part, owner = span.inputs[0].parts[0], tree.owner[span.span_id]
    arguments = part.content or "{}"
    if members_of(arguments) is None:
        arguments = dumps({"input": arguments}) if parsed(arguments) is arguments else f'{{"input":{arguments}}}'
    agent = agents.agent_of(owner)
    call = ToolCall(seq=0, name=part.name or "", arguments=arguments, call_id=part.id, depth=agents.depth_in(owner))
    call.agent = (agent.agent if agent else None) or span.agent
    add_span(call, span)
    return call
