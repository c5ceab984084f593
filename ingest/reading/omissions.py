"""Some instrumentations record only the text of a prompt, and leave out its tool calls and results."""

from bisect import bisect_left
from collections.abc import Sequence
from operator import attrgetter

from msgspec.structs import replace

from replaygate.ingest.reading.duplicates import ModelCall, tool_spans_of
from replaygate.ingest.reading.loops import LONGEST_REBUILT, result_of
from replaygate.ingest.reading.tree import Tree
from replaygate.schemas.messages import Message
from replaygate.schemas.trace import Span

_CALL_AS_TEXT = "ResponseFunctionToolCall("
_start = attrgetter("start_ns")


def restore_tool_turns(calls: Sequence[ModelCall], tree: Tree) -> None:
    """It shows as a prompt that stays the same although tools have run. Their spans tell what was left out."""
    if len({len(call.span.inputs) for call in calls}) == len(calls):
        return
    latest: dict[str | None, tuple[ModelCall, list[Message]]] = {}
    tools: list[Span] | None = None
    for call in calls:
        span, owner = call.span, call.owner
        # An agent's span without a name stands for one turn of the agent above it.
        thread = None
        if owner:
            thread = owner.parent_span_id if owner.role == "agent" and not owner.agent else owner.span_id
        earlier = latest.get(thread)
        latest[thread] = call, span.inputs
        if not earlier or span.inputs != earlier[1] or span.gap or not _asks(earlier[0].span):
            continue
        before = earlier[0]
        tools = tool_spans_of(tree) if tools is None else tools
        between = tools[
            bisect_left(tools, before.span.start_ns, key=_start) : bisect_left(tools, span.start_ns, key=_start)
        ]
        if ran := [tool for tool in between if tree.owner[tool.span_id] is before.owner]:
            _restore(before, call, ran)


def _asks(span: Span) -> bool:
    reply = span.output
    return reply is not None and not span.is_error and bool(reply.calls or reply.text.startswith(_CALL_AS_TEXT))


def _restore(before: ModelCall, call: ModelCall, ran: list[Span]) -> None:
    asker, reply = before.span, before.span.output or Message("assistant", ())
    results = [result for tool in ran if (result := result_of(tool))]
    if asker.gap or len(results) < max(len(ran), len(reply.calls)) or len(asker.inputs) > LONGEST_REBUILT:
        call.span = replace(call.span, gap="missing_history")
        return
    said = [part for part in reply.parts if part.type != "tool_call" and not part.content.startswith(_CALL_AS_TEXT)]
    reply = Message("assistant", (*said, *[tool.inputs[0].parts[0] for tool in ran]))
    before.span = replace(asker, output=reply)
    call.span = replace(call.span, inputs=[*asker.inputs, reply, *results])
