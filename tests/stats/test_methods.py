"""The methods against scipy's, which are too slow to import on the gate's path."""

import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

from replaygate.schemas.decision import Decision
from replaygate.scoring.calibration import Gated, error_rate
from replaygate.scoring.contingency import Table, evidence_of_rise
from replaygate.scoring.likelihood import Differences
from replaygate.scoring.power import wilson


def differences(values):
    own = Differences()
    for number, value in enumerate(values):
        own.set(str(number), value)
    return own


@given(st.integers(1, 200), st.floats(0, 1))
def test_intervals_of_rates_are_scipys(count, share):
    errors = round(count * share)
    reference = stats.binomtest(errors, count)
    assert wilson(errors / count, count) == pytest.approx(reference.proportion_ci(method="wilson"), abs=1e-9)
    decisions = [Decision(verdict="block" if n < errors else "pass", reason="") for n in range(count)]
    rate = error_rate([Gated("", "benign", decisions)], "benign", "block")
    assert rate.interval == pytest.approx(reference.proportion_ci(), abs=1e-4)


@given(st.lists(st.sampled_from([-1, -0.75, -0.25, 0, 0, 0.25, 1]), min_size=1, max_size=60), st.floats(0.01, 0.9))
def test_the_likelihood_is_the_optimum_that_scipy_finds(values, margin):
    limits = (-1 / (max(map(abs, values)) + margin) * (1 - 1e-9), 1 / (1 - margin) * (1 - 1e-9))
    best = optimize.minimize_scalar(
        lambda weight: -sum(math.log1p(weight * (value + margin)) for value in values),
        bounds=limits,
        options={"xatol": 1e-9},
    )
    assert differences(values).surprise(-margin) == pytest.approx(-best.fun, abs=1e-3)


def test_the_interval_of_a_difference_covers_the_truth():
    rng = random.Random(1)
    intervals = [differences(rng.choices([-1, 0, 1], [12, 81, 7], k=60)).interval() for _ in range(400)]
    assert 0.92 <= sum(low <= -0.05 <= high for low, high in intervals) / 400 <= 0.98


@pytest.mark.parametrize(("canary", "stable", "failed"), [(5, 2000, 3), (30, 30, 20), (50, 10, 55)])
def test_evidence_of_a_rise_averages_one_when_there_is_none(canary, stable, failed):
    chance = stats.hypergeom(canary + stable, failed, canary).pmf
    counts = [count for count in range(canary + 1) if chance(count)]
    mean = sum(chance(n) * math.exp(evidence_of_rise([Table(canary, n, stable, failed - n)])) for n in counts)
    assert mean == pytest.approx(1)
