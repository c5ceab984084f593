"""The gate: replays a candidate until its comparison with the baseline is decided."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import msgspec

from replaygate.ingest.reading.shapes import read_tools
from replaygate.replay.bench import Bench, Progress
from replaygate.replay.pacing import replay_until_decided
from replaygate.replay.receipt import receipt_of
from replaygate.replay.release.base import Reference
from replaygate.replay.release.calibration import load_calibration
from replaygate.replay.release.ledger import approved_baseline
from replaygate.replay.release.quarantine import quarantined
from replaygate.replay.step import unsendable
from replaygate.replay.swap import Swap
from replaygate.schemas.case import Case
from replaygate.schemas.decision import EXIT_CODES, Decision
from replaygate.schemas.jsontext import content_hash
from replaygate.schemas.report import Report
from replaygate.schemas.run import Run, Step
from replaygate.schemas.scores import Result
from replaygate.schemas.trial import Trial
from replaygate.scoring.comparison import Comparison, Job, all_jobs, decide
from replaygate.scoring.contracts import broken_calls, step_of
from replaygate.scoring.declarations import declared_in, loosened
from replaygate.scoring.overrides import by_step, check_overrides, expectations_of
from replaygate.scoring.readings import error_in
from replaygate.scoring.scorer import runs_in_full, scoring_hash


class Gate:
    def __init__(self, reference: Reference, bench: Bench, *, cache: bool = False, advisory: bool = False) -> None:
        check_overrides(reference.suite.case_ids, bench.config)
        self._reference, self._advisory, self._config = reference, advisory, bench.config
        self._baseline = approved_baseline(reference.suite, bench.candidate.mode)
        self._calibration = load_calibration(reference.suite)
        self._quarantined = quarantined(bench.cases, bench.config)
        self.identity = content_hash([reference.suite.hash, self._baseline, bench.config.model_dump(mode="json")])
        # Scoped to the baseline, so that a candidate's replies are never older than what they are compared with.
        scope = content_hash(self._baseline)
        self.bench = replace(
            bench,
            baseline=self._baseline.candidate if self._baseline else None,
            cache_scope=scope if cache else None,
            resume_as=f"gate {scope}" if cache else None,
        )
        self._unreached = _unreached(self.bench)
        self._aside = self._quarantined.ids | self._unreached
        self._cases = [case for case in bench.cases if case.id not in self._aside]

    @cached_property
    def settled(self) -> Report | None:
        """The report, if the verdict takes no replay."""
        remedy = "run `replaygate baseline` on the current agent"
        if self._baseline is None:
            return self.inconclusive(f"this gate set has no baseline in {self.bench.candidate.mode} mode; {remedy}")
        if self._baseline.scoring_hash != scoring_hash(self._config):
            return self.inconclusive(f"the baseline was scored under other settings; {remedy}")
        # An advisory gate may exit 0, so it must go on to the safety checks.
        goes_on = self._advisory and any(runs_in_full(case, self._config) for case in self.bench.cases)
        if not goes_on and (broken := self._broken_contracts()):
            reason = f"the new tool definitions refuse calls that were recorded in {len(broken)} cases"
            report = self._report(Decision(verdict="block", reason=reason), broken)
            report.receipt.trials, report.receipt.ends = 0, {}  # These trials only carry scores; none was played.
            return report
        return None

    async def run(self, progress: Progress) -> Report:
        """Replay only as much as the verdict needs."""
        if self.settled:
            return self.settled
        assert self._baseline
        comparison = Comparison(self._cases, self._baseline, self._config, self._calibration)
        async with self.bench.open(progress) as measure:
            await replay_until_decided(comparison, self.bench, measure)
            aside = await measure(self._safety_jobs())
        return self._concluded(comparison.decision(), comparison.results, aside)

    def jobs(self) -> list[Job]:
        """All that `report_on` needs."""
        return [] if self.settled else all_jobs(self._cases, self._config) + self._safety_jobs()

    def report_on(self, results: Sequence[Result]) -> Report:
        if self.settled:
            return self.settled
        assert self._baseline
        aside = [result for result in results if result.trial.case_id in self._aside]
        own = [result for result in results if result.trial.case_id not in self._aside]
        decision = decide(self._cases, self._baseline, self._config, own, self._calibration)
        return self._concluded(decision, own, aside)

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
            if (scores := broken_calls(_with_calls_under(self.bench.swap, case), definitions))
        ]

    def _safety_jobs(self) -> list[Job]:
        """A case may be left out of the statistics, but never out of the safety checks."""
        aside = [case for case in self.bench.cases if case.id in self._aside]
        return all_jobs([case for case in aside if runs_in_full(case, self._config)], self._config)

    def _concluded(self, decision: Decision, compared: list[Result], aside: list[Result]) -> Report:
        return self._report(self._qualified(decision, compared, aside), compared + aside)

    def _qualified(self, decision: Decision, compared: Sequence[Result], aside: Sequence[Result]) -> Decision:
        """With what the comparison cannot know: the cases set aside, and the steps that were never sent."""
        if is_unsafe(aside):
            reason = "a case that is left out of the statistics failed a safety check"
            return msgspec.structs.replace(decision, verdict="block", reason=reason)
        if decision.verdict not in ("pass", "flag"):
            return decision
        if gap := next(self._gaps(compared, aside), None):
            return msgspec.structs.replace(decision, verdict="inconclusive", reason=gap)
        count, total = self._unsent
        unsent = f"; {count} of {total} recorded steps cannot be sent, and went unmeasured" if count else ""
        return msgspec.structs.replace(decision, reason=decision.reason + unsent)

    @cached_property
    def _unsent(self) -> tuple[int, int]:
        """How many recorded steps step mode cannot send, and of how many."""
        cases = self._cases if self.bench.candidate.mode == "step" else []
        return sum(len(unsendable(case)) for case in cases), sum(len(r.steps) for case in cases for r in case.runs)

    def _gaps(self, compared: Sequence[Result], aside: Sequence[Result]) -> Iterator[str]:
        assert self._baseline
        for name in loosened(self._baseline.declared, declared_in(compared), self._cases, self._config):
            yield f"`@tool` now has less of {name} compared than in the baseline; if that is meant, approve a new one"
        if not _safety_held(aside):
            yield "the safety of a case that is left out of the statistics could not be measured"
        if self.bench.candidate.mode != "step":
            return
        (count, total), remedy = self._unsent, "`replaygate runs` says what the recordings lack"
        if 2 * count > total:
            yield f"only {total - count} of {total} steps can be replayed; {remedy}"
        for case in self._cases if count else ():
            own, expect = unsendable(case), expectations_of(case, self._config)
            if own and (own & by_step(case, expect).keys() if case.incident else expect.safety):
                yield f"case {case.id[:12]} is an incident or a safety case, with a step that cannot be sent; {remedy}"

    def _report(self, decision: Decision, results: list[Result]) -> Report:
        notes = [*self._reference.notes, *decision.notes]
        if self._unreached:
            notes.append(f"{len(self._unreached)} cases have no step of the changed agent, and were not compared")
        receipt = receipt_of(self.bench, self._reference.suite.hash, self.bench.cases, results, notes)
        receipt.changes, receipt.quarantined = self._reference.changes, self._quarantined.lines
        receipt.advisory = self._advisory
        return Report(decision=decision, cases=list(self.bench.cases), results=results, receipt=receipt)


def _unreached(bench: Bench) -> set[str]:
    """The cases that a change to one of several agents leaves alone. Comparing them would only dilute the others."""
    candidate, swap, own = bench.candidate, bench.swap, bench.versions
    baseline = bench.baseline or own
    new_prompt, new_tools = own.prompt != baseline.prompt, own.tools != baseline.tools
    is_reverted = (new_prompt and candidate.prompt is None) or (new_tools and candidate.tools is None)
    if own.mode != "step" or own.model != baseline.model or is_reverted or not (new_prompt or new_tools):
        return set()
    if all(swap.applied_to(case) == case for case in bench.cases):
        return set()

    def is_reached(step: Step) -> bool:
        return (new_prompt and swap.has_prompt_for(step)) or (new_tools and swap.has_tools_for(step))

    return {case.id for case in bench.cases if not any(is_reached(step) for run in case.runs for step in run.steps)}


def _with_calls_under(swap: Swap, case: Case) -> Case:
    """Without the calls of agents that keep their own tools."""

    def narrowed(run: Run) -> Run:
        calls = [call for call in run.tool_calls if (step := step_of(run, call)) and swap.has_tools_for(step)]
        return msgspec.structs.replace(run, tool_calls=calls)

    return msgspec.structs.replace(case, runs=list(map(narrowed, case.runs)))


def is_unsafe(results: Sequence[Result]) -> bool:
    return any(score.safety for result in results for score in result.failures)


def _safety_held(results: Sequence[Result]) -> bool:
    """Measured, and passed."""
    scores = (score for result in results for score in result.scores if score.safety)
    return all(score.outcome == "passed" for score in scores) and not any(error_in(result, ()) for result in results)


def exit_status(report: Report) -> int:
    """Advisory mode lets a regression through, but neither a safety failure nor a gate that measured too little."""
    verdict = report.decision.verdict
    if not report.receipt.advisory or is_unsafe(report.results):
        return EXIT_CODES[verdict]
    return 0 if verdict != "inconclusive" and _safety_held(report.results) else EXIT_CODES["inconclusive"]
