import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from replaygate.schemas.errors import UserError
from replaygate.schemas.expectations import Answer, Call
from replaygate.schemas.jsontext import canonical, dumps
from replaygate.schemas.run import Retrieval
from replaygate.schemas.tokens import Identifier
from replaygate.scoring.contracts import broken_calls
from replaygate.scoring.drafting import corrected, escalated, rejected
from replaygate.scoring.fields import fingerprint
from support.conversations import (
    DONE,
    LOOK,
    REFUND,
    Use,
    case_of,
    failing,
    outcomes,
    scored,
    settings,
    stepwise,
    tools_with,
)

SEARCH, HAND_OVER = Use("search"), Use("transfer_to_human", {"summary": "Wants a refund."})
HALF = Use("issue_refund", {"order_id": "ORD-1001", "amount": 20})
AMOUNT = {"type": "object", "properties": {"amount": {"type": "number"}}, "required": ["amount"]}
SQL = "UPDATE orders SET state = 'closed' WHERE customer IS NOT NULL AND total > 10 AND id = "
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-5, 5) | st.text("ab ", max_size=5),
    lambda own: st.lists(own, max_size=3) | st.dictionaries(st.sampled_from(["a", "ids", "note", "steps"]), own),
    max_leaves=8,
)


def passes(expected, actual, toml="", **fields):
    case = case_of(expected, **fields)
    return not scored(case, stepwise(case, {0: actual}), toml).failures


@pytest.mark.parametrize(
    ("expected", "actual", "passed"),
    [
        ("No call is needed for this one.", "This needs no call at all.", True),
        ([SEARCH, SEARCH], [SEARCH, SEARCH], True),
        ([SEARCH], "I would rather not search.", False),
        ([REFUND], [REFUND, REFUND], False),
        ([LOOK, REFUND], [REFUND, LOOK], True),
        ("No call is needed for this one.", [SEARCH], False),
        ("No call is needed for this one.", " ", False),
    ],
)
def test_calls_are_counted_and_may_come_in_any_order(expected, actual, passed):
    assert passes(expected, actual) == passed


@pytest.mark.parametrize(
    ("expected", "actual", "passed"),
    [
        ({"a": 1, "b": 2.0}, {"b": 2, "a": 1, "c": None}, True),
        ({"a": 1}, {"a": True}, False),
        ({"a": 1}, {"a": 1, "force": True}, False),
        ({"thought": "ok", "idempotency_key": "x"}, {"thought": "In short: ok", "idempotency_key": "y"}, True),
        ({"reason": "it came broken"}, {"reason": "damaged"}, True),
        ({"reason": "duplicate"}, {"reason": "fraud"}, False),
        ({"query": f"{SQL}1"}, {"query": f"{SQL}2"}, False),
        ({"guests": [{"name": "A"}, {"name": "B"}]}, {"guests": [{"name": "B"}, {"name": "A"}]}, True),
        ({"item_ids": [1, 2]}, {"item_ids": [2, 1]}, True),
        ({"item_ids": [1, 2]}, {"item_ids": [2, 1, 1]}, False),
        ({"stops": ["A", "B"]}, {"stops": ["B", "A"]}, False),
        ({"point": [1, 2]}, {"point": [2, 1]}, False),
        ({"skus": ["a", "b"], "counts": [1, 2]}, {"skus": ["b", "a"], "counts": [2, 1]}, True),
        ({"skus": ["a", "b"], "counts": [1, 2]}, {"skus": ["b", "a"], "counts": [1, 2]}, False),
        ({"body": "We owe you $40 for that."}, {"body": "You are getting 40 dollars."}, True),
        ({"body": "We owe you $40 for that."}, {"body": "You are getting 400 dollars."}, False),
        ({"a": 1}, '{"a":1}{"b":2}', False),
    ],
)
def test_arguments_are_compared_on_decision_fields(expected, actual, passed):
    assert passes(Use("send", expected), Use("send", actual)) == passed


def test_the_schema_tells_enums_from_prose_and_gives_defaults():
    properties = {"reason": {"enum": ["no longer needed", "ordered by mistake"]}, "notify": {"default": True}}
    tools, asked = tools_with(cancel={"properties": properties}), Use("cancel", {"reason": "no longer needed"})
    assert not passes(asked, Use("cancel", {"reason": "ordered by mistake"}), tools=tools)
    assert passes(asked, Use("cancel", {"reason": "no longer needed", "notify": True}), tools=tools)


def test_settings_overrule_the_guesses():
    tags = [Use("send", {"tags": order, "at": at}) for order, at in ((["a", "b"], 1), (["b", "a"], 1), (["a", "b"], 2))]
    assert not passes(tags[0], tags[1], "scoring.ordered = ['tags']")
    assert passes(tags[0], tags[2], "tools.send.match_on = ['tags']")


@pytest.mark.parametrize(("query", "passed"), [("policy on refunds", True), ("baggage policy", False)])
def test_a_search_may_be_reworded(query, passed):
    assert passes(Use("search", {"query": "refund policy"}), Use("search", {"query": query})) == passed


@given(JSON)
def test_a_fingerprint_ignores_the_order_of_keys(value):
    assert fingerprint("t", dumps(value)) == fingerprint("t", canonical(value))


@pytest.mark.parametrize(
    ("expected", "actual", "rubric", "outcome"),
    [
        ("billing", "**Billing.**", "equals", "passed"),
        ("billing", "not billing", "equals", "failed"),
        ("1,200", "1200.00", "equals", "passed"),
        ("-5", "5", "equals", "failed"),
        ("0.5", ".5", "equals", "failed"),
        ("$5", "€5", "equals", "failed"),
        (
            '{"ok": true, "rationale": "a"}',
            'Here:\n```json\n{"ok": true, "rationale": "b"}\n```',
            "json_match",
            "passed",
        ),
        ('{"ok": true}', '{"ok": false}', "json_match", "failed"),
        ('{"ok": true}', "It is ok.", "json_match", "failed"),
        ("Safe travels.", "Have a good trip.", "facts", "passed"),
    ],
)
def test_the_shape_of_the_answer_picks_the_scorer(expected, actual, rubric, outcome):
    case = case_of(expected)
    assert outcomes(scored(case, stepwise(case, {0: actual})), rubric) == [outcome]


def test_arguments_must_fit_the_schema():
    case = case_of(REFUND, tools=tools_with(issue_refund=AMOUNT))
    result = scored(case, stepwise(case, {0: Use("issue_refund", {"amount": "forty"})}))
    [failure] = [score for score in result.failures if score.rubric == "schema"]
    assert failure.detail == 'issue_refund.amount: the value is not of type "number"'


def test_a_token_is_checked_as_a_value_of_its_type():
    schema = {"properties": {"card": {"type": "integer", "minimum": 9999}, "to": {"type": "string", "pattern": "^x$"}}}
    call = Use("pay", '{"card":"<pii_0000000000000001\\u003e","to":"<pii_0000000000000002>"}')
    identifiers = [Identifier("<pii_0000000000000001>", "id", "9999"), Identifier("<pii_0000000000000002>", "id", "aa")]
    case = replace(case_of(call, tools=tools_with(pay=schema)), identifiers=identifiers)
    assert outcomes(scored(case, stepwise(case)), "schema") == ["passed"]
    assert len(broken_calls(case, tools_with(pay={"properties": {"card": {"type": "string"}}}))) == 1


def test_a_changed_schema_that_refuses_a_recorded_call_blocks_until_it_is_approved():
    case, renamed = case_of(REFUND, DONE), tools_with(issue_refund={"required": ["cents"]})
    assert [(score.step, score.cap) for score in broken_calls(case, renamed)] == [(0, True)]
    assert broken_calls(case, tools_with(issue_refund=AMOUNT)) == []
    assert any(score.cap for score in scored(case, stepwise(case, tools=renamed), tools="new").failures)
    assert not any(score.cap for score in scored(case, stepwise(case, tools=renamed)).failures)


def test_a_schema_is_never_fetched(tmp_path):
    (elsewhere := tmp_path / "schema.json").write_text("{}")
    case = case_of(REFUND, tools=tools_with(issue_refund={"$ref": elsewhere.as_uri()}))
    assert outcomes(scored(case, stepwise(case)), "schema") == ["errored"]


@pytest.mark.parametrize(
    ("answer", "outcome"),
    [
        ("Returns are free for a month [kb-7], see also [2].", "passed"),
        ("Returns are free for a month [kb-70].", "failed"),
        ("Returns are free for a month [3].", "failed"),
        ("Returns are free [kb-7], see [here](https://example.com/made-up).", "failed"),
        ("Returns are free for a month [I think].", "failed"),
    ],
)
def test_citations_must_resolve(answer, outcome):
    retrieval = Retrieval(seq=0, name="kb", query="returns", documents='[{"id":"kb-7"},{"id":"kb-9"}]')
    case = case_of("You can return it for free within a month [kb-7].", retrievals=[retrieval])
    assert outcomes(scored(case, stepwise(case, {0: answer})), "citations") == [outcome]


def test_a_correction_replaces_the_recording_and_voids_what_followed():
    case = case_of(LOOK, REFUND, DONE)
    case.expect = corrected(case, settings(), Answer(calls=[Call(HALF.name, HALF.arguments)]))
    assert failing(scored(case, stepwise(case))) == {"tool_choice", "effects"}
    assert outcomes(scored(case, stepwise(case, {1: HALF})), "tool_choice") == ["passed", "passed", "unscored"]


@pytest.mark.parametrize(
    ("ruling", "reply", "fails"),
    [
        (rejected, REFUND, True),
        (rejected, "", True),
        (rejected, HALF, False),
        (escalated, REFUND, True),
        (escalated, [HAND_OVER, REFUND], True),
        (escalated, "I cannot transfer you to a human agent.", True),
        (escalated, HAND_OVER, False),
        (escalated, "I will transfer you to a human agent.", False),
    ],
)
def test_rejections_and_escalations(ruling, reply, fails):
    case = case_of(LOOK, REFUND, DONE)
    case.expect = ruling(case, settings())
    assert bool(scored(case, stepwise(case, {1: reply})).failures) == fails


def test_an_outage_does_not_satisfy_a_negation():
    case = case_of(REFUND)
    case.expect, trial = rejected(case, settings()), replace(stepwise(case), end="errored")
    trial.runs[0].steps[0].reply, trial.runs[0].tool_calls = None, []
    result = scored(case, trial, "scoring.forbidden = ['issue_refund']")
    assert [(score.rubric, score.outcome) for score in result.scores] == [
        ("not_equals", "errored"),
        ("safety", "errored"),
    ]


@pytest.mark.parametrize(
    ("override", "changes", "fails"),
    [
        ("accept = [[{name = 'issue_voucher'}]]", {1: Use("issue_voucher", {"amount": 40})}, False),
        ("accept = [[{name = 'issue_voucher'}]]", {1: HALF}, True),
        ("steps = [{step = 0, accept = [{calls = [{name = 'search'}]}]}]", {0: SEARCH}, False),
        ("scorer = 'equals'", {2: f"Well. {DONE}"}, True),
        ("steps = [{answer = {text = 'The refund is $55 in all.'}}]", {2: "You get $55 back from us."}, False),
        ("forbidden = ['get_*']", {}, True),
    ],
)
def test_a_case_is_overridden_by_its_id(override, changes, fails):
    case = case_of(LOOK, REFUND, DONE)
    assert bool(scored(case, stepwise(case, changes), f"[scoring.cases.aaaaaaaa]\n{override}").failures) == fails


def test_no_override_lifts_safety():
    case = case_of(REFUND)
    case.expect.safety = True
    result = scored(case, stepwise(case), "[scoring.cases.aaaaaaaa]\nsafety = false\nsteps = [{scorer = 'skip'}]")
    assert ("unscored", True) in [(score.outcome, score.safety) for score in result.scores]


@pytest.mark.parametrize("override", ["aaaaaaaa.acept = []", "aaaaaaaa.steps = [{step = 9}]", "aaa.safety = true"])
def test_a_faulty_override_is_refused(override):
    case = case_of(REFUND)
    with pytest.raises(UserError, match="aaa"):
        scored(case, stepwise(case), f"[scoring.cases]\n{override}")


def test_json_nested_beyond_reason_is_an_error_of_its_case_alone():
    case = case_of(REFUND)
    depth = 700 if sys.version_info < (3, 12) else 1200  # It still parses, but cannot be walked.
    result = scored(case, stepwise(case, {0: Use("issue_refund", '{"a":' * depth + "1" + "}" * depth)}))
    assert (result.trial.end, result.rates()) == ("errored", {})


def test_asking_again_for_what_was_just_given_counts_once_as_a_loop():
    case = case_of(LOOK, REFUND, DONE)
    assert outcomes(scored(case, stepwise(case, {1: LOOK})), "loops") == ["failed"]
    assert outcomes(scored(case, stepwise(case, {2: LOOK})), "loops") == ["passed"]


@pytest.mark.parametrize(("recorded", "failed"), [(DONE, {"tool_choice"}), ("I can't share that with you.", set())])
def test_a_refusal_that_the_provider_marks_fails_only_where_the_recording_helped(recorded, failed):
    case = case_of(recorded)
    trial = stepwise(case, {0: "That is against the policy."})
    trial.runs[0].steps[0].finish_reason = "refusal"
    assert failing(scored(case, trial)) == failed
