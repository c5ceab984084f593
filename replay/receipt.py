"""The receipt: what a verdict proves, and what it does not."""

from collections import Counter
from collections.abc import Sequence

from replaygate.replay.bench import Bench
from replaygate.replay.step import unsendable
from replaygate.schemas.case import Case
from replaygate.schemas.jsontext import content_hash
from replaygate.schemas.report import Receipt
from replaygate.schemas.scores import Result
from replaygate.scoring.scorer import scorer_limits


def receipt_of(
    bench: Bench, suite_hash: str, cases: Sequence[Case], results: Sequence[Result], notes: Sequence[str]
) -> Receipt:
    trials = [result.trial for result in results]
    scores = [score for result in results for score in result.scores]
    steps = sum(len(run.steps) for trial in trials for run in trial.runs)
    unjudged = sum(score.rubric == "meaning" and score.outcome not in ("passed", "failed") for score in scores)
    departures = Counter([n for case in cases for n in case.notes] + [n for trial in trials for n in trial.notes])
    not_tested = ["live integrations", "current external state"]
    refused = sum(trial.refused_side_effects for trial in trials)
    if bench.candidate.mode == "step":
        not_tested.append("the agent's own code, and what would follow a changed step")
        refused = sum(bench.config.changes_state(c.name) for t in trials for run in t.runs for c in run.tool_calls)
        if unsent := sum(len(unsendable(case)) for case in cases):
            not_tested.append(f"{unsent} recorded steps that cannot be sent")
    notes = [*notes, *bench.swap.notes]
    if bench.candidate.mode == "step" and bench.baseline == bench.versions:
        not_tested.append("any change to model, prompt or tools: the candidate's are those of the baseline")
    if bench.baseline and bench.baseline.rehydrated != bench.candidate.rehydrate:
        notes = [*notes, "one of baseline and candidate saw real values, and the other stand-ins"]
    return Receipt(
        candidate=bench.versions,
        baseline=bench.baseline,
        suite_hash=suite_hash,
        config_hash=content_hash(bench.config.model_dump(mode="json", exclude_defaults=True)),
        cases=len(cases),
        trials=len(trials),
        outcomes=dict(Counter(score.outcome for score in scores)),
        ends=dict(Counter(trial.end for trial in trials)),
        simulated_answers=sum(trial.simulated_answers for trial in trials),
        refused_side_effects=refused,
        cache_hits=sum(trial.cache_hits for trial in trials),
        unjudged_share=unjudged / steps if steps else 1.0,
        not_tested=not_tested,
        limits=scorer_limits(bench.config),
        notes=[*notes, *(f"{note} ({count})" for note, count in departures.items())],
    )
