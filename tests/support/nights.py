"""Simulated nights, for the test that finds shifts."""

from datetime import UTC, datetime, timedelta

from replaygate.replay.drift.history import GATE, PASS_RATE, Measured, Night
from replaygate.replay.drift.shifts import compare
from replaygate.schemas.config.drift import DriftConfig
from replaygate.schemas.decision import Baseline, Versions

AGENT = Versions(mode="step", model="simulated", prompt="", tools="")
DEFAULTS = DriftConfig()


def simulate(random, chances_by_night, config=DEFAULTS, repeats=3):
    """Each night gives every case's chance to pass. The baseline is measured with the first night's."""
    clean = {str(case): int(count) for case, count in enumerate(random.binomial(repeats, chances_by_night[0]))}
    baseline = Baseline(suite_hash="", scoring_hash="", candidate=AGENT, repeats=repeats, rates={}, clean=clean)
    nights = []
    for number, chances in enumerate(chances_by_night):
        passes = {str(case): float(passed) for case, passed in enumerate(random.binomial(1, chances))}
        sets = {GATE: Measured(cases=len(passes), readings={PASS_RATE: passes})}
        night = Night(at=datetime(2026, 1, 1, tzinfo=UTC) + timedelta(number), epoch="", candidate=AGENT, sets=sets)
        compare(night, nights, baseline, config)
        nights.append(night)
    return nights
