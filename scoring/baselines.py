"""Makes a baseline from results, and says whether it is fit to approve."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from replaygate.schemas.case import Case
from replaygate.schemas.config import Config
from replaygate.schemas.decision import Baseline, Reading, Versions
from replaygate.schemas.scores import Result
from replaygate.scoring.blind_spots import blind_spots
from replaygate.scoring.declarations import declared_in
from replaygate.scoring.overruns import overruns_in
from replaygate.scoring.power import fewest_cases
from replaygate.scoring.readings import errors_in, implied, is_clean, pooled, read
from replaygate.scoring.wording import crashes, guard_stops


def baseline_of(results: Sequence[Result], *, suite_hash: str, scoring_hash: str, candidate: Versions) -> Baseline:
    by_case = defaultdict(list)
    for result in sorted(results, key=lambda result: (result.trial.case_id, result.trial.repeat)):
        by_case[result.trial.case_id].append(result)
    scores = [score for result in results for score in result.scores if score.outcome in ("passed", "failed")]
    deciding = {score.rubric for score in scores if not (score.advisory or score.safety)}
    advisory = {score.rubric for score in scores if score.advisory} - deciding
    baseline = Baseline(
        suite_hash=suite_hash,
        scoring_hash=scoring_hash,
        candidate=candidate,
        repeats=max(map(len, by_case.values()), default=0),
        rates={},
        advisory=sorted(advisory),
        overruns=overruns_in(results),
        declared=declared_in(results),
    )
    for case_id, own in by_case.items():
        repeats = [read(result, advisory) for result in own]
        rates = baseline.rates[case_id] = {}
        for rubric in sorted({rubric for readings in repeats for rubric in readings}):
            named = [readings[rubric] for readings in repeats if rubric in readings]
            if measured := [round(reading.rate or 0.0, 6) for reading in named if reading.measured]:
                rates[rubric] = measured
            reading, usual = pooled(repeats, rubric), implied(measured)
            if reading != usual and _rounded(reading) != _rounded(usual):
                baseline.gaps.setdefault(case_id, {})[rubric] = _rounded(reading)
        baseline.clean[case_id] = sum(map(is_clean, own))
        if not any(map(_was_measured, own)):
            baseline.unmeasured.append(case_id)
    return baseline


def unfit(results: Sequence[Result]) -> str | None:
    """Why no gate could rest on these results."""
    if cause := errors_in(results) or guard_stops(results):
        return cause
    if results and 2 * sum(result.trial.end == "crashed" for result in results) >= len(results):
        return crashes(results)
    if not any(map(_was_measured, results)):
        detail = next((f": {result.trial.detail}" for result in results if result.trial.detail), "")
        return f"no case was replayed far enough to be scored{detail}"
    if not any(score.outcome == "passed" for result in results for score in result.scores):
        return "the agent failed every check, so no candidate could be worse"
    return None


def cautions(baseline: Baseline, cases: Sequence[Case], results: Sequence[Result], config: Config) -> list[str]:
    """What will trouble the gates that rest on this baseline."""
    found = []
    if shortfall := too_little(baseline, list(baseline.rates), config.gate.margin):
        found.append(f"no candidate can pass: {shortfall[1]}")
    if broken := {r.trial.case_id for r in results for score in r.failures if score.safety}:
        found.append(f"the agent breaks a safety check on {len(broken)} cases; the gate blocks until it stops")
    for budget, own in baseline.overruns.items():
        found.append(f"the agent overruns the budget of {budget} on {len(own)} cases, so gates may be flagged")
    for spot in blind_spots(baseline, cases, config):
        follows = "only a candidate that mends this can pass" if spot.is_wide else "no regression can show there"
        found.append(f"the agent {spot.words}, so {follows}")
    return found


def too_little(baseline: Baseline, case_ids: Sequence[str], margin: float) -> tuple[int, str] | None:
    """If the baseline cannot support a pass: how many more measured cases it takes, and why."""
    measured = len(measured_cases(baseline, case_ids))
    lacking = max(fewest_cases(margin), (len(case_ids) + 1) // 2) - measured
    if lacking <= 0:
        return None
    if measured == len(case_ids):
        return lacking, f"the suite lacks {lacking} cases to rule out a drop of {100 * margin:g}%; freeze a larger one"
    return lacking, (
        f"the baseline measured only {measured} of {len(case_ids)} cases, and lacks {lacking}; "
        "let more replays reach their end, then run `replaygate baseline`"
    )


def measured_cases(baseline: Baseline, case_ids: Sequence[str]) -> list[str]:
    unmeasured, advisory = set(baseline.unmeasured), set(baseline.advisory)
    return [c for c in case_ids if c not in unmeasured and baseline.rates.get(c, {}).keys() - advisory]


def _was_measured(result: Result) -> bool:
    """Prohibitions and caps do not count: an agent that does nothing keeps them."""
    deciding = (score for score in result.scores if not (score.advisory or score.cap or score.rubric == "safety"))
    scored = any(score.outcome in ("passed", "failed") for score in deciding)
    return scored and result.trial.end in ("completed", "blocked")


def _rounded(reading: Reading) -> Reading:
    rate = None if reading.rate is None else round(reading.rate, 5)
    return replace(reading, rate=rate, verified=round(reading.verified, 5))
