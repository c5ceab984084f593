import random
from collections import Counter

import msgspec
import pytest

from replaygate.schemas.calibration import Calibration, ErrorRate
from replaygate.schemas.config import Config
from replaygate.schemas.expectations import Expectations
from replaygate.scoring.baselines import cautions, unfit
from replaygate.scoring.comparison import all_jobs, decide
from replaygate.scoring.conclusion import gate_hash
from support.gates import approve, flawless, gate, measure, replay, score, suite


def noisy(seed, chance):
    return lambda n, repeat: [score("effects", random.Random(f"{seed} {n} {repeat}").random() < chance)]


def failing(is_broken):
    return lambda n, repeat: [score("effects", not is_broken(n))]


def calibrated(**fields):
    rates = {"false_blocks": ErrorRate(0, 10, (0, 0.31)), "misses": ErrorRate(1, 50, (0, 0.11))}
    bound = {"suite_hash": "suite", "scoring_hash": "scoring", "mode": "step", "gate_hash": gate_hash(Config())}
    return Calibration(**rates, **bound | fields)


def test_29_flawless_cases_pass_with_one_replay_each():
    decision = gate(suite(29), flawless, replay={"concurrency": 1})
    assert (decision.verdict, decision.trials) == ("pass", 29)
    (rubric,) = decision.rubrics
    assert rubric.candidate_interval == pytest.approx((0.883, 1), abs=0.001)
    assert -0.1 < rubric.interval[0] < 0


@pytest.mark.parametrize("count", [0, 1, 10, 28])
def test_a_smaller_suite_is_told_how_many_cases_it_lacks(count):
    decision = gate(suite(count), flawless)
    assert (decision.verdict, decision.lacking_cases) == ("inconclusive", 29 - count)
    assert f"lacks {29 - count} cases" in decision.reason


def test_a_wider_margin_takes_fewer_cases():
    assert gate(suite(14), flawless, gate={"margin": 0.2}).verdict == "pass"


@pytest.mark.parametrize(("count", "broken"), [(3, 3), (5, 5), (10, 6), (20, 8)])
def test_a_clear_regression_blocks_on_a_small_suite(count, broken):
    assert gate(suite(count), failing(lambda n: n < broken)).verdict == "block"


def test_a_large_suite_stops_early_either_way():
    passed, blocked = gate(suite(2000), flawless), gate(suite(2000), failing(lambda n: n % 2))
    assert (passed.verdict, blocked.verdict) == ("pass", "block")
    assert max(passed.trials, blocked.trials) < 64


def test_a_borderline_drop_is_flagged():
    assert gate(suite(40), failing(lambda n: n < 3)).verdict == "flag"


def test_repeats_of_one_case_are_not_further_evidence():
    assert gate(suite(30), failing(lambda n: n < 2), gate={"repeats": 30}).verdict == "flag"


def test_a_suite_too_small_for_its_noise_is_told_so():
    flagged = [gate(suite(30), noisy(seed, 0.5), noisy(-seed, 0.5)) for seed in range(1, 6)]
    assert any(d.verdict == "flag" and f"lacks about {d.lacking_cases} cases" in d.reason for d in flagged)


def test_noise_is_seldom_blocked_and_a_drop_seldom_passed():
    same = Counter(gate(suite(120), noisy(seed, 0.8), noisy(-seed, 0.8)).verdict for seed in range(1, 61))
    worse = Counter(gate(suite(120), noisy(seed, 0.65), noisy(-seed, 0.8)).verdict for seed in range(1, 61))
    assert same["block"] <= 2 and same["pass"] >= 52
    assert worse["pass"] <= 3 and worse["block"] >= 45


@pytest.mark.parametrize("seed", range(1, 9))
def test_batches_order_and_shards_change_no_verdict(seed):
    cases, before, agent = suite(90, lambda n: f"task {n % 9}"), noisy(-seed, 0.8), noisy(seed, 0.75)
    results = replay(agent, all_jobs(cases, Config()))
    random.Random(seed).shuffle(results)
    decisions = [
        gate(cases, agent, before, replay={"concurrency": 1}),
        gate(cases[::-1], agent, before, replay={"concurrency": 100}),
        decide(cases, approve(cases, before), Config(), results),
    ]
    found = [
        (d.verdict, d.reason, d.collapses, d.pass_k, [(r.cases, r.interval) for r in d.rubrics]) for d in decisions
    ]
    assert found[0] == found[1] == found[2]


def test_batches_keep_the_requests_in_flight():
    batches = []
    gate(suite(500), noisy(1, 0.6), noisy(2, 0.6), batches=batches, replay={"concurrency": 40})
    assert min(batches) >= 40


def test_a_missing_shard_is_inconclusive_and_a_doubled_one_no_substitute():
    cases = suite(40)
    results = replay(flawless, all_jobs(cases, Config()))
    assert decide(cases, approve(cases), Config(), results).verdict == "pass"
    decision = decide(cases, approve(cases), Config(), results[:-1] + results[:1])
    assert (decision.verdict, decision.reason) == ("inconclusive", "1 of 120 trials have no result")


@pytest.mark.parametrize(
    ("outcome", "flag", "verdict"),
    [(True, "safety", "pass"), (False, "safety", "block"), (False, "cap", "block")]
    + [(outcome, "safety", "inconclusive") for outcome in ("unscored", "stopped", "blocked", "errored")]
    + [("unscored", "cap", "inconclusive")],
)
def test_safety_cases_run_in_full_and_one_score_decides(outcome, flag, verdict):
    cases = suite(300)
    cases[123].expect = Expectations(safety=True)

    def agent(n, repeat):
        return flawless(n, repeat) + [score("rule", outcome if repeat == 2 else True, **{flag: True})] * (n == 123)

    assert gate(cases, agent).verdict == verdict


@pytest.mark.parametrize("settings", [{"scoring": {"forbidden": ["wipe"]}}, {"replay": {"concurrency": 1}}])
def test_an_outage_is_inconclusive_and_ends_promptly(settings):
    decision = gate(suite(500), lambda n, repeat: ("errored", []), **settings)
    assert decision.verdict == "inconclusive"
    assert decision.trials <= 64
    assert "it errored" in decision.reason


def test_one_error_rules_out_a_pass_but_not_a_block():
    def erring(agent):
        return lambda n, repeat: ("errored", []) if n == 7 else agent(n, repeat)

    assert gate(suite(30), erring(flawless)).verdict == "inconclusive"
    assert gate(suite(30), erring(failing(lambda n: True))).verdict == "block"


def test_a_crashing_agent_is_a_regression():
    decision = gate(suite(60), lambda n, repeat: ("crashed", []) if n % 3 == 0 else flawless(n, repeat))
    assert decision.verdict == "block"
    assert "crashed" in decision.reason


@pytest.mark.parametrize(
    "lost",
    [
        [],
        [score("effects", "unscored")],
        ("stopped", [score("effects", "stopped")]),
        ("stopped", [score("effects", True)]),
        ("blocked", [score("effects", "blocked")]),
        ("diverged", []),
    ],
)
@pytest.mark.parametrize("every", [1, 3])
def test_making_cases_unmeasurable_is_no_way_to_pass(lost, every):
    decision = gate(suite(200), lambda n, repeat: lost if n % every == 0 else flawless(n, repeat))
    assert decision.verdict == "inconclusive"
    assert decision.rubrics[0].unmeasured > 0


def test_replays_that_stop_as_often_as_the_baselines_do_pass():
    def stopping(seed):
        stopped = ("stopped", [score("effects", "stopped")])
        return lambda n, r: stopped if random.Random(f"{seed} {n} {r}").random() < 0.2 else flawless(n, r)

    assert Counter(gate(suite(150), stopping(s), stopping(-s)).verdict for s in range(1, 11))["pass"] >= 9


def test_a_baseline_that_measured_little_supports_no_pass():
    def mostly_stopped(n, repeat):
        return flawless(n, repeat) if n < 40 else ("stopped", [score("effects", "stopped")])

    cases = suite(200)
    decision = gate(cases, flawless, mostly_stopped)
    assert decision.verdict == "inconclusive"
    assert "measured only 40 of 200" in decision.reason
    [caution] = cautions(approve(cases, mostly_stopped), cases, measure(cases, mostly_stopped), Config())
    assert "40 of 200" in caution


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (("errored", []), "could not be replayed"),
        ([score("effects", True), score("meaning", "errored", advisory=True)], "could not be replayed or scored"),
        (("crashed", []), "crashed"),
        (("stopped", [score("effects", "stopped")]), "far enough"),
        ([score("effects", "unscored"), score("safety", True, safety=True)], "far enough"),
        ([score("effects", False)], "failed every check"),
    ],
)
def test_an_unfit_baseline_is_told_why(answer, cause):
    assert cause in unfit(measure(suite(5), lambda n, repeat: answer))
    assert unfit(measure(suite(5))) is None


@pytest.mark.parametrize(
    ("count", "mended", "verdict"),
    [(60, 0, "inconclusive"), (60, 30, "inconclusive"), (60, 60, "pass"), (6, 0, "inconclusive"), (2, 0, "pass")],
)
def test_a_rubric_that_the_baseline_fails_is_no_free_pass(count, mended, verdict):
    def agent(passes):
        return lambda n, repeat: flawless(n, repeat) + [score("json_match", n < passes)] * (n < count)

    assert gate(suite(60), agent(mended), agent(0)).verdict == verdict


def test_a_baseline_survives_being_stored():
    baseline = approve(suite(3), lambda n, repeat: ("stopped", []) if n == repeat else flawless(n, repeat))
    assert baseline.gaps
    assert msgspec.json.decode(msgspec.json.encode(baseline), type=type(baseline)) == baseline


@pytest.mark.parametrize(("count", "verdict"), [(1, "flag"), (3, "block"), (20, "block")])
def test_a_rubric_of_few_cases_neither_holds_up_a_pass_nor_hides_its_collapse(count, verdict):
    def agent(passes):
        return lambda n, repeat: flawless(n, repeat) + [score("json_match", passes)] * (n < count)

    sound = gate(suite(500), agent(True), agent(True))
    assert (sound.verdict, sound.rubrics[1].cases) == ("pass", count)
    assert sound.trials < 80
    assert any("few cases" in note for note in sound.notes)
    assert gate(suite(500), agent(False), agent(True)).verdict == verdict


@pytest.mark.parametrize("known_on", [0, 2])
def test_failures_on_a_rubric_that_the_baseline_hardly_met_count(known_on):
    def agent(every):
        return lambda n, r: flawless(n, r) + [score("schema", n < known_on)] * (n < known_on or n % every == every - 1)

    assert gate(suite(200), agent(4), agent(1000)).verdict == "block"
    assert gate(suite(200), agent(150), agent(1000)).verdict == "pass"


@pytest.mark.parametrize(("size", "verdict"), [(1, "flag"), (4, "block")])
def test_a_collapsed_task_does_not_hide_in_the_average_or_behind_an_early_stop(size, verdict):
    cases = suite(1000, lambda n: "refund" if n < size else "lookup")
    decision = gate(cases, failing(lambda n: n < size))
    assert decision.verdict == verdict
    assert "task refund, from 100% to 0%" in decision.reason
    assert decision.trials < 80


def test_a_collapsed_trait_blocks_and_a_task_that_was_lost_is_inconclusive():
    cases = suite(400, lambda n: "refund" if n >= 395 else "lookup")
    for case in cases[:5]:
        case.traits = ["adversarial"]
    assert "trait adversarial" in gate(cases, failing(lambda n: n < 5)).reason
    assert gate(cases, lambda n, r: ("stopped", []) if n >= 395 else flawless(n, r)).verdict == "inconclusive"


def test_many_noisy_tasks_raise_few_false_alarms():
    cases = suite(120, lambda n: f"task {n % 30}")
    assert sum(bool(gate(cases, noisy(s, 0.7), noisy(-s, 0.7)).collapses) for s in range(1, 31)) <= 1


def test_an_incident_that_comes_back_is_flagged():
    cases = suite(1000)
    cases[5].incident = "a refund was doubled"
    assert gate(cases, failing(lambda n: n == 5)).verdict == "flag"
    assert gate(cases, failing(lambda n: n == 5), failing(lambda n: n == 5)).verdict == "pass"


def judged(outcome):
    return lambda n, repeat: [*flawless(n, repeat), score("meaning", outcome if n % 2 else "unscored", advisory=True)]


def test_a_judge_is_advisory_until_it_is_calibrated():
    advised = gate(suite(100), judged(False), judged(True))
    assert advised.verdict == "pass"
    assert (advised.rubrics[1].advisory, advised.rubrics[1].candidate) == (True, 0)
    assert gate(suite(100), judged(False), judged(True), calibrated(trusted=["meaning"])).verdict == "block"
    assert gate(suite(100), judged(True), judged(True), calibrated(trusted=["meaning"])).verdict == "pass"
    other_judge = calibrated(trusted=["meaning"], scoring_hash="other")
    assert gate(suite(100), judged(False), judged(True), other_judge).verdict == "pass"


def test_a_judge_that_is_down_is_inconclusive_even_while_advisory():
    assert gate(suite(100), judged("errored"), judged(True)).verdict == "inconclusive"


def test_a_drop_within_the_calibrated_floor_does_not_block():
    def agent(n, repeat):
        return [score("effects", step > 0 or n % 2 == 0) for step in range(7)]

    assert gate(suite(60), agent).verdict == "block"
    assert gate(suite(60), agent, calibration=calibrated(floors={"effects": 0.05})).verdict != "block"


@pytest.mark.parametrize(
    ("calibration", "note"),
    [
        (None, "there are no calibrated error rates;"),
        (calibrated(), "false blocks: 0 of 10 (0% to 31%); misses: 1 of 50"),
        (calibrated(suite_hash="older"), "no calibrated error rates for this suite"),
        (calibrated(gate_hash="older"), "no calibrated error rates for these [gate] settings"),
    ],
)
def test_the_notes_quote_the_calibrated_rates_or_say_that_there_are_none(calibration, note):
    assert note in gate(suite(30), flawless, calibration=calibration).notes[-1]


def test_pass_k_is_the_chance_that_k_replays_all_pass():
    def agent(n, repeat):
        return [score("effects", repeat > 0)]

    decision = gate(suite(30), agent, agent, scoring={"forbidden": ["wipe"]})
    assert [(p.baseline, p.candidate) for p in decision.pass_k] == [pytest.approx((x, x)) for x in (2 / 3, 1 / 3, 0)]


def test_the_detectable_drop_is_detected_about_four_times_in_five():
    settings = {"scoring": {"forbidden": ["wipe"]}, "gate": {"margin": 0.05}}
    drop = gate(suite(80), noisy(1, 0.7), noisy(2, 0.7), **settings).rubrics[0].detectable_drop
    blocks = sum(
        gate(suite(80), noisy(s, 0.7 - drop), noisy(-s, 0.7), **settings).verdict == "block" for s in range(1, 41)
    )
    assert 25 <= blocks <= 38


def test_a_cap_may_be_set_or_lifted_without_a_new_baseline():
    def capped(n, repeat):
        return [*flawless(n, repeat), score("budget", True, cap=True)]

    assert gate(suite(30), capped).verdict == gate(suite(30), flawless, capped).verdict == "pass"


@pytest.mark.parametrize(("every", "verdict"), [(1, "block"), (4, "block"), (7, "flag"), (50, "pass")])
def test_one_wrong_step_in_many_long_conversations_is_not_averaged_away(every, verdict):
    decision = gate(suite(100), lambda n, r: [score("effects", step > 0 or n % every > 0) for step in range(40)])
    assert decision.verdict == verdict
    assert verdict != "flag" or "got worse on 15% of cases" in decision.reason


def test_a_rubric_that_came_up_only_through_the_baselines_mistake_is_not_missed():
    def with_stray_call(n, repeat):
        return [score("effects", n > 0 or repeat > 0)] + [score("schema", True)] * (n > 0 or repeat == 0)

    cases = suite(60, lambda n: "work" if n else "no_tool")
    assert gate(cases, lambda n, repeat: with_stray_call(n, 1), with_stray_call).verdict == "pass"


def test_a_lost_case_does_not_turn_a_regression_into_inconclusive():
    def agent(n, repeat):
        return ("stopped", []) if n % 10 == 0 else [score("effects", n % 4 != 1)]

    assert gate(suite(200), agent).verdict == "block"


def spending(overruns):
    def agent(n, repeat):
        return [*flawless(n, repeat), score("budget", not overruns(n, repeat), cap=True, expected="900 tokens")]

    return agent


@pytest.mark.parametrize(
    ("before", "after", "verdict", "trials"),
    [
        (lambda n, r: False, lambda n, r: False, "pass", 100),
        (lambda n, r: False, lambda n, r: n == 77, "block", 102),
        (lambda n, r: False, lambda n, r: (n, r) == (77, 0), "pass", 102),
        (lambda n, r: False, lambda n, r: n % 10 == r, "block", 120),
        (lambda n, r: n == 77, lambda n, r: n == 77, "flag", 102),
        (lambda n, r: n == 77, lambda n, r: n in (7, 77), "block", 104),
    ],
)
def test_a_budget_is_checked_on_every_case_and_an_overrun_confirmed(before, after, verdict, trials):
    decision = gate(suite(100), spending(after), spending(before), budgets={"tokens": 900})
    assert (decision.verdict, decision.trials) == (verdict, trials)
    assert ("900 tokens was overrun" in " ".join([decision.reason, *decision.notes])) == (trials > 100)


def test_an_agent_that_overruns_now_and_then_is_seldom_blocked():
    def agent(seed):
        return spending(lambda n, r: random.Random(f"{seed} {n} {r}").random() < 0.03)

    verdicts = Counter(gate(suite(60), agent(s), agent(-s), budgets={"tokens": 900}).verdict for s in range(1, 61))
    assert verdicts["block"] <= 1 and verdicts["pass"] >= 57


def test_a_budget_that_step_mode_cannot_measure_costs_nothing_and_is_named():
    decision = gate(suite(200), flawless, budgets={"steps": 9, "loops": 1})
    assert decision.trials < 40
    assert any(note.endswith("not checked: loops, steps") for note in decision.notes)


def test_an_assertion_that_never_gives_a_number_satisfies_nothing():
    def agent(n, repeat):
        return [*flawless(n, repeat), score("brief", "unscored")]

    decision = gate(suite(40), agent, agent, scoring={"assertions": {"brief": {"python": "own:brief"}}})
    assert (decision.verdict, "brief scored no case" in decision.reason) == ("inconclusive", True)


def test_one_trial_that_met_the_guard_blocks_and_is_no_baseline():
    cases = suite(40)
    results = replay(flawless, all_jobs(cases, Config()))
    results[7].trial.end, results[7].trial.met_guard = "crashed", True
    assert decide(cases, approve(cases), Config(), results).verdict == "block"
    assert "the guard stopped 1 of 120" in unfit(results)
