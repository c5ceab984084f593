"""`junit.xml`: the verdict, each rubric and each case as a test. Only what was measured and passed is a pass."""

import re
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from replaygate.replay.reports import wording
from replaygate.replay.reports.findings import Finding
from replaygate.schemas.printable import one_line, printable
from replaygate.schemas.report import Report

_TAGS = {"block": "failure", "flag": "failure", "failed": "failure", "inconclusive": "error", "errored": "error"}
_COUNTS = {"failures": "failure", "errors": "error", "skipped": "skipped"}
_NOT_XML = re.compile("[\ud800-\udfff\ufffe\uffff]")
_SCORES_SHOWN = 10


def junit(report: Report, findings: Sequence[Finding]) -> bytes:
    root = Element("testsuites", name="replaygate")
    gate, cases = (SubElement(root, "testsuite", name=f"replaygate.{name}") for name in ("gate", "cases"))
    _add_test(gate, "gate", "verdict", report.decision.verdict, wording.verdict_line(report))
    for row in wording.rubric_rows(report):
        figures = f": {row.baseline} to {row.candidate}, {row.change} points {row.interval}" if row.result else ""
        _add_test(gate, "rubrics", row.name, row.status, row.verdict + figures)
    for found in report.decision.collapses:
        _add_test(gate, "strata", f"{found.stratum}: {found.rubric}", found.verdict, wording.collapse(found))
    for finding in findings:
        _add_test(cases, finding.case.task, finding.case.id, finding.status, finding.explanation, _evidence(finding))
    receipt = [*(("Change", change) for change in report.receipt.changes), *wording.receipt_lines(report.receipt)]
    SubElement(cases, "system-out").text = printable("\n".join(["Receipt", *map(": ".join, receipt)]))
    for element in (root, gate, cases):
        element.set("tests", str(len(element.findall(".//testcase"))))
        element.attrib |= {name: str(len(element.findall(f".//{tag}"))) for name, tag in _COUNTS.items()}
    indent(root)
    return _NOT_XML.sub("\ufffd", f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "unicode")}\n').encode()


def _add_test(suite: Element, group: str, name: str, status: str, message: str, body: str = "") -> None:
    test = SubElement(suite, "testcase", classname=f"replaygate.{one_line(group, 100)}", name=one_line(name, 200))
    if status not in ("pass", "passed"):
        outcome = SubElement(test, _TAGS.get(status, "skipped"), type=status, message=one_line(message, 600))
        outcome.text = body or None
    elif body:
        SubElement(test, "system-out").text = body


def _evidence(finding: Finding) -> str:
    if not finding.results:
        return ""
    result = finding.results[0]
    lines = [f"Cause ({cause.layer}): {cause.summary}. {cause.evidence}"] if (cause := result.cause) else []
    for score in result.failures[:_SCORES_SHOWN]:
        lines.append(f"{score.rubric}{'' if score.step is None else f', step {score.step}'}: {score.detail}")
        lines += [f"{sign} {text}" for sign, text in zip("-+", wording.difference(score, 500), strict=True) if text]
    if unscored := sorted({score.rubric for score in result.scores if score.outcome == "unscored"}):
        lines.append(f"Not measured: {', '.join(unscored)}")
    return "\n".join(one_line(line, 1000) for line in lines)
