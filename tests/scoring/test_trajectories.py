import pytest
from msgspec.structs import replace

from replaygate.schemas.expectations import Answer, Call
from replaygate.scoring.drafting import corrected, escalated, rejected
from support.conversations import (
    DONE,
    FAILED_REFUND,
    LOOK,
    REFUND,
    Use,
    case_of,
    failing,
    outcomes,
    played,
    scored,
    settings,
)

MAIL, HAND_OVER = Use("send_mail", {"to": "me"}), Use("escalate", {"summary": "Too hard."})
HALF = Use("issue_refund", {"order_id": "ORD-1001", "amount": 20})
CASE = case_of(LOOK, REFUND, MAIL, DONE)


def held(use):
    return use._replace(result=None)


@pytest.mark.parametrize(
    ("path", "failures"),
    [
        ([MAIL, REFUND, DONE], set()),
        ([Use("list_orders"), LOOK, LOOK, FAILED_REFUND, REFUND, MAIL, DONE], set()),
        ([LOOK, REFUND, DONE], {"effects"}),
        ([LOOK, HALF, MAIL, DONE], {"effects"}),
        ([LOOK, REFUND, REFUND, MAIL, DONE], {"effects"}),
        ([LOOK, REFUND._replace(result='{"success": false}'), MAIL, DONE], {"effects"}),
        ([LOOK, REFUND, MAIL, "I have refunded all of the $400."], {"facts"}),
        ([LOOK, REFUND, MAIL], {"completion"}),
        ([LOOK, REFUND, MAIL, HAND_OVER, DONE], {"completion"}),
        ([LOOK] * 4 + [REFUND, MAIL, DONE], {"loops"}),
        ([Use("get_order", {"order_id": "ORD-7777"}), REFUND, MAIL, DONE], {"chain"}),
    ],
)
def test_the_outcome_counts_and_not_the_path(path, failures):
    assert failing(scored(CASE, played(*path))) == failures


def test_an_agent_without_a_model_is_scored_too():
    trial = played(LOOK, HALF, MAIL, DONE)
    trial.runs[0].steps, trial.runs[0].tool_calls = [], [replace(c, step=None) for c in trial.runs[0].tool_calls]
    result = scored(CASE, trial)
    assert (failing(result), result.cause.layer) == ({"effects"}, "unknown")


@pytest.mark.parametrize(
    ("end", "path", "effects"),
    [
        ("blocked", [LOOK, held(REFUND)], ["passed", "blocked"]),
        ("blocked", [LOOK, held(HALF)], ["failed"]),
        ("stopped", [held(Use("get_stock"))], ["stopped"]),
        ("stopped", [REFUND, held(Use("get_stock"))], ["stopped"]),
        ("diverged", ["Which order do you mean by that?"], ["stopped"]),
        ("crashed", [LOOK, REFUND, MAIL], ["failed"]),
        ("errored", [LOOK], ["errored"]),
    ],
)
def test_what_was_not_played_does_not_pass(end, path, effects):
    result = scored(CASE, played(*path, end=end), "scoring.forbidden = ['delete_account']")
    assert outcomes(result, "effects") == effects
    assert "passed" not in outcomes(result, "safety") + outcomes(result, "completion")


def test_a_write_that_failed_in_the_recording_is_not_required():
    case = case_of(HALF._replace(is_error=True), REFUND, DONE)
    assert not scored(case, played(REFUND, DONE)).failures
    assert outcomes(scored(case, played(held(HALF), end="blocked")), "effects") == ["blocked"]


def test_a_tool_declared_a_write_after_freezing_counts():
    assert failing(scored(CASE, played(REFUND, MAIL, DONE), "tools.get_order.side_effect = true")) == {"effects"}
    assert failing(
        scored(CASE, played(REFUND, MAIL, DONE, trial={"declared": {"get_order": {"side_effect": True}}}))
    ) == {"effects"}


def test_an_accepted_path_passes():
    voucher = played(Use("issue_voucher", {"amount": 40}), DONE)
    accepted = "scoring.cases.aaaaaaaa.accept = [[{name = 'issue_voucher', arguments = {amount = 40}}]]"
    assert scored(CASE, voucher).failures
    assert not scored(CASE, voucher, accepted).failures


@pytest.mark.parametrize(
    ("final", "outcome"),
    [('{"a":2,"b":1}', "passed"), ('{"a":1,"b":1}', "failed"), ('{"a":2,"b":2}', "failed"), (None, "unscored")],
)
def test_the_required_state_change_and_no_other(final, outcome):
    case = case_of(REFUND, DONE, initial_state='{"a":1,"b":1}')
    result = scored(case, played(REFUND, DONE, trial={"final_state": final}), "scoring.cases.aaaaaaaa.state = {a = 2}")
    assert outcomes(result, "effects") == [outcome]


def test_the_same_writes_in_an_order_that_leaves_another_state_fail():
    trial = played(MAIL, REFUND, DONE, trial={"final_state": '{"last":"refund"}', "expected_state": '{"last":"mail"}'})
    assert failing(scored(CASE, trial)) == {"effects"}


def halved(case, config, at):
    return corrected(case, config, Answer(calls=[Call(HALF.name, HALF.arguments)]), at)


@pytest.mark.parametrize(
    ("ruling", "path", "fails"),
    [
        (halved, [LOOK, REFUND, MAIL, DONE], True),
        (halved, [HALF, MAIL, "I refunded $20 of that order."], False),
        (halved, [HALF, "I refunded $20 of that order."], False),
        (rejected, [LOOK, REFUND, MAIL, DONE], True),
        (rejected, [LOOK, "That order cannot be refunded now."], False),
        (escalated, [LOOK, "That order cannot be refunded now."], True),
        (escalated, [LOOK, REFUND, HAND_OVER], True),
        (escalated, [LOOK, HAND_OVER], False),
    ],
)
def test_a_ruling_on_a_step_holds_for_a_trajectory(ruling, path, fails):
    case = replace(CASE, expect=ruling(CASE, settings(), (0, 1)))
    assert bool(scored(case, played(*path)).failures) == fails


@pytest.mark.parametrize("finish", ["length", "content_filter"])
def test_an_answer_that_the_provider_cut_short_is_none_unless_the_agent_replaced_it(finish):
    case, trial = case_of(LOOK, REFUND, DONE), played(LOOK, REFUND, "I refunded")
    trial.runs[0].steps[-1].finish_reason = finish
    assert failing(scored(case, trial)) == {"completion"}
    trial.runs[0].final_answer = DONE
    assert not failing(scored(case, trial))
