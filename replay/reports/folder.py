"""Writes the reports of `--report DIR`."""

from pathlib import Path

from replaygate.replay.documents import write_json
from replaygate.schemas.report import Report

_FILES = ("report.json", "summary.md", "junit.xml", "report.html", "results.parquet")


def clear_reports(folder: Path) -> None:
    """So that a gate that ends without a verdict does not leave an earlier one's behind."""
    folder.mkdir(parents=True, exist_ok=True)
    for name in _FILES:
        (folder / name).unlink(missing_ok=True)


def write_reports(report: Report, folder: Path) -> None:
    from replaygate.replay.reports.findings import findings_of
    from replaygate.replay.reports.junit import junit
    from replaygate.replay.reports.markdown import summary
    from replaygate.replay.reports.page import report_page
    from replaygate.replay.reports.results import document, write_parquet

    findings = findings_of(report)
    folder.mkdir(parents=True, exist_ok=True)
    write_json(folder / "report.json", document(report, findings))
    (folder / "summary.md").write_bytes(summary(report, findings).encode())
    (folder / "junit.xml").write_bytes(junit(report, findings))
    (folder / "report.html").write_bytes(report_page(report, findings).encode())
    write_parquet(report, findings, folder / "results.parquet")
