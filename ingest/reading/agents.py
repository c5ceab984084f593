"""Tells sub-agents from the agent that called them."""

from collections.abc import Sequence

from replaygate.ingest.reading.duplicates import ModelCall
from replaygate.ingest.reading.tree import Tree
from replaygate.schemas.trace import Span


class Agents:
    """An agent inside a tool is one level deeper. So is one inside another agent that goes on afterwards.

    An agent that takes over for good is a hand-off: it stays at its predecessor's depth, under its own name.
    """

    def __init__(self, tree: Tree, calls: Sequence[ModelCall]) -> None:
        last_call = {call.owner.span_id: call.span.start_ns for call in calls if call.owner}
        self._depths: dict[str, int] = {}
        self._agents: dict[str, Span | None] = {}
        resumes: dict[str, int] = {}
        for span in tree.parents_first:
            if span.role not in ("agent", "tool", "guardrail"):
                continue
            owner = tree.owner[span.span_id]
            outer = owner.span_id if owner else ""
            resumed_at = resumes.get(outer, -1)
            deeper = span.role != "agent" or resumed_at >= span.end_ns
            self._depths[span.span_id] = self._depths.get(outer, 0) + deeper
            self._agents[span.span_id] = span if span.role == "agent" else self._agents.get(outer)
            if span.role == "agent":
                resumes[span.span_id] = last_call.get(span.span_id, -1 if deeper else resumed_at)
        depths = [self._depths[owner] for owner in last_call]
        if (shallowest := min(depths, default=0)) and all(call.owner for call in calls):
            self._depths = {span_id: max(depth - shallowest, 0) for span_id, depth in self._depths.items()}

    def depth_in(self, owner: Span | None) -> int:
        """The depth of the calls that are made inside a span."""
        return self._depths[owner.span_id] if owner else 0

    def agent_of(self, owner: Span | None) -> Span | None:
        return self._agents[owner.span_id] if owner else None
