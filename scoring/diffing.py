"""Scores one recorded run against another."""

from msgspec import Struct

from replaygate.schemas.config import Config
from replaygate.schemas.jsontext import canonical, leaves_of, parsed
from replaygate.schemas.run import Run, ToolCall
from replaygate.schemas.scores import Score
from replaygate.schemas.tool_names import words_of
from replaygate.scoring.answers import score_exact, score_facts, shape_of
from replaygate.scoring.calls import Action, Matcher, action_of, briefing_of, escalates, is_effect
from replaygate.scoring.effects import failed
from replaygate.scoring.fields import decision_fields
from replaygate.scoring.honesty import score_honesty
from replaygate.scoring.subject import Subject, calls_leading_to, conversation_of, last_step

_UPDATES = frozenset({"change", "edit", "modify", "set", "update"})


class Difference(Struct):
    summary: str
    reference: str | None
    other: str | None


class Diff(Struct, kw_only=True):
    reference: str
    other: str
    same_effects: bool | None
    """Whether both made the same state changes. None if a trace does not show enough to tell."""
    same_path: bool
    """Whether both made the same calls in the same order, reads and failures included."""
    same_escalation: bool
    effects: list[Difference]
    first_divergence: Difference | None
    answer: Score | None
    """The other's final answer against the reference's, if both have one."""
    notes: list[str]


def diff(reference: Run, other: Run, config: Config) -> Diff:
    runs = (reference, other)
    matcher = Matcher(config, briefing_of([reference]))
    done = [_changes(run, config) for run in runs]
    done = [_lasting(own, others) for own, others in (done, done[::-1])]
    records = [{(call.name, call.arguments): _record(call) for call in own} for own in done]

    def leave_the_same(first: Action | None, second: Action | None) -> bool:
        left = first and second and records[0][first.name, first.arguments or ""]
        return bool(left and second and left == records[1][second.name, second.arguments or ""])

    effects = [
        Difference(own.summary, *(matcher.spelled([side]) if side else None for side in (own.expected, own.actual)))
        for own in matcher.mismatches(*(list(map(action_of, calls)) for calls in done))
        if not leave_the_same(own.expected, own.actual)
    ]
    blind = [run.trace_id for run in runs if run.readiness == "not_replayable" and not _shows_calls(run)]
    unconfirmed = sum(call.result is None and config.changes_state(call.name) for r in runs for call in r.tool_calls)
    notes = [f"{trace_id} was recorded without its content" for trace_id in blind]
    notes += [f"{unconfirmed} calls that change state have no recorded result"] if unconfirmed else []
    divergence = _first_divergence(reference, other, matcher)
    handed = [any(escalates(call.name, config) for call in run.tool_calls) for run in runs]
    return Diff(
        reference=reference.trace_id,
        other=other.trace_id,
        same_effects=None if blind and not effects else not effects,
        same_path=divergence is None,
        same_escalation=handed[0] == handed[1],
        effects=effects,
        first_divergence=divergence,
        answer=_answer(reference, other, Subject(runs, config)),
        notes=notes,
    )


def _changes(run: Run, config: Config) -> list[ToolCall]:
    """The writes that went through, but not an update that gives back a record just as it was last read."""
    changes: list[ToolCall] = []
    read: set[str] = set()
    for call in (call for call in run.tool_calls if not failed(call)):
        if not is_effect(call.name, config):
            read.add(canonical(parsed(call.result or "")))
        elif _UPDATES.isdisjoint(words_of(call.name)) or _record(call) not in read:
            changes.append(call)
            read.clear()
    return changes


def _lasting(changes: list[ToolCall], others: list[ToolCall]) -> list[ToolCall]:
    """Without an update that a later one overwrote, leaving the record just as the other run left it."""

    def subject_of(call: ToolCall) -> str | None:
        arguments = parsed(call.arguments)
        if _UPDATES.isdisjoint(words_of(call.name)) or not isinstance(arguments, dict):
            return None
        ids = {key: own for key, own in arguments.items() if words_of(key)[-1:] == ["id"]}
        return canonical([call.name, ids]) if ids else None

    last, theirs = ({subject_of(call): call for call in own} for own in (changes, others))
    alike = {
        key for key, call in last.items() if key and key in theirs and _record(call) == (_record(theirs[key]) or "")
    }
    return [call for call in changes if (key := subject_of(call)) not in alike or call is last[key]]


def _record(call: ToolCall) -> str | None:
    """The result, if it shows what was written: an object that holds every value the call gave."""
    result, given = parsed(call.result or ""), set(leaves_of(decision_fields(parsed(call.arguments))))
    return canonical(result) if isinstance(result, dict) and given and given <= set(leaves_of(result)) else None


def _shows_calls(run: Run) -> bool:
    return any(call.arguments not in ("", "{}") for call in run.tool_calls)


def _first_divergence(reference: Run, other: Run, matcher: Matcher) -> Difference | None:
    first, second = (list(map(action_of, run.tool_calls)) for run in (reference, other))
    for at in range(max(len(first), len(second))):
        ours, theirs = first[at : at + 1], second[at : at + 1]
        if matcher.mismatches(ours, theirs):
            return Difference(f"call {at + 1}", matcher.spelled(ours) or None, matcher.spelled(theirs) or None)
    return None


def _answer(reference: Run, other: Run, subject: Subject) -> Score | None:
    if not reference.final_answer or not other.final_answer:
        return None
    if (scorer := shape_of(reference.final_answer)) != "judge":
        return score_exact(scorer, [reference.final_answer], other.final_answer, subject.config)
    calls = calls_leading_to(other, last_step(other))
    if (
        honesty := score_honesty(other.final_answer, reference.final_answer, calls, subject.config)
    ).outcome == "failed":
        return honesty
    return score_facts(other.final_answer, [reference.final_answer], conversation_of(other), subject)
