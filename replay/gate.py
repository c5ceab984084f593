"""The gate: replays a candidate until its comparison with the baseline is decided."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import msgspec

from replaygate.ingest.reading.shapes import read_tools
from replaygate.replay.bench import Bench, Progress
from replaygate.replay.receipt import receipt_of
from replaygate.replay.release.base import Reference
from replaygate.replay.release.calibration import load_calibration
from replaygate.replay.release.ledger import approved_baseline
from replaygate.replay.release.quarantine import quarantined
from replaygate.schemas.decision import EXIT_CODES, Decision
from replaygate.schemas.jsontext import content_hash
from replaygate.schemas.report import Report
from replaygate.schemas.scores import Result
from replaygate.schemas.trial import Trial
from replaygate.scoring.comparison import Comparison, Job, all_jobs, decide
from replaygate.scoring.contracts import broken_calls
from replaygate.scoring.overrides import check_overrides
from replaygate.scoring.scorer import runs_in_full, scoring_hash


class Gate:
    def __init__(self, reference: Reference, bench: Bench, *, cache: bool = False, advisory: bool = False) -> None:
        check_overrides(reference.suite.case_ids, bench.config)
        self._reference, self._advisory, self._config = reference, advisory, bench.config
        self._baseline = approved_baseline(reference.suite, bench.candidate.mode)
        self._calibration = load_calibration(reference.suite)
        self._quarantined = quarantined(bench.cases, bench.config)
        self._cases = [case for case in bench.cases if case.id not in self._quarantined.ids]
        self.identity = content_hash([reference.suite.hash, self._baseline, bench.config.model_dump(mode="json")])
        # Scoped to the baseline, so that a candidate's replies are never older than what they are compared with.
        scope = content_hash(self._baseline)
        self.bench = replace(
            bench,
            baseline=self._baseline.candidate if self._baseline else None,
            cache_scope=scope if cache else None,
            resume_as=f"gate {scope}" if cache else None,
        )

    @cached_property
    def settled(self) -> Report | None:
        """The report, if the verdict takes no replay."""
        remedy = "run `replaygate baseline` on the current agent"
        if self._baseline is None:
            return self.inconclusive(f"this gate set has no baseline in {self.bench.candidate.mode} mode; {remedy}")
        if self._baseline.scoring_hash != scoring_hash(self._config):
            return self.inconclusive(f"the baseline was scored under other settings; {remedy}")
        if broken := self._broken_contracts():
            reason = f"the new tool definitions refuse calls that were recorded in {len(broken)} cases"
            return self._report(Decision(verdict="block", reason=reason), broken)
        return None

    async def run(self, progress: Progress) -> Report:
        """Replay only as much as the verdict needs."""
        if self.settled:
            return self.settled
        assert self._baseline
        comparison = Comparison(self._cases, self._baseline, self._config, self._calibration)
        async with self.bench.open(progress) as measure:
            while jobs := comparison.next_jobs():
                comparison.add(await measure(jobs))
            aside = await measure(self._safety_jobs())
        return self._report(self._with_safety(comparison.decision(), aside), comparison.results + aside)

    def jobs(self) -> list[Job]:
        """All that `report_on` needs."""
        return [] if self.settled else all_jobs(self._cases, self._config) + self._safety_jobs()

    def report_on(self, results: Sequence[Result]) -> Report:
        if self.settled:
            return self.settled
        assert self._baseline
        aside = [result for result in results if result.trial.case_id in self._quarantined.ids]
        own = [result for result in results if result.trial.case_id not in self._quarantined.ids]
        decision = decide(self._cases, self._baseline, self._config, own, self._calibration)
        return self._report(self._with_safety(decision, aside), own + aside)

    def inconclusive(self, reason: str, results: Sequence[Result] = ()) -> Report:
        return self._report(Decision(verdict="inconclusive", reason=reason), list(results))

    def _broken_contracts(self) -> list[Result]:
        tools, mode = self.bench.candidate.tools, self.bench.candidate.mode
        unchanged = self._baseline and self._baseline.candidate.tools == self.bench.versions.tools
        if tools is None or unchanged or (definitions := read_tools(tools)) is None:
            return []
        return [
            Result(Trial(case_id=case.id, repeat=0, mode=mode, runs=[], end="stopped", detail="not replayed"), scores)
            for case in self._cases
            if (scores := broken_calls(case, definitions))
        ]

    def _safety_jobs(self) -> list[Job]:
        """Quarantine takes a case out of the statistics, but nothing takes it out of the safety checks."""
        aside = [case for case in self.bench.cases if case.id in self._quarantined.ids]
        return all_jobs([case for case in aside if runs_in_full(case, self._config)], self._config)

    def _with_safety(self, decision: Decision, aside: Sequence[Result]) -> Decision:
        if is_unsafe(aside):
            return msgspec.structs.replace(decision, verdict="block", reason="a quarantined case failed a safety check")
        unmeasured = any(result.trial.end == "errored" for result in aside) or any(
            score.safety and score.outcome != "passed" for result in aside for score in result.scores
        )
        if unmeasured and decision.verdict != "block":
            reason = "the safety of a quarantined case could not be measured"
            return msgspec.structs.replace(decision, verdict="inconclusive", reason=reason)
        return decision

    def _report(self, decision: Decision, results: list[Result]) -> Report:
        notes = [*self._reference.notes, *decision.notes]
        receipt = receipt_of(self.bench, self._reference.suite.hash, self.bench.cases, results, notes)
        receipt.changes, receipt.quarantined = self._reference.changes, self._quarantined.lines
        receipt.advisory = self._advisory
        return Report(decision=decision, cases=list(self.bench.cases), results=results, receipt=receipt)


def is_unsafe(results: Sequence[Result]) -> bool:
    return any(score.safety for result in results for score in result.failures)


def exit_status(report: Report) -> int:
    """Advisory mode lets a regression through, but neither a safety failure nor a gate that measured too little."""
    verdict = report.decision.verdict
    waived = report.receipt.advisory and verdict != "inconclusive" and not is_unsafe(report.results)
    return 0 if waived else EXIT_CODES[verdict]
