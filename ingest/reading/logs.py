"""Turns log records into the model calls that they describe."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from operator import attrgetter

from msgspec.structs import replace

from replaygate.ingest.reading.draft import is_skeleton
from replaygate.ingest.reading.shapes import told_once
from replaygate.ingest.reading.tree import Tree
from replaygate.schemas.trace import Span

_place = attrgetter("start_ns", "position")


def logged_calls(logs: Sequence[Span], models: Sequence[Span], tree: Tree) -> dict[str | None, list[Span]]:
    """The calls by the id of their model span. Those under None have no such span, or none so far."""
    by_parent = defaultdict(list)
    for log in logs:
        by_parent[log.parent_span_id].append(log)
    found: dict[str | None, list[Span]] = defaultdict(list)
    for parent_id, own in by_parent.items():
        parent = tree.by_id.get(parent_id or "")
        is_one_call = parent is not None and parent.role == "model"
        for call in _calls_in(own, is_one_call):
            if is_one_call:
                found[parent_id].append(call)
            elif not models or (parent_id and not parent):
                found[None].append(call)
            else:
                # It was emitted in the caller's context, not in the model span's.
                during = models[max(bisect_right(models, call.start_ns, key=attrgetter("start_ns")) - 1, 0)]
                if during.start_ns <= call.start_ns <= during.end_ns:
                    found[during.span_id].append(call)
    return found


def _calls_in(logs: Sequence[Span], is_one_call: bool) -> Iterator[Span]:
    if is_one_call and logs[-1].inputs and logs[0].start_ns == logs[-1].start_ns:
        # Equal times do not tell the order, but a reply follows its prompt.
        logs = sorted(logs, key=lambda log: not log.inputs)
    messages: list[Span] = []
    answered = False
    for log in logs:
        if log.role == "message":
            if log.inputs:
                messages.append(log)
            elif messages or not answered:
                yield _call(messages, log)
                messages, answered = [], True
        elif log.role == "model":
            yield log
    if messages:
        yield _call(messages, messages[-1])


def _call(messages: Sequence[Span], last: Span) -> Span:
    prompt = told_once([log.inputs[0] for log in messages])
    gap = next(filter(None, [log.gap for log in messages]), "no_content" if is_skeleton(prompt) else None)
    if len(set(map(_place, messages))) < len(messages):
        # Records of one time were ranked in separate writes.
        gap = gap or "unordered"
    start = messages[0].start_ns if messages else last.start_ns
    return replace(last, inputs=prompt, gap=gap, start_ns=start)
