"""The results for programs: `report.json`, and `results.parquet` with one row for each score."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from replaygate.replay.reports.findings import Finding, groups_of, status_of
from replaygate.schemas.report import Report
from replaygate.schemas.scores import Result

FORMAT = 1

_TEXTS = "case_id task trajectory status trial_end rubric outcome detail expected actual cause_layer cause"
_COLUMNS = {
    **dict.fromkeys(_TEXTS.split(), "string"),
    **dict.fromkeys(("repeat", "run", "step"), "int32"),
    **dict.fromkeys(("safety", "cap", "advisory"), "bool"),
    **dict.fromkeys(("verdict", "suite_hash", "model"), "string"),
}


def document(report: Report, findings: Sequence[Finding]) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "verdict": report.decision.verdict,
        "decision": report.decision,
        "causes": [
            {"layer": group.layer, "summary": group.summary, "cases": [one.case.id for one in group.findings]}
            for group in groups_of(findings)
        ],
        "cases": [
            {
                "id": finding.case.id,
                "task": finding.case.task,
                "trajectory": finding.case.trajectory,
                "traits": finding.case.traits,
                "status": finding.status,
                "trials": list(map(_trial, finding.results)),
            }
            for finding in findings
        ],
        "receipt": report.receipt,
    }


def _trial(result: Result) -> dict[str, Any]:
    trial = result.trial
    ending = {"status": status_of(result), "end": trial.end, "detail": trial.detail}
    return {"repeat": trial.repeat, **ending, "cause": result.cause, "scores": result.scores}


def write_parquet(report: Report, findings: Sequence[Finding], path: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    receipt = report.receipt
    shared = {"verdict": report.decision.verdict, "suite_hash": receipt.suite_hash, "model": receipt.candidate.model}
    schema = pa.schema(_COLUMNS.items(), metadata={"replaygate.format": str(FORMAT)})
    rows = [row | shared for finding in findings for row in _rows(finding)]
    pq.write_table(pa.Table.from_pylist(rows, schema), path, compression="zstd")


def _rows(finding: Finding) -> Iterator[dict[str, Any]]:
    """A case without trials, or a trial without scores, still has a row, so that a query counts it."""
    case = {"case_id": finding.case.id, "task": finding.case.task, "trajectory": finding.case.trajectory}
    if not finding.results:
        yield case | {"status": finding.status}
    for result in finding.results:
        trial = case | {"status": status_of(result), "trial_end": result.trial.end, "repeat": result.trial.repeat}
        if result.cause:
            trial |= {"cause_layer": result.cause.layer, "cause": result.cause.summary}
        yield from [trial | asdict(score) for score in result.scores] or [trial]
