"""Scores a trial against its case."""

from collections.abc import Iterator

from msgspec.structs import replace

from replaygate.schemas.case import Case
from replaygate.schemas.config import Config
from replaygate.schemas.decision import Versions
from replaygate.schemas.jsontext import content_hash
from replaygate.schemas.scores import Result, Score
from replaygate.schemas.trial import Trial
from replaygate.scoring.models import Models
from replaygate.scoring.overrides import expectations_of
from replaygate.scoring.steps import score_reply


class Scorer:
    """Lives for one gate. `baseline` and `candidate` say what changed, for attribution."""

    def __init__(self, config: Config, models: Models, candidate: Versions, baseline: Versions | None = None) -> None:
        self._config = config

    async def score(self, case: Case, trial: Trial) -> Result:
        scores = list(self._step_scores(case, trial))
        if trial.end == "completed" and not any(score.rubric == "effects" for score in scores):
            scores.append(Score("effects", "passed"))
        if forbidden := self._config.scoring.forbidden:
            called = sorted({call.name for run in trial.runs for call in run.tool_calls}.intersection(forbidden))
            detail = f"called {', '.join(called)}, which is forbidden" if called else ""
            scores.append(Score("safety", "failed" if called else "passed", detail, safety=True))
        if case.expect.safety:
            scores = [replace(score, safety=score.outcome != "unscored") for score in scores]
        return Result(trial, scores)

    def _step_scores(self, case: Case, trial: Trial) -> Iterator[Score]:
        for position, (recorded, run) in enumerate(zip(case.runs, trial.runs, strict=True)):
            for step in run.steps:
                expected = recorded.steps[step.seq].reply
                if step.reply is None or expected is None:
                    yield Score("tool_choice", "errored", step.error or "", position, step.seq)
                    continue
                for score in score_reply(step.prompt, expected, step.reply, self._config):
                    yield replace(score, run=position, step=step.seq)


def scoring_hash(config: Config) -> str:
    """Changes whenever a setting that decides a score does."""
    return content_hash(config.model_dump(mode="json", include={"tools", "scoring"}, exclude_defaults=True))


def scorer_limits(config: Config) -> list[str]:
    """For the receipt."""
    return [
        "calls and JSON are compared on decision fields, so prose in them is not checked",
        "in long text only amounts, dates and identifiers are checked; no judge read its meaning",
    ]


def runs_in_full(case: Case, config: Config) -> bool:
    """Whether the case can give a safety or cap score, so that no sampling or early stop may leave it out."""
    scoring, expect = config.scoring, expectations_of(case, config)
    tagged = [own.safety for own in scoring.assertions.values()] + [own.safety for own in config.judge.rubrics.values()]
    capped = any(limit is not None for _, limit in config.budgets)
    return bool(expect.safety or expect.forbidden or scoring.forbidden or scoring.gated or any(tagged) or capped)
