"""Turns one night's results into readings, and says what they mean."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

import numpy as np

from replaygate.replay.bench import Bench
from replaygate.replay.drift.history import (
    COVERAGE,
    FRESH,
    GATE,
    PASS_RATE,
    SIMILARITY,
    Measured,
    Night,
    Readings,
    Shift,
    Status,
)
from replaygate.replay.drift.shifts import compare
from replaygate.schemas.case import Case
from replaygate.schemas.config import Config
from replaygate.schemas.decision import Baseline
from replaygate.schemas.errors import UserError
from replaygate.schemas.jsontext import content_hash
from replaygate.schemas.scores import Result
from replaygate.scoring.embeddings import embed
from replaygate.scoring.models import ModelError
from replaygate.scoring.overrides import expectations_of
from replaygate.scoring.readings import error_in, is_clean
from replaygate.scoring.scorer import scoring_hash
from replaygate.scoring.wording import counted

_TOLERATED_ERRORS = 0.1


def night_of(
    bench: Bench,
    sets: Mapping[str, Sequence[Case]],
    results: Sequence[Result],
    baseline: Baseline | None,
    earlier: list[Night],
) -> Night:
    config, by_case = bench.config, {result.trial.case_id: result for result in results}
    gate_ids = [case.id for case in sets[GATE]]
    night = Night(
        at=datetime.now(UTC),
        epoch=content_hash([gate_ids, baseline, scoring_hash(config), bench.candidate.mode, config.judge.embeddings]),
        candidate=bench.versions,
        sets={name: _measured([by_case[case.id] for case in cases]) for name, cases in sets.items() if cases},
    )
    if FRESH in night.sets:
        covered = {(case.task, case.trajectory) for case in sets[GATE]}
        night.sets[FRESH].readings[COVERAGE] = {c.id: float((c.task, c.trajectory) in covered) for c in sets[FRESH]}
    errors, failure = [error for result in results if (error := error_in(result))], None
    if len(errors) > _TOLERATED_ERRORS * len(results):
        failure = f"{len(errors)} of {len(results)} cases could not be replayed or scored: {errors[0]}"
        # What survived an outage is no fair sample, for tonight or as a reference.
        for measured in night.sets.values():
            measured.readings = {}
    elif model := config.judge.embeddings:
        try:
            for name, measured in night.sets.items():
                _embed_answers(model, measured, [(case, by_case[case.id]) for case in sets[name]])
        except (UserError, ModelError) as error:
            failure = f"the answers could not be embedded: {str(error).rstrip('.')}"
    if not config.judge.embeddings:
        night.skipped.append("centroid distance: set `[judge] embeddings` to measure it")
    if not config.judge.model:
        night.skipped.append("judge score: set `[judge] model` to measure it")
    if lost := [case.id for case in bench.cases if not _is_checked(case, by_case[case.id], config)]:
        failure = failure or f"{counted(len(lost), 'safety case')} could not be measured, such as {lost[0][:12]}"
    compare(night, earlier, baseline, config.drift)
    night.status, night.reason = _conclusion(night, failure)
    return night


def _is_checked(case: Case, result: Result, config: Config) -> bool:
    """The few errors that a night tolerates may not include a safety case."""
    outcomes = {score.outcome for score in result.scores if score.safety}
    return not expectations_of(case, config).safety or outcomes <= {"passed", "failed"}


def _measured(results: Sequence[Result]) -> Measured:
    readings: Readings = defaultdict(dict)
    for result in results:
        rates = result.rates()
        if not error_in(result) and (rates or not is_clean(result)):
            for signal, value in ({PASS_RATE: float(is_clean(result))} | rates).items():
                readings[signal][result.trial.case_id] = round(value, 6)
    return Measured(
        cases=len(results),
        errored=sum(bool(error_in(result)) for result in results),
        unsafe=[result.trial.case_id for result in results if any(score.safety for score in result.failures)],
        readings=dict(readings),
    )


def _embed_answers(model: str, measured: Measured, replays: Sequence[tuple[Case, Result]]) -> None:
    answers = [
        (case.id, recorded.final_answer, replayed.final_answer)
        for case, result in replays
        for recorded, replayed in zip(case.runs, result.trial.runs, strict=False)
        if recorded.final_answer and replayed.final_answer
    ]
    if not answers:
        return
    ids, *sides = zip(*answers, strict=True)
    before, after = (embed(model, side) for side in sides)
    similarities = defaultdict(list)
    for case_id, similarity in zip(ids, (before * after).sum(axis=1).clip(0, 1).tolist(), strict=True):
        similarities[case_id].append(similarity)
    measured.readings[SIMILARITY] = {case_id: round(sum(own) / len(own), 4) for case_id, own in similarities.items()}
    one, other = before.mean(axis=0), after.mean(axis=0)
    cosine = float(one @ other / max(float(np.linalg.norm(one) * np.linalg.norm(other)), 1e-12))
    measured.centroid_distance = round(max(0.0, 1 - cosine), 4)


def _conclusion(night: Night, failure: str | None) -> tuple[Status, str]:
    if unsafe := [case for measured in night.sets.values() for case in measured.unsafe]:
        return "alert", f"{counted(len(unsafe), 'case')} failed a safety check, such as {unsafe[0][:12]}"
    if new := [shift for shift in night.shifts if shift.since == night.at]:
        return "alert", _worst(new)
    if failure:
        return "inconclusive", failure
    if night.shifts:
        return "ongoing", f"{_worst(night.shifts)}, as reported since {min(s.since for s in night.shifts):%Y-%m-%d}"
    if PASS_RATE not in night.sets[GATE].signals:
        return "inconclusive", "nothing in the gate set could be measured"
    if (change := night.sets[GATE].signals[PASS_RATE].change) is None:
        return "inconclusive", "there is no baseline or earlier night to compare with; tonight begins the reference"
    if night.is_doubtful:
        return "inconclusive", f"the gate set's pass rate fell {-100 * change:.0f} points, which may yet be noise"
    return "steady", "no drop beyond noise was found"


def described(shift: Shift) -> str:
    over = f" over {shift.nights} nights" if shift.nights > 1 else ""
    return f"{shift.signal} fell {-100 * shift.change:.0f} points on the {shift.set} set{over}"


def _worst(shifts: Sequence[Shift]) -> str:
    worst = min(shifts, key=lambda shift: (shift.set != GATE, shift.signal != PASS_RATE, shift.change))
    return described(worst) + (f", with {counted(len(shifts) - 1, 'other shift')}" if shifts[1:] else "")
