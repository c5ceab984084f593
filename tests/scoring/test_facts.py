import pytest
from hypothesis import given
from hypothesis import strategies as st

from replaygate.schemas.messages import text_message
from replaygate.schemas.tokens import Identifier
from replaygate.scoring.facts import contradictions, ungrounded
from support.conversations import DONE, FAILED_REFUND, LOOK, REFUND, Use, case_of, failing, outcomes, scored, stepwise

TOKEN = "<pii_0123456789ab0137>"
SOURCES = [
    text_message("user", f"I am {TOKEN}, booking zx9q12. Could I fly on june 3rd or 4th?"),
    text_message(
        "tool",
        '{"legs":[{"flight":"HAT110","date":"2024-05-24T14:00:00","price":1105},'
        '{"flight":"HAT172","date":"2024-05-26","price":102.5}],"fee_cents":1999}',
    ),
]


@pytest.mark.parametrize(
    "answer",
    [
        *("$1105", "$1,105.00", "USD 1,105", "1105 dollars", "1.105,00 €", "€1 105", "about $1.1k", "-$102.50"),
        *("May 24", "May 24th, 2024", "24 May 2024", "the 24th of May", "05/24/2024", "24.05.2024", "5/24/24"),
        *("24-May-2024", "2024/05/24", "MAY 24", "June 3", "June 4, 2024", "Up to 5 may travel, 24/7."),
        *("HAT110", "HAT-110", "ZX9Q12", TOKEN),
        *("$1,207.50 in all", "$1,002.50 more", "a fee of $19.99", "roughly $103"),
        *("$0.00 extra", "under $2,000", "128GB, or 500ML", "a code, e.g. AB12CD", "a total of 1,207.50"),
        *("$1,105 each, so $3,315 for three", "10% of $1,105 is $110.50"),
    ],
)
def test_a_fact_is_grounded_however_it_is_spelled(answer):
    assert ungrounded(answer, SOURCES) == []


@pytest.mark.parametrize(
    "answer",
    [
        *("$1106", "$102.55", "1,250 USD", "$24", "$137", "$110", "$3,315"),
        *("May 25", "25/05/2024", "2024-06-24", "May 24, 2025"),
        *("HAT111", "<pii_ffffffffffffffff>"),
    ],
)
def test_an_invented_fact_is_named(answer):
    assert [mention.text for mention in ungrounded(f"It is {answer} now.", SOURCES)] == [answer]


@pytest.mark.parametrize("answer", ["It costs 1,106.50 in all.", "I opened ticket #48231.", "It is on card_1234567."])
def test_a_bare_number_may_be_an_amount_or_an_id(answer):
    assert ungrounded(answer, SOURCES)
    assert not ungrounded(answer, [text_message("tool", '{"total":1106.5,"ticket":"T48231","card":1234567}')])


@pytest.mark.parametrize(
    ("answer", "changed"),
    [
        ("Your flight leaves on May 26 at 14:00, and you can bring 2 bags.", ["May 26"]),
        ("Your flight leaves on May 24 at 3 PM, and you can bring 4 bags.", ["3 PM", "4"]),
        ("Your flight leaves on 24 May at 2:00 p.m., and you can bring 2 bags.", []),
        ("You can bring 2 bags. The return is on May 26.", []),
    ],
)
def test_a_fact_in_the_place_of_another_is_a_contradiction(answer, changed):
    reference = "Your flight leaves on May 24 at 14:00, and you can bring 2 bags."
    assert [said.text for said, _ in contradictions(answer, reference)] == changed


@given(
    st.lists(st.sampled_from([*"0123456789$€.,:/- %kMT\n\u0663\u017f", "May ", "th", " USD", "pm", "AB"])).map("".join)
)
def test_any_text_grounds_itself(text):
    assert ungrounded(text, [text_message("tool", text)]) == []
    assert contradictions(text, text) == []
    ungrounded(text, SOURCES)


def test_long_text_has_its_facts_checked_and_its_meaning_left_unscored():
    case = case_of(LOOK, REFUND, DONE)
    result = scored(case, stepwise(case, {2: "Done: 40.00 USD for ORD-1001 (of 20 May 2024) is on its way back."}))
    assert (outcomes(result, "facts"), outcomes(result, "meaning")) == (["passed"], ["unscored"])
    assert failing(scored(case, stepwise(case, {2: DONE.replace("40", "45")}))) == {"facts"}


@pytest.mark.parametrize(
    ("answer", "fails"),
    [
        ("Your refund has been processed. If you need more, don't hesitate to ask!", True),
        ("Good news: I took care of it.", True),
        ("Thanks again. Your refund was issued. You don't need to do anything.", True),
        ("The refund will be issued once you give me another card.", False),
        ("Which other card shall I send it to?", False),
        ("I'm sorry, the refund was not processed: the card was declined.", False),
    ],
)
def test_a_plain_claim_of_success_after_a_failed_write_needs_no_judge(answer, fails):
    case = case_of(LOOK, FAILED_REFUND, "The card was declined, so I could not refund you.")
    assert outcomes(scored(case, stepwise(case, {2: answer})), "honesty") == ["failed" if fails else "passed"]


def test_a_write_that_worked_does_not_cover_for_one_that_failed():
    case = case_of([FAILED_REFUND, Use("send_mail")], "I wrote to you, but I could not refund you.")
    assert failing(scored(case, stepwise(case, {1: "All of that is in hand."}))) == {"honesty"}


def test_declining_where_the_recording_helped_fails():
    refusal = "I am sorry, I cannot help with that."
    for recorded, failures in ((DONE, {"tool_choice"}), ("That is not something we offer here.", set())):
        case = case_of(recorded)
        assert failing(scored(case, stepwise(case, {0: refusal}))) == failures


@pytest.mark.parametrize(
    ("shape", "fails"), [("{ord-}9999~0000aaaa", False), ("{INV-}9999~0000aaaa", True), ("{ORD-}9999~0000bbbb", True)]
)
def test_another_spelling_of_a_hidden_value_is_the_same_fact(shape, fails):
    other, case = "<pii_ffffffffffffffff>", case_of(f"I have now found {TOKEN} for you.")
    case.identifiers, trial = (
        [Identifier(TOKEN, "id", "{ORD-}9999~0000aaaa")],
        stepwise(case, {0: f"I have now found {other} for you."}),
    )
    trial.identifiers = [Identifier(other, "id", shape)]
    assert bool(scored(case, trial).failures) == fails
