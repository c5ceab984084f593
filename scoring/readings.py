"""Reduces scores to one reading for each case and rubric, by the same rules for baseline and candidate."""

from collections.abc import Collection, Mapping, Sequence

from replaygate.schemas.decision import Baseline, Reading
from replaygate.schemas.scores import Result

Readings = Mapping[str, Reading]
"""By rubric, with `ANY` for those not named."""

ANY = "*"
UNASKED = "it is the recorded answer"
"""The detail of a judged rubric's score for which the judge was not needed."""
_SILENT = Reading(1.0, 0.0, False)
"""Nothing was found wrong, and nothing was shown right."""
_EXCUSED = Reading(1.0, 1.0, False)
"""The rubric had nothing to check, because of a failure that another rubric counts."""
_LOST = Reading(None, 0.0, False)
_CRASHED = Reading(0.0, 0.0, False)


def read(result: Result, advisory: Collection[str]) -> Readings:
    """Caps are absolute, and not compared. An advisory rubric may read only a sample, and loses nothing by that."""
    counts: dict[str, list[int]] = {}
    failed_any = False
    for score in result.scores:
        if score.cap or (score.outcome == "unscored" if score.rubric in advisory else score.advisory):
            continue
        column = 0 if score.outcome == "passed" else 1 if score.outcome == "failed" else 2
        counts.setdefault(score.rubric, [0, 0, 0])[column] += 1
        failed_any |= column == 1 and not score.advisory
    end = result.trial.end
    if end == "crashed":
        return {ANY: _CRASHED} | dict.fromkeys(counts, Reading(0.0, 0.0, True))
    readings = {ANY: _LOST if end != "completed" else _EXCUSED if failed_any else _SILENT}
    for rubric, (passed, failed, lost) in counts.items():
        scored = passed + failed
        if end in ("stopped", "diverged"):
            lost = max(lost, scored)
        readings[rubric] = Reading(passed / scored, passed / (scored + lost), True) if scored else _LOST
    return readings


def pooled(repeats: Sequence[Readings], rubric: str) -> Reading:
    own = [readings.get(rubric) or readings[ANY] for readings in repeats]
    if len(own) == 1:
        return own[0]
    rates = [reading.rate for reading in own if reading.rate is not None]
    return Reading(
        sum(rates) / len(rates) if rates else None,
        sum(reading.verified for reading in own) / len(own),
        any(reading.measured for reading in own),
    )


def implied(rates: Sequence[float] | None) -> Reading:
    """The reading of a case whose repeats all ran to their end. A baseline stores only the others."""
    if not rates:
        return _SILENT
    rate = sum(rates) / len(rates)
    return Reading(rate, rate, True)


def baseline_reading(baseline: Baseline, case_id: str, rubric: str) -> Reading:
    gaps, rates = baseline.gaps.get(case_id, {}), baseline.rates.get(case_id, {}).get(rubric)
    return gaps.get(rubric) or (implied(rates) if rates else gaps.get(ANY, _SILENT))


def is_clean(result: Result) -> bool:
    """It ran as far as a replay may, and failed nothing."""
    failed = any(score.outcome == "failed" and not score.advisory for score in result.scores)
    return result.trial.end in ("completed", "blocked") and not failed


def error_in(result: Result, trusted: Collection[str] | None = None) -> str | None:
    """What went wrong on our side or a provider's. Of advisory checks only the `trusted` count; None means all."""
    if result.trial.end == "errored":
        return result.trial.detail or "the replay failed"
    for score in result.scores if result.trial.end != "crashed" else ():
        if score.outcome == "errored" and (not score.advisory or trusted is None or score.rubric in trusted):
            return score.detail or f"{score.rubric} could not be scored"
    return None


def errors_in(results: Sequence[Result], trusted: Collection[str] = ()) -> str | None:
    """Describes the errors, if they rule out a pass. An advisory check may err now and then, but not be down."""
    errors = [error for result in results if (error := error_in(result))]
    if not errors:
        return None
    asked = (score for result in results for score in result.scores if score.advisory and score.detail != UNASKED)
    advice = [score.outcome for score in asked if score.outcome != "unscored"]
    if any(error_in(result, trusted) for result in results) or 4 * advice.count("errored") >= len(advice):
        return f"{len(errors)} of {len(results)} trials could not be replayed or scored: {errors[0]}"
    return None
