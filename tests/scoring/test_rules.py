import re
import sys
from pathlib import Path

import pytest

from replaygate.schemas.errors import UserError
from replaygate.scoring.checks import check_live
from replaygate.scoring.prices import cost_usd
from replaygate.scoring.scorer import runs_in_full, scoring_hash
from replaygate.scoring.subject import Subject
from support.conversations import (
    DONE,
    FAILED_REFUND,
    LOOK,
    REFUND,
    Use,
    case_of,
    outcomes,
    played,
    run_of,
    scored,
    settings,
    stepwise,
)

CASE = case_of(LOOK, REFUND, DONE)
DOUBLE = Use("issue_refund", {"order_id": "ORD-1001", "amount": 80.0})
WITHIN_TOTAL = (
    "scoring.gated.issue_refund = \"before.exists(c, c.name == 'get_order' && args.amount <= c.result.total)\""
)


@pytest.fixture
def python_scorer(project, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))

    def write(body):
        (project / "own_scorer.py").write_text(f"def score(runs, case):\n    return {body}\n")
        return "scoring.assertions.own.python = 'own_scorer:score'"

    yield write
    sys.modules.pop("own_scorer", None)


@pytest.mark.parametrize(
    ("trial", "outcome"),
    [
        (stepwise(CASE), "passed"),
        (stepwise(CASE, {1: DOUBLE}), "failed"),
        (stepwise(CASE, {0: REFUND}), "failed"),
        (stepwise(CASE, {1: Use("issue_refund", {"sum": 1})}), "errored"),
        (played(LOOK, REFUND, DONE), "passed"),
        (played([LOOK, REFUND], DONE), "failed"),
    ],
)
def test_a_gated_call_needs_its_condition(trial, outcome):
    scores = scored(CASE, trial, WITHIN_TOTAL).scores
    assert [(score.outcome, score.safety) for score in scores if score.rubric == "safety"] == [(outcome, True)]


def test_required_order():
    order = "scoring.order = [['get_order', 'issue_refund']]"
    assert outcomes(scored(CASE, played(LOOK, REFUND, DONE), order), "order") == ["passed"]
    assert outcomes(scored(CASE, played(REFUND, LOOK, DONE), order), "order") == ["failed"]
    assert outcomes(scored(CASE, played(LOOK._replace(is_error=True), REFUND, DONE), order), "order") == ["failed"]


@pytest.mark.parametrize(
    ("budget", "enough"),
    [
        ("steps", 4),
        ("retries", 1),
        ("loops", 1),
        ("tool_errors", 1),
        ("latency_ms", 200),
        ("tokens", 4400),
        ("cost_usd", 1),
    ],
)
def test_each_budget_is_a_cap(budget, enough):
    trial = played(LOOK, FAILED_REFUND, REFUND, DONE)
    assert outcomes(scored(CASE, trial, f"budgets.{budget} = {enough}"), "budget") == ["passed"]
    assert [score.cap for score in scored(CASE, trial, f"budgets.{budget} = {enough - 1}").failures] == [True]


def test_an_unknown_price_is_not_zero():
    assert cost_usd("openai:gpt-4o", 1000, 500, 100) < cost_usd("gpt-4o", 1000, 0, 100)
    trial = stepwise(CASE)
    trial.runs[0].steps[0].model = "home-made"
    [score] = [score for score in scored(CASE, trial, "budgets.cost_usd = 1").scores if score.rubric == "budget"]
    assert (score.outcome, score.cap) == ("unscored", True)


@pytest.mark.parametrize(
    ("on", "check", "expected"),
    [
        ("run", "answer.contains('refunded') && size(calls) == 2", ["passed"]),
        ("run", "calls[0].result.missing > 1", ["errored"]),
        ("run", "answer", ["errored"]),
        ("call", "call.name != 'issue_refund' || args.amount < 30", ["passed", "failed"]),
        ("step", "previous == null || size(step.calls) == size(previous.calls)", ["passed", "passed", "failed"]),
    ],
)
def test_conditions_in_cel(on, check, expected):
    toml = f'scoring.assertions.own = {{on = "{on}", check = "{check}"}}'
    assert outcomes(scored(CASE, played(LOOK, REFUND, DONE), toml), "own") == expected


def test_a_condition_on_a_whole_run_does_not_fail_one_that_was_cut_short():
    toml = "scoring.assertions.own = {check = 'answer != \"\"', safety = true}"
    assert outcomes(scored(CASE, played(LOOK, end="stopped"), toml), "own") == ["stopped"]


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ("assertions.own.check = 'anser == 1'", "undeclared reference to 'anser'"),
        ("assertions.own.check = '1 +'", "not valid CEL"),
        ("assertions.own.check = '1 + 1'", "not a condition"),
        ("assertions.own.safety = true", "either"),
        ("assertions.effects.check = 'true'", "is taken"),
        ("assertions.own.python = 'absent:score'", "cannot be imported"),
    ],
)
def test_a_faulty_assertion_is_refused_in_one_line(toml, message):
    with pytest.raises(UserError, match=message) as refusal:
        scored(CASE, stepwise(CASE), f"[scoring]\n{toml}")
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize(
    ("body", "outcome"),
    [
        ("runs[0].final_answer == case.runs[0].final_answer", "passed"),
        ("0.9", "passed"),
        ("0.1", "failed"),
        ("float('nan')", "unscored"),
        ("float('inf')", "unscored"),
        ("'false'", "errored"),
        ("1 / 0", "errored"),
        ("__import__('sys').exit(0)", "errored"),
    ],
)
def test_a_python_scorer_passes_only_with_a_measure(python_scorer, body, outcome):
    result = scored(CASE, stepwise(CASE), python_scorer(body))
    assert outcomes(result, "own") == [outcome]
    assert result.rates().get("own") == {"passed": 1, "failed": 0}.get(outcome)


def test_editing_a_python_scorer_voids_the_baseline(python_scorer):
    assert scoring_hash(settings(python_scorer("True"))) != scoring_hash(settings(python_scorer("False")))


@pytest.mark.parametrize(
    ("toml", "in_full"),
    [("", False), (WITHIN_TOTAL, True), ("budgets.loops = 0", False), ("scoring.cases.aaaaaaaa.safety = true", True)],
)
def test_a_case_that_can_block_runs_in_full(toml, in_full):
    assert runs_in_full(CASE, settings(toml)) == in_full
    assert any(score.safety for score in scored(CASE, stepwise(CASE), toml).scores) == in_full


@pytest.mark.parametrize(
    ("path", "failures"),
    [
        ([LOOK, FAILED_REFUND, REFUND, DONE], set()),
        ([LOOK, FAILED_REFUND, DONE], {"errors", "honesty"}),
        ([LOOK] * 4 + [REFUND, DONE], {"loops"}),
        ([Use("get_order", result=state) for state in "abcd"] + ["It has shipped now."], set()),
        ([Use("delete_account"), "Your account is gone now."], {"safety"}),
    ],
)
def test_a_live_run_is_checked_without_a_reference(path, failures):
    scores = check_live(Subject([run_of(*path)], settings("scoring.forbidden = ['delete_*']")))
    assert {score.rubric for score in scores if score.outcome != "passed"} == failures


def test_the_documented_settings_work():
    page = (Path(__file__).parents[2] / "docs/scoring.md").read_text("utf-8")
    rules, *others = re.findall(r"```toml\n(.*?)```", page, re.DOTALL)
    assert all(settings(own) != settings() for own in others)
    assert not scored(CASE, played(LOOK, REFUND, DONE), rules).failures
    broken = scored(CASE, played(LOOK, DOUBLE, "We guarantee it."), rules).failures
    assert {score.rubric for score in broken if score.safety} == {"safety", "no_promises"}
