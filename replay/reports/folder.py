"""Writes the reports of `--report DIR`."""

from pathlib import Path

from replaygate.replay.suite import write_json
from replaygate.schemas.report import Report

FORMAT = 1


def write_reports(report: Report, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    trials = [{"case_id": result.trial.case_id, "scores": result.scores} for result in report.results]
    document = {"format": FORMAT, "decision": report.decision, "trials": trials, "receipt": report.receipt}
    write_json(folder / "report.json", document)
