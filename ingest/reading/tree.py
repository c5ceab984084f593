"""Which spans of a trace lie inside which."""

from collections.abc import Sequence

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
        for span in spans:
            if span.span_id not in self.enclosing:
                self._place(span)

    def _place(self, span: Span) -> None:
        path: dict[str, Span] = {}
        above: Span | None = span
        while above and above.span_id not in self.enclosing and above.span_id not in path:
            path[above.span_id] = above
            above = self.by_id.get(above.parent_span_id or "")
        if above and above.span_id in path:
            above = None
        for child in reversed(path.values()):
            enclosing = above if above is None or above.role in _ENCLOSING else self.enclosing[above.span_id]
            self.enclosing[child.span_id] = enclosing
            in_model_call = enclosing and enclosing.role == "model"
            self.owner[child.span_id] = self.owner[enclosing.span_id] if enclosing and in_model_call else enclosing
            self.parents_first.append(child)
            above = child
