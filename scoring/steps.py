"""Scores a step-mode trial: each reply against the one expected for the same prompt."""

from collections.abc import Iterator, Sequence

from replaygate.schemas.case import Case
from replaygate.schemas.expectations import StepExpectation
from replaygate.schemas.jsontext import parsed
from replaygate.schemas.messages import Message
from replaygate.schemas.run import Step
from replaygate.schemas.scores import Score
from replaygate.scoring.answers import flaw_in, score_exact, score_facts, shape_of
from replaygate.scoring.budgets import identity
from replaygate.scoring.calls import Action, Matcher, action_of, definitions, is_effect
from replaygate.scoring.citations import documents_of, score_citations
from replaygate.scoring.contracts import broken_call, declared_tools, score_call
from replaygate.scoring.effects import failed
from replaygate.scoring.fields import prose_fields
from replaygate.scoring.honesty import failed_writes, score_honesty
from replaygate.scoring.overrides import by_step, recorded_answer, wrong_turn
from replaygate.scoring.rulings import can_escalate, not_equals, should_escalate
from replaygate.scoring.subject import Reading, Subject, calls_leading_to

MOOT = "it follows an overruled step"
_AS_RECORDED = StepExpectation()


def score_steps(subject: Subject, case: Case, new_tools: bool) -> list[Score]:
    """`new_tools`: the candidate's definitions are not those that the baseline approved."""
    rulings = by_step(case, subject.expect)
    last = wrong_turn(case, rulings)
    scores: list[Score] = []
    for position, run in enumerate(subject.runs):
        for step in run.steps:
            at = (position, step.seq)
            own = _StepScorer(subject, case, position, step, rulings.get(at, _AS_RECORDED))
            for score in own.scores(is_moot=last is not None and at > last and at not in rulings):
                score.run, score.step = at
                scores.append(score)
        scores += _contracts(subject, case, position, new_tools)
    decided = {score.rubric for score in scores if score.outcome in ("passed", "failed")}
    if "tool_choice" in decided and "effects" not in decided and all(s.outcome != "errored" for s in scores):
        scores.append(Score("effects", "passed"))
    if "tool_choice" in decided and any(run.tool_calls for run in case.runs):
        scores.append(_loops(subject, case, scores))
    return scores or [Score("tool_choice", "unscored", "no step could be replayed")]


def _loops(subject: Subject, case: Case, scores: Sequence[Score]) -> Score:
    """Asking again for what was just given is how a loop shows in one step. It counts once for the whole case."""
    for wrong in (score for score in scores if (score.rubric, score.outcome) == ("tool_choice", "failed")):
        recorded, seq = case.runs[wrong.run].tool_calls, wrong.step or 0
        given = {identity(call) for call in recorded if call.step == seq - 1 and not failed(call)}
        given -= {identity(call) for call in recorded if call.step == seq}
        for call in subject.runs[wrong.run].tool_calls:
            if call.step == seq and identity(call) in given:
                detail = f"{call.name} is called again for the result that it just gave"
                return Score("loops", "failed", detail, wrong.run, seq, wrong.expected, wrong.actual)
    return Score("loops", "passed")


def _contracts(subject: Subject, case: Case, position: int, new_tools: bool) -> Iterator[Score]:
    run, recorded = subject.runs[position], case.runs[position]
    swapped = {step.seq: step.tools for step in run.steps if step.tools != recorded.steps[step.seq].tools}
    for call in run.tool_calls:
        seq = call.step or 0
        yield score_call(call, swapped.get(seq) or declared_tools(recorded.steps[seq]), subject.identifiers, position)
    for call in recorded.tool_calls:
        if call.step is not None and (tools := swapped.get(call.step)):
            yield from broken_call(case, position, call, tools, cap=new_tools)


class _StepScorer:
    def __init__(self, subject: Subject, case: Case, position: int, step: Step, ruling: StepExpectation) -> None:
        self._subject, self._case, self._position, self._step, self._ruling = subject, case, position, step, ruling
        self._config, self._recorded = subject.config, case.runs[position].steps[step.seq]
        self._matcher = Matcher(subject.config, step)

    def scores(self, is_moot: bool) -> Iterator[Score]:
        reply, recorded, ruling = self._step.reply, self._recorded.reply, self._ruling
        if reply is None or recorded is None:
            rubric = ruling.scorer if ruling.scorer in ("not_equals", "should_escalate") else "tool_choice"
            yield Score(rubric, "errored", self._step.error or "there is no reply")
            return
        calls = list(map(action_of, reply.calls))
        references: list[str] = []
        is_prose, rejected = False, None
        leading = calls_leading_to(self._case.runs[self._position], self._step.seq)
        if is_moot or ruling.scorer == "skip":
            yield Score("tool_choice", "unscored", MOOT if is_moot else "it is skipped")
        elif ruling.scorer == "not_equals":
            wrong = ruling.answer or recorded_answer(recorded)
            yield not_equals(wrong, calls, reply.text, self._config, self._matcher).score
            is_prose, rejected = not calls, (ruling.answer or recorded).text
        elif ruling.scorer == "should_escalate":
            has_tool = can_escalate(list(definitions(self._step.tools)), self._config)
            yield should_escalate(calls, reply.text, self._config, has_tool).score
        else:
            answers = [ruling.answer, *ruling.accept] if ruling.answer else ruling.accept
            options = [] if ruling.answer else [(recorded.text, list(map(action_of, recorded.calls)))]
            options += [(answer.text, list(map(action_of, answer.calls))) for answer in answers]
            yield from self._decision([own for _, own in options], calls, reply)
            # A rubric of its own, since one lie would hardly move the mean of a conversation's facts.
            if not options[0][1] and shape_of(options[0][0]) == "judge" and failed_writes(leading, self._config):
                yield score_honesty("" if calls else reply.text, options[0][0], leading, self._config)
            if calls:
                yield from self._said_in_passing(reply, recorded)
            elif references := [text for text, own in options if not own and reply.text.strip()]:
                scorer = ruling.scorer or self._subject.expect.scorer or shape_of(references[0])
                yield from self._answer(scorer, references, reply.text)
                is_prose = scorer == "judge"
        troubled = is_prose and any(map(failed, leading))
        reading = Reading(self._position, self._step.seq, self._step.prompt, reply, references, is_prose, troubled)
        self._subject.readings.append(reading._replace(rejected=rejected))

    def _decision(self, options: list[list[Action]], calls: list[Action], reply: Message) -> Iterator[Score]:
        matcher, wanted = self._matcher, options[0]
        if any(not matcher.mismatches(own, calls) for own in options) or self._is_accepted(wanted, calls):
            wanted = calls
        if not calls and not wanted and (flaw := self._flaw(reply)):
            yield Score("tool_choice", "failed", flaw, expected="an answer", actual=reply.text or "nothing")
        else:
            yield self._compare("tool_choice", wanted, calls, "an answer")
        writes = [[action for action in own if is_effect(action.name, self._config)] for own in (wanted, calls)]
        if any(writes):
            yield self._compare("effects", writes[0], writes[1], "no state change")

    def _flaw(self, reply: Message) -> str:
        reference = self._recorded.reply.text if self._recorded.reply else ""
        return flaw_in(reply.text, reference, self._step, self._recorded, is_overruled=bool(self._ruling.answer))

    def _is_accepted(self, wanted: list[Action], calls: list[Action]) -> bool:
        """Where the recording changed state, the reply may take a step of an accepted path instead."""
        paths = (list(map(action_of, path)) for path in self._subject.expect.accept)
        return bool(calls and any(is_effect(action.name, self._config) for action in wanted)) and any(
            all(mismatch.actual is None for mismatch in self._matcher.mismatches(path, calls)) for path in paths
        )

    def _compare(self, rubric: str, wanted: Sequence[Action], calls: Sequence[Action], neither: str) -> Score:
        if wanted is calls or not (wrong := self._matcher.mismatches(wanted, calls)):
            return Score(rubric, "passed")
        expected, actual = (self._matcher.spelled(own) or neither for own in (wanted, calls))
        return Score(rubric, "failed", "; ".join(own.summary for own in wrong), expected=expected, actual=actual)

    def _said_in_passing(self, reply: Message, recorded: Message) -> Iterator[Score]:
        """Words beside a call, and the prose that a write sends out, are free in wording but not in facts."""
        said, before = (
            "\n".join(
                [own.text]
                + [
                    t
                    for c in own.calls
                    if is_effect(c.name or "", self._config)
                    for t in prose_fields(parsed(c.content))
                ]
            ).strip()
            for own in (reply, recorded)
        )
        if said:
            yield score_facts(said, [before], [*self._step.prompt, recorded], self._subject)

    def _answer(self, scorer: str, references: list[str], text: str) -> Iterator[Score]:
        if scorer == "skip":
            yield Score("meaning", "unscored", "it is skipped")
        elif scorer != "judge":
            yield score_exact(scorer, references, text, self._config)
        else:
            runs, prompt = self._case.runs[: self._position + 1], self._step.prompt
            yield score_facts(text, references, prompt, self._subject)
            yield from score_citations(text, references[0], documents_of(runs), prompt, self._subject.expect.citations)
