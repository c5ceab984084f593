"""Which spans of a trace lie inside which."""

from collections.abc import Iterable, Sequence

from replaygate.schemas.trace import Span

_ENCLOSING = ("model", "tool", "agent", "guardrail")


class Tree:
    """Parents may be missing, and ids may form a cycle."""

    def __init__(self, spans: Sequence[Span]) -> None:
        self.by_id = {span.span_id: span for span in spans}
        self.parents_first: list[Span] = []
        self.enclosing: dict[str, Span | None] = {}
        """The nearest model, tool, agent or guardrail span above each span."""
        self.owner: dict[str, Span | None] = {}
        """The same, passing over model spans: some frameworks run a tool inside the call that asked for it."""
        by_id, enclosing, owner = self.by_id, self.enclosing, self.owner
        for span in spans:
            if span.span_id in enclosing:
                continue
            for child in (span,) if span.parent_span_id in enclosing else self._unplaced(span):
                above = by_id.get(child.parent_span_id or "")
                if above is not None and (above.role not in _ENCLOSING or above.span_id not in enclosing):
                    above = enclosing.get(above.span_id)
                enclosing[child.span_id] = above
                owner[child.span_id] = owner[above.span_id] if above is not None and above.role == "model" else above
                self.parents_first.append(child)

    def _unplaced(self, span: Span) -> Iterable[Span]:
        """The span, after those above it that have no place yet."""
        path: dict[str, Span] = {}
        above: Span | None = span
        while above and above.span_id not in self.enclosing and above.span_id not in path:
            path[above.span_id] = above
            above = self.by_id.get(above.parent_span_id or "")
        return reversed(path.values())
