"""Phrases that verdicts, refusals and reports share."""

from collections.abc import Sequence

from replaygate.schemas.scores import Result


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def guard_stops(results: Sequence[Result]) -> str | None:
    return _in_trials("the guard stopped", [r.trial.detail for r in results if r.trial.met_guard], results)


def crashes(results: Sequence[Result]) -> str | None:
    return _in_trials("the agent crashed in", [r.trial.detail for r in results if r.trial.end == "crashed"], results)


def _in_trials(what: str, details: Sequence[str], results: Sequence[Result]) -> str | None:
    return f"{what} {len(details)} of {len(results)} trials: {details[0]}" if details else None
