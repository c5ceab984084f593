"""Measures the current agent on the gate set, as the reference for candidates."""

from collections.abc import Sequence

from replaygate.replay.bench import Bench, Progress
from replaygate.replay.suite import Suite, read_json, write_json
from replaygate.schemas.case import Case
from replaygate.schemas.decision import BASELINE_FORMAT, Baseline
from replaygate.schemas.scores import Result
from replaygate.scoring.scorer import scoring_hash

BASELINE_FILE = "baseline.json"


async def measure_repeats(bench: Bench, cases: Sequence[Case], repeats: int, progress: Progress) -> list[Result]:
    async with bench.open(progress) as measure:
        return await measure([(case, repeat) for repeat in range(repeats) for case in cases])


def baseline_of(bench: Bench, suite: Suite, results: Sequence[Result]) -> Baseline:
    rates: dict[str, dict[str, list[float]]] = {}
    for result in results:
        for rubric, rate in result.rates().items():
            rates.setdefault(result.trial.case_id, {}).setdefault(rubric, []).append(round(rate, 6))
    return Baseline(
        suite_hash=suite.hash,
        scoring_hash=scoring_hash(bench.config),
        candidate=bench.versions,
        repeats=max(result.trial.repeat for result in results) + 1,
        rates=rates,
    )


def approve(suite: Suite, baseline: Baseline) -> None:
    write_json(suite.folder / BASELINE_FILE, baseline)


def approved_baseline(suite: Suite) -> Baseline | None:
    path = suite.folder / BASELINE_FILE
    return read_json(path, Baseline, BASELINE_FORMAT) if path.exists() else None
