"""A report by case, by cause and by stratum, worst first."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Literal, get_args

from replaygate.schemas.case import Case
from replaygate.schemas.report import Report
from replaygate.schemas.scores import Result, Score

Status = Literal["failed", "errored", "stopped", "blocked", "unscored", "not replayed", "passed"]
STATUSES: tuple[Status, ...] = get_args(Status)
"""From worst to best."""

_BY_END: dict[str, Status] = {
    "crashed": "failed",
    "errored": "errored",
    "stopped": "stopped",
    "diverged": "stopped",
    "blocked": "blocked",
}


def status_of(result: Result) -> Status:
    """A trial has passed only if it reached its end, something in it was measured, and nothing went wrong."""
    deciding = [score for score in result.scores if not score.advisory]
    found = {score.outcome for score in deciding if score.outcome != "unscored" or score.safety or score.cap}
    found.update(["failed"] if result.failures else [])
    ending = _BY_END.get(result.trial.end)
    return next((status for status in STATUSES if status in found or status == ending), "unscored")


def first_problem(result: Result) -> Score | None:
    """The score that best explains why a trial did not pass."""
    if (status := status_of(result)) == "passed":
        return None
    cause = result.cause

    def precedence(score: Score) -> tuple[bool, bool, bool, int, float]:
        is_cited = cause and (cause.run, cause.step) == (score.run, score.step) and score.detail in cause.evidence
        step = math.inf if score.step is None else score.step
        return not (score.safety or score.cap), not is_cited, score.advisory, score.run, step

    return min((score for score in result.scores if score.outcome == status), key=precedence, default=None)


@dataclass(frozen=True)
class Finding:
    """All that is known of one case."""

    case: Case
    results: list[Result]
    """Worst first. A gate that stops early leaves some cases without any, and a noisy one replays some again."""
    baseline: Mapping[str, float]
    """The baseline's pass rate on each rubric."""

    @cached_property
    def status(self) -> Status:
        return status_of(self.results[0]) if self.results else "not replayed"

    @cached_property
    def problem(self) -> Score | None:
        return first_problem(self.results[0]) if self.results else None

    @cached_property
    def failed_rubrics(self) -> list[str]:
        return sorted({score.rubric for result in self.results for score in result.failures})

    @cached_property
    def drop(self) -> float:
        """How much pass rate it lost, summed over the rubrics that it failed."""
        rates = [result.rates() for result in self.results if self.failed_rubrics]
        after = {rubric: fmean(own[rubric] for own in rates if rubric in own) for rubric in self.failed_rubrics}
        return sum(max(self.baseline.get(rubric, 1) - rate, 0) for rubric, rate in after.items())

    @property
    def is_known(self) -> bool:
        """Whether the baseline failed it too, now and then, on the same rubrics."""
        return bool(self.failed_rubrics) and all(self.baseline.get(rubric, 1) < 1 for rubric in self.failed_rubrics)

    @cached_property
    def is_unsafe(self) -> bool:
        return any(score.safety or score.cap for result in self.results for score in result.failures)

    @cached_property
    def cause(self) -> tuple[str, str] | None:
        """The layer and the summary, for a case that was replayed and did not pass."""
        if self.status in ("passed", "not replayed"):
            return None
        if cause := self.results[0].cause:
            return cause.layer, cause.summary
        if self.status == "failed" and self.problem:
            return "unknown", f"{self.problem.rubric} failed"
        return self.status, self.explanation

    @property
    def explanation(self) -> str:
        if not self.results:
            return "the gate ended before this case was replayed"
        trial = self.results[0].trial
        if self.problem and (self.status == "failed" or not trial.detail):
            return f"{self.problem.rubric}: {self.problem.detail or self.problem.outcome}"
        return "" if self.status == "passed" else trial.detail or f"the trial {trial.end}, and nothing was measured"

    @property
    def place(self) -> str:
        """Where its problem lies."""
        turn = f", turn {self.problem.run + 1}" if self.problem and len(self.case.runs) > 1 else ""
        step = f", step {self.problem.step}" if self.problem and self.problem.step is not None else ""
        return f"{self.case.id[:12]}{turn}{step}"

    @property
    def request(self) -> str:
        return next((run.request for run in self.case.runs if run.request), "")


@dataclass(frozen=True)
class Group:
    """Cases that did not pass for one reason."""

    layer: str
    summary: str
    findings: list[Finding]

    @property
    def known(self) -> int:
        return sum(finding.is_known for finding in self.findings)


def findings_of(report: Report) -> list[Finding]:
    results = defaultdict(list)
    for result in report.results:
        results[result.trial.case_id].append(result)
    findings = [
        Finding(
            case,
            sorted(results[case.id], key=lambda result: STATUSES.index(status_of(result))),
            report.decision.baseline_rates.get(case.id, {}),
        )
        for case in report.cases
    ]
    return sorted(findings, key=_rank)


def _rank(finding: Finding) -> tuple[bool, int, bool, float]:
    return not finding.is_unsafe, STATUSES.index(finding.status), finding.is_known, -finding.drop


def groups_of(findings: Iterable[Finding]) -> list[Group]:
    """Safety first, then failures that are new, then the largest."""
    members = defaultdict(list)
    for finding in findings:
        if finding.cause:
            members[finding.cause].append(finding)
    groups = [Group(*cause, own) for cause, own in members.items()]
    return sorted(groups, key=lambda group: (*_rank(group.findings[0])[:3], -len(group.findings)))


def strata_of(findings: Iterable[Finding]) -> dict[str, dict[str, list[Finding]]]:
    """By task, then by recorded trajectory, each in the order of its worst case."""
    tasks: dict[str, dict[str, list[Finding]]] = {}
    for finding in findings:
        tasks.setdefault(finding.case.task, {}).setdefault(finding.case.trajectory, []).append(finding)
    return tasks


def tally(findings: Iterable[Finding]) -> dict[Status, int]:
    counts = Counter(finding.status for finding in findings)
    return {status: counts[status] for status in STATUSES if counts[status]}
