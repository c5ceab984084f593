"""The gate: replays a candidate until the comparison with the baseline is decided."""

from collections.abc import Sequence
from dataclasses import replace

from replaygate.replay.baseline import approved_baseline
from replaygate.replay.bench import Bench, Progress
from replaygate.replay.receipt import receipt_of
from replaygate.replay.suite import Suite
from replaygate.schemas.case import Case
from replaygate.schemas.decision import Baseline, Decision
from replaygate.schemas.report import Report
from replaygate.schemas.scores import Result
from replaygate.scoring.comparison import Comparison
from replaygate.scoring.scorer import scoring_hash


async def gate(bench: Bench, suite: Suite, cases: Sequence[Case], progress: Progress) -> Report:
    baseline = approved_baseline(suite)
    results: list[Result] = []
    if baseline is None:
        decision = _inconclusive("no baseline is approved")
    elif mismatch := _mismatch(baseline, bench, suite):
        decision = _inconclusive(mismatch)
    else:
        bench, comparison = (
            replace(bench, baseline=baseline.candidate),
            Comparison(cases, baseline, bench.config),
        )
        async with bench.open(progress) as measure:
            while jobs := comparison.next_jobs():
                comparison.add(await measure(jobs))
        decision, results = comparison.decision(), comparison.results
    receipt = receipt_of(bench, suite.hash, cases, results, decision.notes)
    return Report(decision=decision, cases=list(cases), results=results, receipt=receipt)


def _mismatch(baseline: Baseline, bench: Bench, suite: Suite) -> str | None:
    if baseline.suite_hash != suite.hash:
        return "the baseline was measured on another gate set"
    if baseline.scoring_hash != scoring_hash(bench.config):
        return "the baseline was scored under other settings"
    if baseline.candidate.mode != bench.candidate.mode:
        return f"the baseline was measured in {baseline.candidate.mode} mode"
    return None


def _inconclusive(cause: str) -> Decision:
    return Decision(verdict="inconclusive", reason=f"{cause}; run `replaygate baseline` on the current agent")
