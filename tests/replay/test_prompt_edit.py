import pytest

from replaygate.replay.prompt_edit import PromptEdit
from replaygate.schemas.errors import UserError

USERS = [(f"<pii_{n:016x}> <pii_{n + 50:016x}>", ("gold", "silver plus")[n % 2], f"2026-03-{10 + n}") for n in range(6)]
OLD = "You are a support agent.\nThe customer is {name}, on the {tier} plan. Today is {day}.\nRefund up to $100."


def filled(template, user):
    return template.format(name=user[0], tier=user[1], day=user[2])


RECORDED = [filled(OLD, user) for user in USERS]


@pytest.mark.parametrize(
    "new",
    [
        OLD.replace("$100", "$50 and be brief"),
        "Be kind.\n" + OLD + "\nGreet {name} by name.",
        OLD.replace("The customer is", "You are talking to").replace("Today is", "The date:"),
        "Today is {day}.\nYou are a support agent.\nThe customer is {name}, on the {tier} plan.\nRefund up to $100.",
    ],
)
def test_placeholders_take_each_users_values(new):
    edit = PromptEdit(new, RECORDED)
    assert [edit.applied_to(prompt) for prompt in RECORDED] == [filled(new, user) for user in USERS]


@pytest.mark.parametrize("sample", [USERS[3], ("Jane Doe", "gold", "2031-01-01")])
def test_an_edited_copy_of_one_prompt_keeps_the_others_values(sample):
    new = OLD.replace("$100", "$50")
    edit = PromptEdit(filled(new, sample), RECORDED)
    assert [edit.applied_to(prompt) for prompt in RECORDED] == [filled(new, user) for user in USERS]


def test_an_edit_overrides_what_differed_between_versions():
    recorded = ["Help people. Refund up to $100 a day.", "Help people. Refund up to $200 a day."]
    edit = PromptEdit(new := "Help people. Refund up to $500 a day.", recorded)
    assert [edit.applied_to(prompt) for prompt in recorded] == [new, new]


def test_another_agents_prompt_is_left_alone():
    edit = PromptEdit("Something else entirely.", [*RECORDED, router := "Classify intent as billing or shipping."])
    assert edit.applied_to(router) == router
    assert edit.applied_to(RECORDED[0]) == "Something else entirely."
    assert len(edit.notes) == 2


def test_placeholders_that_cannot_be_placed_are_an_error():
    with pytest.raises(UserError, match="Cannot tell"):
        PromptEdit("{a} {b}", RECORDED)
