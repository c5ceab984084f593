from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from replaygate.replay.drift.history import RECENT_NIGHTS, REFERENCE_NIGHTS, read_history, write_history
from replaygate.replay.drift.shifts import chance_of_drop
from support.nights import simulate

VALUES = st.lists(st.sampled_from([0, 0.25, 1]), min_size=1, max_size=3)


@pytest.fixture
def random():
    return np.random.default_rng(1)


def shifted(nights):
    return [number for number, night in enumerate(nights) if night.shifts]


@given(st.lists(st.tuples(VALUES, VALUES), min_size=1, max_size=3))
def test_the_bound_is_never_below_the_exact_p_value(strata):
    sums = [[sum(drawn) for drawn in combinations(before + after, len(after))] for before, after in strata]
    totals = [sum(one) for one in product(*sums)]
    exact = sum(total <= sum(sum(after) for _, after in strata) for total in totals) / len(totals)
    assert exact - 1e-9 <= chance_of_drop(strata) <= 1


def test_a_noisy_agent_that_never_changes_raises_no_alert_in_a_year(random):
    assert shifted(simulate(random, [random.beta(0.72, 1, 50)] * 365)) == []


def test_a_rare_slip_of_a_flawless_agent_is_no_alert(random):
    assert shifted(simulate(random, [np.ones(30)] * 20 + [np.r_[np.zeros(2), np.ones(28)]])) == []


def test_a_bad_night_alerts_at_once_and_not_after(random):
    assert shifted(simulate(random, [np.full(50, chance) for chance in [0.95] * 5 + [0.3] + [0.95] * 8])) == [5]


def test_a_slight_lasting_drop_is_found_and_dated_once(random):
    chances = random.beta(2, 0.35, 100)
    nights = simulate(random, [chances] * 14 + [chances * 0.87] * 30)
    first = shifted(nights)[0]
    assert 14 <= first < 21
    assert {shift.since for night in nights for shift in night.shifts} == {nights[first].at}


def test_a_slow_slide_does_not_drag_its_reference_along(random):
    assert shifted(simulate(random, [np.full(100, 0.95 - 0.003 * night) for night in range(80)]))


def test_the_history_keeps_every_summary_but_only_the_readings_in_use(random, project):
    write_history(project, simulate(random, [np.ones(10)] * 40))
    nights = read_history(project)
    assert [night.sets["gate"].signals["pass rate"].value for night in nights] == [1] * 40
    assert sum(night.is_usable for night in nights) == REFERENCE_NIGHTS + RECENT_NIGHTS
