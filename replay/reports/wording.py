"""The sentences that every form of report shares."""

from collections.abc import Mapping

from replaygate.schemas.decision import Versions
from replaygate.schemas.report import Receipt, Report


def verdict_line(report: Report) -> str:
    unjudged = f"Nobody judged the meaning of {report.receipt.unjudged_share:.0%} of steps."
    return f"{report.decision.verdict.upper()}: {report.decision.reason}. {unjudged}"


def receipt_lines(receipt: Receipt) -> list[tuple[str, str]]:
    replayed = f"{receipt.trials} trials of {receipt.cases} cases ({_counts(receipt.ends)})"
    return [
        ("Candidate", _versions(receipt.candidate)),
        ("Baseline", _versions(receipt.baseline) if receipt.baseline else "none"),
        ("Hashes", f"suite {receipt.suite_hash}, configuration {receipt.config_hash}"),
        ("Replayed", f"{replayed}, {receipt.cache_hits} cache hits"),
        (
            "Tools",
            f"{receipt.simulated_answers} answers simulated, {receipt.refused_side_effects} side effects refused",
        ),
        ("Scores", _counts(receipt.outcomes)),
        ("Not tested", "; ".join(receipt.not_tested)),
        ("Limits", "; ".join(receipt.limits)),
        *(("Note", note) for note in receipt.notes),
    ]


def _versions(versions: Versions) -> str:
    values = "real values" if versions.rehydrated else "stand-ins"
    agent = f"agent {versions.agent}, " if versions.agent else ""
    parts = f"model {versions.model}, prompt {versions.prompt}, tools {versions.tools}"
    return f"{versions.mode} mode, {agent}{parts}, {values}"


def _counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {name}" for name, count in counts.items()) or "none"
