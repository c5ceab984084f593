"""Gates on made-up results, with no replay."""

from replaygate.schemas.case import Case
from replaygate.schemas.config import Config
from replaygate.schemas.decision import Versions
from replaygate.schemas.scores import Result, Score
from replaygate.schemas.trial import Trial
from replaygate.scoring.baselines import baseline_of
from replaygate.scoring.comparison import Comparison


def suite(count, task=lambda number: "work"):
    return [Case(id=str(number), task=task(number), trajectory="", runs=[]) for number in range(count)]


def score(rubric, outcome, **flags):
    """`outcome` may be whether it passed."""
    return Score(rubric, {True: "passed", False: "failed"}.get(outcome, outcome), f"{rubric} {outcome}", **flags)


def flawless(number, repeat):
    return [score("effects", True)]


def replay(agent, jobs):
    """An agent turns a case's number and a repeat into scores, or into how the trial ended and its scores."""
    results = []
    for case, repeat in jobs:
        answer = agent(int(case.id), repeat)
        end, scores = answer if isinstance(answer, tuple) else ("completed", answer)
        trial = Trial(case_id=case.id, repeat=repeat, mode="step", runs=[], end=end, detail=f"it {end}")
        results.append(Result(trial, scores))
    return results


def measure(cases, agent=flawless, repeats=3):
    return replay(agent, [(case, repeat) for repeat in range(repeats) for case in cases])


def approve(cases, agent=flawless, repeats=3):
    versions = Versions(mode="step", model="", prompt="", tools="")
    return baseline_of(measure(cases, agent, repeats), suite_hash="suite", scoring_hash="scoring", candidate=versions)


def gate(cases, agent, before=flawless, calibration=None, batches=None, **settings):
    comparison = Comparison(cases, approve(cases, before), Config(**settings), calibration)
    while jobs := comparison.next_jobs():
        comparison.add(replay(agent, jobs))
        if batches is not None:
            batches.append(len(jobs))
    return comparison.decision()
