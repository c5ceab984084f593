"""Finds, for each call that a model asked for, its result in a later prompt and the span that ran it."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from operator import attrgetter

from msgspec import Struct

from replaygate.schemas.jsontext import canonical, parsed
from replaygate.schemas.messages import Part
from replaygate.schemas.run import Step
from replaygate.schemas.trace import Span

_LAST_WORD = re.compile(r"[\w-]{1,128}\Z")
_MOST_LOOKALIKES = 64
_asked_at = attrgetter("step.start_ns")


class Asked(Struct, gc=False):
    part: Part
    step: Step
    seen: Part | None = None
    """The result as a later prompt shows it."""
    seen_by: int | None = None
    span: Span | None = None


def asked_in(steps: Sequence[Step]) -> list[Asked]:
    """Call ids repeat, so a result is looked for only at the end of a prompt, among the calls that still wait."""
    asked: list[Asked] = []
    waiting: dict[str | None, list[Asked]] = defaultdict(list)
    latest: dict[tuple[str | None, int], list[Asked]] = {}
    unseen = 0
    for step in steps:
        prompt, thread = step.prompt, (step.agent, step.depth)
        start = end = len(prompt) if unseen else 0
        while start and prompt[start - 1].role != "assistant":
            start -= 1
        for index in range(start, end):
            for part in prompt[index].parts:
                if part.type != "tool_result":
                    continue
                call = _answered(part, step, waiting.get(part.id) if part.id else None, latest.get(thread, ()))
                if call and call.step.prompt[index : index + 1] != [prompt[index]]:
                    call.seen, call.seen_by = part, step.seq
                    unseen -= 1
        if step.reply and (own := [Asked(part, step) for part in step.reply.parts if part.type == "tool_call"]):
            unseen += len(own)
            latest[thread] = own
            asked += own
            for call in own:
                waiting[call.part.id].append(call)
    if unseen and any(call.seen is None and call.step is not steps[-1] for call in asked):
        _look_everywhere(asked, steps)
    return asked


def claim_spans(asked: Sequence[Asked], spans: Sequence[Span]) -> list[Span]:
    """Give the calls their spans: by id, else by arguments, else by name alone. Returns the spans left over."""
    for key in (_by_id, _by_arguments, _by_name):
        if not spans:
            break
        groups = _unclaimed(asked, key)
        left = []
        for span in spans:
            group = groups.get(key(span.inputs[0].parts[0]), [])
            index = _turn_of(span, group)
            # An id holds even where clocks differ.
            if index is not None or (group and key is _by_id):
                group.pop(index or 0).span = span
            else:
                left.append(span)
        spans = left
    return list(spans)


def failed_attempts(asked: Sequence[Asked], spans: Sequence[Span]) -> dict[str, list[Span]]:
    """Where the agent's code repeated a failed call without being asked again: the failures, by the last span's id."""
    asked_at: dict[str | None, list[int]] = defaultdict(list)
    for call in asked:
        asked_at[call.part.name].append(call.step.start_ns)
    failing: dict[tuple[Part, int], list[Span]] = {}
    attempts = {}
    for span in spans:
        part = span.inputs[0].parts[0]
        key = part, bisect_right(asked_at.get(part.name, ()), span.start_ns)
        series = failing.get(key, [])
        if series and series[-1].end_ns > span.start_ns:
            continue
        series.append(span)
        if span.is_error and key[1]:
            failing[key] = series
        elif len(series) > 1:
            attempts[span.span_id] = failing.pop(key)[:-1]
    return attempts | {series[-1].span_id: series[:-1] for series in failing.values()}


def claim_plain_spans(asked: Sequence[Asked], spans: Sequence[Span]) -> None:
    """A span that no convention marks as a tool's, but that is named after the tool and follows the call."""
    groups = _unclaimed(asked, _by_name)
    for span in spans if groups else ():
        name = _LAST_WORD.search(span.name[-128:])
        group = groups.get(span.name) or groups.get(name and name[0], [])
        if (index := _turn_of(span, group)) is None:
            continue
        parallel = [call for call in group[index : index + _MOST_LOOKALIKES] if call.step is group[index].step]
        shown = [sum(value in span.attributes for value in _values(call.part)) for call in parallel]
        group.pop(index + shown.index(max(shown))).span = span


def _answered(result: Part, step: Step, same_id: list[Asked] | None, latest: Sequence[Asked]) -> Asked | None:
    if not same_id:
        unnumbered = (call for call in latest if call.seen is None and not (call.part.id and result.id))
        return next((call for call in unnumbered if result.name in (None, call.part.name)), None)
    if len(same_id) == 1:
        return same_id[0] if same_id[0].seen is None else None
    # Agents that run side by side may use the same ids. The call stands in the prompt of the one that it belongs to.
    echoed = next((message.calls for message in reversed(step.prompt) if message.role == "assistant"), [])
    waiting = [call for call in same_id[-_MOST_LOOKALIKES:] if call.seen is None]
    own = [call for call in waiting if call.part in echoed] or [c for c in waiting if c.step.agent == step.agent]
    return next((call for call in own if call.step is own[-1].step), waiting[-1] if waiting else None)


def _look_everywhere(asked: Sequence[Asked], steps: Sequence[Step]) -> None:
    """The step that first showed a result may be lost. Further back in a prompt, only a unique id can be trusted."""
    uses = Counter(call.part.id for call in asked)
    wanted = {call.part.id: call for call in asked if call.seen is None and call.part.id and uses[call.part.id] == 1}
    first_shown: dict[str | None, tuple[Part, int]] = {}
    known = set()
    for step in steps if wanted else ():
        for message in step.prompt:
            if message not in known:
                known.add(message)
                for part in message.parts:
                    if part.type == "tool_result":
                        first_shown.setdefault(part.id, (part, step.seq))
    for call_id, call in wanted.items():
        if call_id in first_shown and first_shown[call_id][1] > call.step.seq:
            call.seen = first_shown[call_id][0]


def _unclaimed(asked: Sequence[Asked], key: Callable[[Part], Hashable]) -> dict[Hashable, list[Asked]]:
    groups = defaultdict(list)
    for call in asked:
        if call.span is None and (own := key(call.part)):
            groups[own].append(call)
    return groups


def _turn_of(span: Span, group: list[Asked]) -> int | None:
    """Where in the group the calls of the last step before the span begin."""
    if len(group) == 1:
        return 0 if group[0].step.start_ns <= span.start_ns else None
    if not (index := bisect_right(group, span.start_ns, key=_asked_at)):
        return None
    return bisect_left(group, _asked_at(group[index - 1]), key=_asked_at)


def _by_id(call: Part) -> Hashable:
    return call.id


def _by_name(call: Part) -> Hashable:
    return call.name


def _by_arguments(call: Part) -> Hashable:
    return call.name, *sorted(_values(call))


def _values(call: Part) -> list[str]:
    """The arguments without their names, which a span may not record."""
    arguments = parsed(call.content)
    values = (
        arguments.values() if isinstance(arguments, dict) else arguments if isinstance(arguments, list) else [arguments]
    )
    return [value if isinstance(value, str) else canonical(value) for value in values]
