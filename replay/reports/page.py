"""`report.html`. The overview needs no script; each case's trajectories are unpacked when it is opened."""

import base64
import zlib
from collections.abc import Sequence
from typing import Any

import msgspec

from replaygate.replay.reports.alignment import first_divergence, rows_of
from replaygate.replay.reports.findings import Finding, groups_of, status_of, strata_of, tally
from replaygate.replay.reports.templates import render
from replaygate.replay.reports.wording import path
from replaygate.schemas.printable import one_line
from replaygate.schemas.report import Report
from replaygate.schemas.scores import Result

_LABEL_ROOM = 100
"""The characters that fit beside a task in the coverage map. With more, its trajectories are drawn as squares."""


def report_page(report: Report, findings: Sequence[Finding]) -> str:
    groups, strata = groups_of(findings), strata_of(findings)
    group_of = {finding.case.id: number for number, group in enumerate(groups) for finding in group.findings}
    tiles = (own for trajectories in strata.values() for own in trajectories.values())
    stratum_of = {finding.case.id: number for number, own in enumerate(tiles) for finding in own}
    index = [
        {
            "id": finding.case.id,
            "task": finding.case.task,
            "trajectory": finding.case.trajectory,
            "traits": finding.case.traits,
            "request": one_line(finding.request, 200),
            "status": finding.status,
            "known": finding.is_known,
            "baseline": {rubric: rate for rubric, rate in finding.baseline.items() if rate < 1},
            "trials": len(finding.results),
            "failures": sum(status_of(result) == "failed" for result in finding.results),
            "unsafe": finding.is_unsafe,
            "explanation": one_line(finding.explanation, 300),
            "rubrics": finding.failed_rubrics,
            "cause": group_of.get(finding.case.id),
            "stratum": stratum_of[finding.case.id],
        }
        for finding in findings
    ]
    ends = [abs(end) for rubric in report.decision.rubrics if rubric.cases for end in rubric.interval]
    return render(
        "report.html.jinja",
        style="report.css",
        script="report.js",
        report=report,
        findings=findings,
        groups=groups,
        strata=strata,
        stratum_of=stratum_of,
        tally=tally,
        labelled=all(sum(len(path(trajectory)) + 10 for trajectory in own) <= _LABEL_ROOM for own in strata.values()),
        reach=min(max([0.2, *ends]) * 1.1, 1),
        index=index,
        details=list(map(_packed, findings)),
    )


def _packed(finding: Finding) -> str:
    """The two sides repeat each other, so this takes a fifth of the room."""
    trials = [_trial(finding, result) for result in finding.results] or [{"rows": rows_of(finding.case, None)}]
    return base64.b64encode(zlib.compress(msgspec.json.encode(trials), 1)).decode()


def _trial(finding: Finding, result: Result) -> dict[str, Any]:
    rows, trial = rows_of(finding.case, result), result.trial
    return {
        "repeat": trial.repeat,
        "status": status_of(result),
        "mode": trial.mode,
        "end": trial.end,
        "detail": trial.detail,
        "notes": list(dict.fromkeys([*finding.case.notes, *trial.notes])),
        "state": trial.final_state,
        "cause": result.cause,
        "scores": result.scores,
        "rows": rows,
        "divergence": first_divergence(rows, result),
    }
