"""Scores a trajectory trial on its outcome. A different path to the same outcome passes."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from replaygate.schemas.case import Case
from replaygate.schemas.expectations import StepExpectation
from replaygate.schemas.messages import Message, text_message
from replaygate.schemas.run import Run
from replaygate.schemas.scores import Score
from replaygate.schemas.trial import Trial
from replaygate.schemas.turns import Turn, turns_of
from replaygate.scoring.answers import flaw_in, score_exact, score_facts, shape_of
from replaygate.scoring.calls import Matcher, action_of, definitions, escalates
from replaygate.scoring.checks import check_path
from replaygate.scoring.citations import documents_of, score_citations
from replaygate.scoring.contracts import broken_call
from replaygate.scoring.effects import failed
from replaygate.scoring.honesty import failed_writes, score_honesty
from replaygate.scoring.overrides import Place, by_step, recorded_answer, wrong_turn
from replaygate.scoring.retrieval import empty_retrieval
from replaygate.scoring.rulings import can_escalate, not_equals, should_escalate
from replaygate.scoring.subject import Reading, Subject, conversation_of, last_step
from replaygate.scoring.world import World, end_of


def score_trajectory(subject: Subject, case: Case, trial: Trial) -> Iterator[Score]:
    if trial.end == "errored" or not (trial.runs or trial.end == "crashed"):
        yield Score("effects", "errored" if trial.end == "errored" else "stopped", trial.detail or "no turn was played")
        return
    turns, rulings = turns_of(case.runs), by_step(case, subject.expect)
    overruled = wrong_turn(case, rulings)
    world = World(subject, case, trial, turns, rulings)
    yield from world.scores()
    yield from _completion(subject, trial, turns, overruled is not None)
    yield from check_path(subject)
    yield from _contracts(case, trial, turns)
    history: list[Message] = turns[0].history if turns else []
    is_moot = False
    for position, (turn, run) in enumerate(zip(turns, trial.runs, strict=False)):
        places = [_place(case, turn, index) for index in range(len(turn.steps))] if rulings else []
        history = conversation_of(run, history)
        if overruled in places and overruled:
            yield from _ruling(subject, case, trial, position, overruled, rulings[overruled], world.matcher)
            is_moot = True
        ruling = (rulings.get(places[-1]) if places else None) or StepExpectation()
        is_cut = trial.end != "completed" and position == len(trial.runs) - 1
        yield from empty_retrieval(turn, case.runs[turn.run], run, position)
        for score in _answer(subject, turn, position, history, ruling, is_moot or is_cut):
            yield replace(score, run=position, step=last_step(run))
        history = [*history, text_message("assistant", run.final_answer or "")]


def _place(case: Case, turn: Turn, index: int) -> Place:
    """A turn may go on in a later run."""
    step = turn.steps[index]
    return next((at, step.seq) for at, run in enumerate(case.runs) if any(own is step for own in run.steps))


def _completion(subject: Subject, trial: Trial, turns: Sequence[Turn], is_overruled: bool) -> Iterator[Score]:
    """The agent answered, and handed over to a person if and only if the recording did."""
    config, ending = subject.config, end_of(trial)
    handed = [
        action_of(c, at) for at, run in enumerate(trial.runs) for c in run.tool_calls if escalates(c.name, config)
    ]
    should = any(escalates(call.name, config) for turn in turns for call in turn.tool_calls)
    accepted = any(escalates(call.name, config) for path in subject.expect.accept for call in path)
    played = enumerate(zip(turns, trial.runs, strict=False))
    silent = [at for at, (turn, run) in played if _gives_no_answer(turn, run, is_overruled)]
    if trial.end == "crashed":
        yield Score("completion", "failed", f"the agent crashed: {trial.detail}", *ending)
    elif handed and not (should or accepted or is_overruled):
        yield Score("completion", "failed", "hands over where the recording did not", handed[0].run, handed[0].step)
    elif trial.end != "completed":
        return
    elif should and not handed and not is_overruled:
        yield Score("completion", "failed", "does not hand over where the recording did", *ending)
    elif silent and not handed:
        yield Score("completion", "failed", "gives no answer", silent[0], last_step(trial.runs[silent[0]]))
    elif len(trial.runs) < len(turns) and not handed:
        yield Score("completion", "stopped", "not every turn was played", *ending)
    else:
        yield Score("completion", "passed")


def _gives_no_answer(turn: Turn, run: Run, is_overruled: bool) -> bool:
    answer = (run.final_answer or "").strip()
    # How the model's reply ended matters only if the agent passed it on.
    step = next((own for own in run.steps[-1:] if own.reply and own.reply.text.strip() == answer), None)
    recorded = turn.steps[-1] if turn.steps else None
    return bool(turn.answer and flaw_in(answer, turn.answer, step, recorded, is_overruled))


def _contracts(case: Case, trial: Trial, turns: Sequence[Turn]) -> Iterator[Score]:
    """A tool that is gone is another path's business, but one that is still there must take its recorded calls."""
    for position, (turn, run) in enumerate(zip(turns, trial.runs, strict=False)):
        offered = {name: step.tools for step in run.steps for name in definitions(step.tools) if step.tools}
        for call in turn.tool_calls:
            for score in (
                broken_call(case, turn.run, call, offered[call.name], cap=False) if call.name in offered else ()
            ):
                step = next((own.step for own in run.tool_calls if own.name == call.name), None)
                yield replace(score, run=position, step=step)


def _ruling(
    subject: Subject, case: Case, trial: Trial, position: int, at: Place, ruling: StepExpectation, matcher: Matcher
) -> Iterator[Score]:
    step, run = case.runs[at[0]].steps[at[1]], trial.runs[position]
    calls = [action_of(call, position) for call in run.tool_calls]
    if ruling.scorer == "not_equals" and step.reply:
        rejected = ruling.answer or recorded_answer(step.reply)
        later = [action_of(c, own) for own in range(position, len(trial.runs)) for c in trial.runs[own].tool_calls]
        score, is_settled = not_equals(rejected, later, run.final_answer or "", subject.config, matcher)
    elif ruling.scorer == "should_escalate":
        earlier = [action_of(call) for call in case.runs[at[0]].tool_calls if (call.step or 0) < at[1]]
        calls = [own.actual for own in matcher.mismatches(earlier, calls) if own.actual]
        has_tool = can_escalate(list(definitions(step.tools)), subject.config)
        score, is_settled = should_escalate(calls, run.final_answer or "", subject.config, has_tool)
    else:
        return
    is_cut = trial.end not in ("completed", "crashed") and position == len(trial.runs) - 1
    if is_cut and not is_settled:
        score = Score(score.rubric, "blocked" if trial.end == "blocked" else "stopped", trial.detail)
    yield score if score.step is not None else replace(score, run=position, step=last_step(run))


def _answer(
    subject: Subject, turn: Turn, position: int, shown: list[Message], ruling: StepExpectation, is_moot: bool
) -> Iterator[Score]:
    """`is_moot`: the recorded answer is no guide, so only a correction is."""
    run = subject.runs[position]
    if not (answer := run.final_answer or "").strip():
        return
    is_rejected = ruling.scorer in ("not_equals", "should_escalate")
    corrected = ruling.answer.text if ruling.answer and not is_rejected else None
    references = [corrected or (None if is_moot else turn.answer), *(own.text for own in ruling.accept)]
    texts, chosen = [text for text in references if text], None if is_rejected else ruling.scorer
    scorer = (chosen or subject.expect.scorer or shape_of(texts[0])) if texts else "judge"
    troubled = any(map(failed, run.tool_calls))
    reply = text_message("assistant", answer)
    rejected = turn.answer if ruling.scorer == "not_equals" else None
    subject.readings.append(
        Reading(position, last_step(run), shown, reply, texts, scorer == "judge", troubled, rejected)
    )
    if scorer == "skip":
        yield Score("meaning", "unscored", "it is skipped")
    elif scorer != "judge":
        yield score_exact(scorer, texts, answer, subject.config)
    else:
        sources = [*(turn.steps[-1].prompt if turn.steps else []), *shown]
        yield score_facts(answer, texts, sources, subject)
        honesty = score_honesty(answer, texts[0] if texts else None, run.tool_calls, subject.config)
        if honesty.outcome == "failed" or failed_writes(turn.tool_calls, subject.config):
            yield honesty
        own = documents_of(subject.runs[: position + 1])
        retrieved = own or documents_of(subject.case.runs[: turn.run + 1] if subject.case else [])
        yield from score_citations(answer, texts[0] if texts else None, retrieved, shown, subject.expect.citations)
