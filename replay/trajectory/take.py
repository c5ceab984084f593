"""What a candidate did in one user turn, read into the same Run as production traffic."""

import time
from collections.abc import Iterable
from itertools import pairwise

from msgspec.structs import replace

from replaygate.ingest.reading.run import run_of, summarise
from replaygate.replay.trajectory.exchanges import Exchange
from replaygate.schemas.jsontext import parsed
from replaygate.schemas.run import Run, ToolCall
from replaygate.schemas.trace import Span, in_order


class Take:
    def __init__(self, calls: list[ToolCall]) -> None:
        """`calls` is the trial's list, which grows."""
        self._calls, self._first = calls, len(calls)
        self._start_ns = time.time_ns()
        self.exchanges: list[Exchange] = []
        self.telemetry: list[bytes] = []

    @property
    def calls(self) -> list[ToolCall]:
        return self._calls[self._first :]

    def asked_of(self, tool: str) -> list[str]:
        """The arguments that the model has given the tool, the latest first."""
        replies = (one.span.output for one in reversed(self.exchanges) if one.span.output)
        return [call.content for reply in replies for call in reply.calls if call.name == tool]

    def run(self, trace_id: str, request: str, answer: str | None) -> Run:
        spans, limited_ms = self._spans(trace_id), 0.0
        if waits := self.exchanges and self._rate_limits():
            spans, limited_ms = [span for span in spans if span.span_id not in waits], _covered_ms(waits.values())
        run = (run_of(in_order(trace_id, spans)) if spans else None) or Run(trace_id=trace_id)
        made = [replace(call) for call in self.calls]
        run.tool_calls = _numbered(_merged(run.tool_calls, made) if run.tool_calls else made)
        cached = {one.span.span_id: one.original_latency_ms for one in self.exchanges if one.original_latency_ms}
        for step in run.steps:
            step.latency_ms = cached.get(step.span_id or "", step.latency_ms)
        summarise(run)
        run.request, run.final_answer, run.initial_state = request, answer, None
        run.resource = run.attributes = "{}"
        if answer is not None and run.terminal_state not in ("truncated", "refused"):
            run.terminal_state = "answered"
        # Recorded and cached answers come at once, so the time that they first took is added.
        waited = sum(call.latency_ms or 0 for call in run.tool_calls) + sum(cached.values()) - limited_ms
        run.start_ns, run.latency_ms = self._start_ns, (time.time_ns() - self._start_ns) / 1e6 + waited
        return run

    def _rate_limits(self) -> dict[str, tuple[int, int]]:
        """The requests that were turned away and sent again, with the time between. That is not the agent's doing."""
        waits = {}
        for at, one in enumerate(self.exchanges):
            later = self.exchanges[at + 1 :] if one.was_limited else []
            if again := next((other for other in later if other.request == one.request), None):
                waits[one.span.span_id] = one.span.start_ns, again.span.start_ns
        return waits

    def _spans(self, trace_id: str) -> list[Span]:
        """The model calls seen on the wire, and of the agent's own spans those that add something."""
        seen = [exchange.span for exchange in self.exchanges]
        if not self.telemetry:
            return seen
        from replaygate.ingest.otlp import from_protobuf
        from replaygate.ingest.reading.spans import TraceReader, records_of

        reader = TraceReader(trace_id)
        for otlp in self.telemetry:
            for record in records_of(from_protobuf("traces", otlp)):
                reader.add_span(*record)
        own = [span for span in reader.trace().spans if span.role != "tool"]
        doubles = set()
        for span in seen:
            for outer in (one for one in own if one.role == "model" and one.start_ns <= span.start_ns <= one.end_ns):
                span.parent_span_id, span.agent = outer.parent_span_id, outer.agent
                span.prompt_version = outer.prompt_version
                doubles.add(outer.span_id)
        return seen + [span for span in own if span.span_id not in doubles]


def _covered_ms(stretches: Iterable[tuple[int, int]]) -> float:
    """Requests that run side by side wait side by side."""
    total = reached = 0
    for start, end in sorted(stretches):
        total, reached = total + max(end - max(start, reached), 0), max(end, reached)
    return total / 1e6


def _merged(asked: list[ToolCall], made: list[ToolCall]) -> list[ToolCall]:
    """The intercepted calls, with those that the model asked for and that never came, in the model's order."""
    calls, unpaired = list(asked), list(range(len(asked)))
    places: dict[int, int] = {}
    for same_arguments in (True, False):
        for number, call in enumerate(made):
            for at in unpaired if number not in places else ():
                other = asked[at]
                if other.name == call.name and (
                    not same_arguments or parsed(other.arguments) == parsed(call.arguments)
                ):
                    _answer_to(other, call)
                    calls[at], places[number] = call, at
                    unpaired.remove(at)
                    break
    ranked, place = [(at, 0, call) for at, call in enumerate(calls)], -1
    for number, call in enumerate(made):
        if number in places:
            place = places[number]
        else:  # The agent's code made it, after the call before it.
            ranked.append((place, number + 1, call))
            same = (one for one in reversed(made[:number]) if (one.name, one.arguments) == (call.name, call.arguments))
            if (before := next(same, None)) and before.is_error and before.step is not None:
                _answer_to(before, call)
                before.retried, before.shown = True, None
    return [call for *_, call in sorted(ranked, key=lambda entry: entry[:2])]


def _answer_to(asked: ToolCall, made: ToolCall) -> None:
    made.step, made.call_id, made.agent, made.depth = asked.step, asked.call_id, asked.agent, asked.depth
    if asked.seen is not None:
        made.shown = None if asked.seen == made.result else asked.seen


def _numbered(calls: list[ToolCall]) -> list[ToolCall]:
    for seq, call in enumerate(calls):
        call.seq = seq
    for before, call in pairwise(calls):
        if before.is_error and (before.name, parsed(before.arguments)) == (call.name, parsed(call.arguments)):
            call.retries = before.retries + 1
    return calls
