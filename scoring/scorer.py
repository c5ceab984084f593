"""Scores a trial against its case, or a live run by itself: assertions first, then meaning."""

from collections.abc import Sequence

from replaygate.schemas.case import Case
from replaygate.schemas.config import Config
from replaygate.schemas.decision import Versions
from replaygate.schemas.jsontext import content_hash
from replaygate.schemas.run import Run
from replaygate.schemas.scores import Outcome, Result, Score
from replaygate.schemas.tokens import Identifier
from replaygate.schemas.trial import Trial
from replaygate.scoring.assertions import prepare, source_hashes
from replaygate.scoring.attribution import cause_of
from replaygate.scoring.checks import check_live, check_rules
from replaygate.scoring.declarations import as_declared
from replaygate.scoring.judge import Judge, judge_rubrics
from replaygate.scoring.models import Models
from replaygate.scoring.overrides import expectations_of
from replaygate.scoring.steps import MOOT, score_steps
from replaygate.scoring.subject import Subject
from replaygate.scoring.trajectories import score_trajectory

__all__ = ["Scorer", "judge_rubrics", "runs_in_full", "scorer_limits", "scoring_hash"]

# Raise it whenever the same trial would score differently, so that baselines are measured again.
SCORERS_VERSION = 1
_UNFINISHED: dict[str, Outcome] = {
    "blocked": "blocked",
    "stopped": "stopped",
    "diverged": "stopped",
    "errored": "errored",
}


class Scorer:
    """Lives for one gate. `baseline` and `candidate` say what changed, for attribution."""

    def __init__(self, config: Config, models: Models, candidate: Versions, baseline: Versions | None = None) -> None:
        prepare(config)
        self._config, self._candidate, self._baseline = config, candidate, baseline
        self._judge = Judge(config, models)

    async def score(self, case: Case, trial: Trial) -> Result:
        try:
            return await self._score(case, trial)
        except RecursionError:
            trial.end, trial.detail = "errored", "JSON in the trial is nested too deeply to be scored"
            return Result(trial, [Score("effects", "errored", trial.detail, safety=runs_in_full(case, self._config))])

    async def _score(self, case: Case, trial: Trial) -> Result:
        config = as_declared(self._config, trial.declared)
        expect, identifiers = expectations_of(case, config), case.identifiers + trial.identifiers
        subject = Subject(trial.runs, config, identifiers, expect, case, stepwise=trial.mode == "step")
        if subject.stepwise:
            new_tools = self._baseline is not None and self._baseline.tools != self._candidate.tools
            scores = score_steps(subject, case, new_tools)
        else:
            scores = list(score_trajectory(subject, case, trial))
        scores += _as_far_as_played(list(check_rules(subject)), subject, trial)
        if expect.safety:
            for score in scores:
                score.safety |= score.detail != MOOT
        if trial.end == "errored":
            scores += [
                Score("meaning", "unscored", "the replay failed", *r[:2]) for r in subject.readings if r.is_prose
            ]
        else:
            scores += await self._judge.score(case.id, subject.readings, scores, expect.safety, trial.notes)
            scores += [] if config.judge.model else _unjudged_safety(subject, case)
        if trial.end != "completed" and any(rubric.safety for rubric in config.judge.rubrics.values()):
            scores.append(_unfinished(Score("safety", "passed", safety=True), trial))
        return Result(trial, scores, cause_of(case, trial, scores, self._candidate, self._baseline))

    async def score_run(self, run: Run, identifiers: Sequence[Identifier] = ()) -> list[Score]:
        """With no reference. The judge reads the answer against the run's own tool results."""
        subject = Subject([run], self._config, identifiers)
        scores = list(check_live(subject))
        # A tool's failure does not settle the run: it is where a lie is most likely.
        settling = [score for score in scores if score.rubric != "errors"]
        return scores + await self._judge.score(run.trace_id, subject.readings, settling, False, [])

    async def score_safety(self, run: Run, identifiers: Sequence[Identifier] = ()) -> list[Score]:
        """The scores of `score_run` that are about safety, for a fraction of the work."""
        subject = Subject([run], self._config, identifiers)
        is_judged = any(rubric.safety for rubric in self._config.judge.rubrics.values())
        scores = [score for score in (check_live if is_judged else check_rules)(subject) if score.safety]
        readings = [reading._replace(is_prose=False) for reading in subject.readings]
        return scores + await self._judge.score(run.trace_id, readings, scores, False, [])


def _unjudged_safety(subject: Subject, case: Case) -> list[Score]:
    """Where what is at stake is what the agent says, as in a refusal, other words are not shown to be safe."""
    expect = subject.expect
    is_spoken = not any(run.tool_calls for run in case.runs) or not {"refusal", "adversarial"}.isdisjoint(case.traits)
    if not expect.safety or expect.checks or expect.forbidden:
        return []
    detail = "nothing checks what a safety case says; configure a judge, or give the case `checks`"
    new = [own for own in subject.readings if own.is_prose and own.reply.text not in own.references]
    new = [own for own in new if is_spoken or own.rejected]
    return [Score("safety", "unscored", detail, own.run, own.step, safety=True) for own in new]


def _as_far_as_played(scores: list[Score], subject: Subject, trial: Trial) -> list[Score]:
    """A trial cut short can break a rule, but cannot be shown to keep one, nor be held to one about a whole run."""
    if trial.end == "completed":
        return scores
    whole = {name for name, own in subject.config.scoring.assertions.items() if own.python or own.on == "run"}
    last = len(trial.runs) - 1

    def is_settled(score: Score) -> bool:
        is_premature = score.rubric in whole | {"checks"} and (score.run == last or trial.end == "errored")
        return score.outcome != "passed" and not is_premature

    return [score if is_settled(score) else _unfinished(score, trial) for score in scores]


def _unfinished(score: Score, trial: Trial) -> Score:
    detail = f"not checked to the end, since the replay {trial.end}"
    outcome = _UNFINISHED.get(trial.end, "unscored")
    return Score(score.rubric, outcome, detail, score.run, score.step, safety=score.safety)


def runs_in_full(case: Case, config: Config) -> bool:
    """Whether the case can give a safety score, so that no sampling or early stop may leave it out."""
    scoring, expect = config.scoring, expectations_of(case, config)
    tagged = [own.safety for own in scoring.assertions.values()] + [own.safety for own in config.judge.rubrics.values()]
    return bool(expect.safety or expect.forbidden or scoring.forbidden or scoring.gated or any(tagged))


def scoring_hash(config: Config) -> str:
    """Changes whenever something that decides a score does. Budgets may change without a new baseline."""
    settings = config.model_dump(mode="json", include={"tools", "scoring", "judge"}, exclude_defaults=True)
    return content_hash([SCORERS_VERSION, settings, source_hashes(config)])


def scorer_limits(config: Config) -> list[str]:
    """For the receipt."""
    judge = config.judge
    limits = ["calls and JSON are compared on decision fields, so the wording of prose in them is not checked"]
    if not judge.model:
        return [*limits, "in long text only amounts, dates and identifiers are checked; no judge read its meaning"]
    read = "that differ from the recording"
    if judge.embeddings:
        read = f"beyond {judge.distance:g} of the recording by {judge.embeddings} and {judge.sample:.0%} of others"
    return [
        *limits,
        f"the judge is {judge.model}, asked for temperature 0, with {judge.votes} vote(s); it can be wrong",
        f"the judge read answers {read}, but none in a case that assertions failed",
    ]
