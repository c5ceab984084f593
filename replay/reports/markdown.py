"""`summary.md`, for a pull request. It stays short whatever the size of the suite."""

import re
from collections.abc import Iterator, Sequence

from replaygate.replay.reports import wording
from replaygate.replay.reports.findings import Finding, Group, groups_of, tally
from replaygate.schemas.printable import one_line
from replaygate.schemas.report import Report
from replaygate.scoring.wording import counted

_MARKS = {"pass": "✅", "block": "⛔", "flag": "⚠️", "inconclusive": "❔"}
_CAUSES = 8
_LISTED = 30
_WORDS = re.compile(r"(?<!\S)(?P<span>`[^`]+`[,.;]?)(?!\S)|\S+")
_PLAIN = re.compile(r"(?!\S*www\.)\(?[+-]?[^\W_]+(?:[_'.,^-][^\W_]+)*%?\)?[,.;:]?", re.IGNORECASE)


def summary(report: Report, findings: Sequence[Finding]) -> str:
    return "\n\n".join(filter(None, _blocks(report, findings))) + "\n"


def _blocks(report: Report, findings: Sequence[Finding]) -> Iterator[str]:
    decision, receipt = report.decision, report.receipt
    yield f"## {_MARKS[decision.verdict]} replaygate: {decision.verdict.upper()}"
    yield prose(wording.verdict_line(report))
    if receipt.changes:
        yield "**This change also alters the test.** The verdict used the base's suite and settings."
        yield bullets([f"Change: {change}" for change in receipt.changes])
    if rows := wording.rubric_rows(report):
        head = "| Rubric | Cases | Baseline | Candidate | Change in points (95%) | Detects | Verdict |"
        yield "\n".join([head, "|---|--:|--:|--:|--:|--:|---|", *map(_rubric_line, rows)])
    yield bullets([wording.collapse(found) for found in decision.collapses])
    yield f"**Cases:** {wording.counts(tally(findings))}. {wording.reliability(decision)}".strip()
    groups = groups_of(findings)
    yield from map(_cause, groups[:_CAUSES])
    if rest := groups[_CAUSES:]:
        yield f"report.html has {counted(len(rest), 'more cause')}."
    yield receipt_section(wording.receipt_lines(receipt))


def receipt_section(lines: Sequence[tuple[str, str]]) -> str:
    return "### Receipt\n\n" + bullets([f"{label}: {text}" for label, text in lines])


def bullets(lines: Sequence[str]) -> str:
    more = [f"And {len(lines) - _LISTED} more."] if len(lines) > _LISTED else []
    return "\n".join(f"- {prose(line)}" for line in [*lines[:_LISTED], *more])


def _rubric_line(row: wording.RubricRow) -> str:
    rates = [row.cases, row.baseline, f"{row.candidate} {row.candidate_interval}", f"{row.change} {row.interval}"]
    cells = [cell(row.name), *rates, row.detectable, f"**{row.verdict}**" if row.status == "block" else row.verdict]
    return f"| {' | '.join(text.strip() for text in cells)} |"


def _cause(group: Group) -> str:
    worst = group.findings[0]
    title = f"**{wording.cases_in(group)}:** {prose(group.summary)}"
    lines = [f"  Case {one_line(f'{worst.place}: {worst.explanation}', 300)}"]
    if worst.problem:
        lines += [
            f"{sign} {text}" for sign, text in zip("-+", wording.difference(worst.problem, 200), strict=True) if text
        ]
    block = "\n".join(lines)
    fence = _fence(block, 3)
    return f"{title}\n\n{fence}diff\n{block}\n{fence}"


def prose(text: str) -> str:
    """Any word that could be markup, a link or a mention becomes code. Not for the start of a line."""

    def inert(word: re.Match[str]) -> str:
        if word["span"] or _PLAIN.fullmatch(word[0]):
            return word[0]
        code = word[0].rstrip(",.;") or word[0]
        fence, space = _fence(code, 1), " " * ("`" in code)
        return f"{fence}{space}{code}{space}{fence}{word[0].removeprefix(code)}"

    return _WORDS.sub(inert, one_line(text, 600))


def cell(text: str) -> str:
    return prose(one_line(text, 100).replace("|", "¦"))


def _fence(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])
