"""The sentences and figures that every form of report shares."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from replaygate.replay.reports.findings import Group
from replaygate.schemas.decision import Collapse, Decision, RubricResult, Versions
from replaygate.schemas.printable import one_line
from replaygate.schemas.report import Receipt, Report
from replaygate.schemas.scores import Score
from replaygate.scoring.wording import counted

_CUT_SHORT = {"blocked": "blocked at a side effect", "stopped": "stopped", "diverged": "diverged"}


@dataclass(frozen=True)
class RubricRow:
    """A rubric's line in a table. One that was not compared has no figures, and no `result`."""

    name: str
    status: str
    """A verdict, or `advisory`, `undecided` or `unscored`."""
    verdict: str
    result: RubricResult | None = None
    cases: str = "0"
    baseline: str = "-"
    candidate: str = "-"
    candidate_interval: str = ""
    change: str = "-"
    interval: str = ""
    detectable: str = "-"


def rubric_rows(report: Report) -> list[RubricRow]:
    """The compared rubrics, then those without a comparison: safety, caps, and what was never measured."""
    rows = {result.rubric: _row(result, report.decision) for result in report.decision.rubrics if result.cases}
    others: dict[str, dict[str, list[Score]]] = {one.rubric: {} for one in report.decision.rubrics if not one.cases}
    for result in report.results:
        for score in result.scores:
            if score.rubric not in rows:
                others.setdefault(score.rubric, {}).setdefault(result.trial.case_id, []).append(score)
    return [*rows.values(), *(_uncompared(rubric, others[rubric]) for rubric in sorted(others))]


def _row(result: RubricResult, decision: Decision) -> RubricRow:
    # A gate that blocks early has not looked long enough to hold anything against the other rubrics.
    is_cut_short = decision.verdict == "block" and decision.trials < decision.planned_trials
    verdict = "undecided" if is_cut_short and result.verdict == "flag" else result.verdict
    remarks = ["advisory"] * result.advisory + [f"{result.unmeasured} unmeasured"] * bool(result.unmeasured)
    return RubricRow(
        result.rubric,
        "advisory" if result.advisory else verdict,
        ", ".join([verdict, *remarks]),
        result,
        cases=str(result.cases),
        baseline=f"{result.baseline:.1%}",
        candidate=f"{result.candidate:.1%}",
        candidate_interval="({:.0f} to {:.0f})".format(*(100 * end for end in result.candidate_interval)),
        change=points(result.difference),
        interval="({} to {})".format(*map(points, result.interval)),
        detectable=f"{100 * result.detectable_drop:.0f}" if result.detectable_drop < 1 else "-",
    )


def _uncompared(rubric: str, by_case: Mapping[str, list[Score]]) -> RubricRow:
    outcomes = [{score.outcome for score in scores} for scores in by_case.values()]
    if not (measured := sum(bool(own & {"passed", "failed"}) for own in outcomes)):
        return RubricRow(rubric, "unscored", "not measured")
    if not any(score.safety or score.cap for scores in by_case.values() for score in scores):
        return RubricRow(rubric, "unscored", "not compared", cases=str(measured))
    if failed := sum("failed" in own for own in outcomes):
        if not any(score.safety for scores in by_case.values() for score in scores) and rubric == "budget":
            return RubricRow(rubric, "flag", f"overrun on {counted(failed, 'case')}", cases=str(measured))
        return RubricRow(rubric, "block", f"failed on {counted(failed, 'case')}", cases=str(measured))
    if all(own == {"passed"} for own in outcomes):
        return RubricRow(rubric, "pass", "held", cases=str(measured))
    return RubricRow(rubric, "unscored", "held where measured", cases=str(measured))


def points(difference: float) -> str:
    return f"{100 * difference:+z.1f}"


def verdict_line(report: Report) -> str:
    return f"{report.decision.verdict.upper()}: {report.decision.reason.rstrip('.')}. {caveats(report.receipt)}".strip()


def caveats(receipt: Receipt) -> str:
    """What stands beside every verdict."""
    unjudged = f"Nobody judged the meaning of {_share(receipt.unjudged_share)} of steps."
    advisory = "Advisory run: only a safety failure blocks."
    is_unjudged = receipt.trials > 0 and receipt.unjudged_share > 0
    return " ".join([*_cut_short(receipt), *[unjudged] * is_unjudged, *[advisory] * receipt.advisory])


def _cut_short(receipt: Receipt) -> Iterator[str]:
    if ends := {words: count for end, words in _CUT_SHORT.items() if (count := receipt.ends.get(end))}:
        share = f"{sum(ends.values())} of {counted(receipt.trials, 'trial')}"
        yield f"{share} ended early, and what would have followed went unmeasured: {counts(ends)}."


def _share(share: float) -> str:
    return "under 1%" if share < 0.01 else f"{share:.0%}"


def collapse(found: Collapse) -> str:
    fall = f"from {found.baseline:.0%} to {found.candidate:.0%}"
    return f"In {found.stratum}, {found.rubric} fell {fall} on {counted(found.cases, 'case')} ({found.verdict})."


def reliability(decision: Decision) -> str:
    """pass^k: the chance that k replays of a case all pass."""
    return ", ".join(
        f"pass^{one.k} {one.candidate:.0%}" + ("" if one.baseline is None else f" (baseline {one.baseline:.0%})")
        for one in decision.pass_k
        if one.candidate is not None
    )


def receipt_lines(receipt: Receipt) -> list[tuple[str, str]]:
    replayed = f"{counted(receipt.trials, 'trial')} of {counted(receipt.cases, 'case')} ({counts(receipt.ends)})"
    tools = f"{receipt.simulated_answers} answers simulated, {receipt.refused_side_effects} side effects refused"
    lines = [
        ("Candidate", versions(receipt.candidate)),
        ("Baseline", versions(receipt.baseline) if receipt.baseline else "none"),
        ("Hashes", f"suite {receipt.suite_hash}, configuration {receipt.config_hash}"),
        ("Replayed", f"{replayed}, {receipt.cache_hits} cache hits"),
        ("Tools", tools),
        ("Scores", counts(receipt.outcomes)),
        ("Quarantined", "; ".join(receipt.quarantined)),
        ("Not tested", "; ".join(receipt.not_tested)),
        ("Limits", "; ".join(receipt.limits)),
        *(("Note", note) for note in receipt.notes),
    ]
    return [(label, text) for label, text in lines if text]


def versions(named: Versions) -> str:
    values = "real values" if named.rehydrated else "stand-ins"
    agent = f"agent {named.agent}, " if named.agent else ""
    parts = f"model {named.model}, prompt {named.prompt}, tools {named.tools}"
    if named.model == named.prompt == named.tools:
        parts = f"model, prompt and tools {named.model}"
    return f"{named.mode} mode, {agent}{parts}, {values}"


def difference(score: Score, width: int) -> tuple[str, str]:
    """What was expected and what came, each on one line that begins shortly before they part."""
    expected, actual = (" ".join((text or "").split()) for text in (score.expected, score.actual))
    shared = len(os.path.commonprefix([expected, actual]))  # noqa: RUF071 (these are not paths)
    if shared < width * 2 // 3 or max(len(expected), len(actual)) <= width:
        return one_line(expected, width), one_line(actual, width)
    start = shared - width // 3
    return one_line(f"…{expected[start:]}", width), one_line(f"…{actual[start:]}", width)


def cases_in(group: Group) -> str:
    known = f" (the baseline fails {group.known} too)" if group.known else ""
    return f"{counted(len(group.findings), 'case')}{known}, {layer(group.layer)}"


def layer(name: str) -> str:
    return "cause unknown" if name == "unknown" else name.replace("_", " ")


def path(trajectory: str) -> str:
    """A trajectory with its repeats counted: `search x3 > book`."""
    runs = [(name, len(list(same))) for name, same in groupby(trajectory.split(" > "))]
    return " > ".join(name if count == 1 else f"{name} x{count}" for name, count in runs) or "no tool"


def counts(tallied: Mapping[Any, int]) -> str:
    return ", ".join(f"{count} {name}" for name, count in tallied.items()) or "none"
