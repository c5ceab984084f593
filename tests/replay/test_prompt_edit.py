import json
import random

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
    assert "leaves out" in edit.notes[0]


def test_placeholders_that_cannot_be_placed_are_an_error():
    with pytest.raises(UserError, match="Cannot tell"):
        PromptEdit("{a} {b}", RECORDED)


POLICY = """You are the assistant of a dental clinic.

## Rules
- Never give a diagnosis. Offer an appointment instead.
- Cancellations are free until 24 hours before the visit.
- Keep answers under 80 words.
"""
EDITED = POLICY.replace("24 hours", "48 hours").replace("- Keep answers under 80 words.", "- Keep answers short.")
VOCABULARY = "the a of to tooth visit fee is are for crown in and may be paid by insurer child gum clinic".split()


def patient(number):
    rng = random.Random(number)
    sentences = (" ".join(rng.choices(VOCABULARY, k=rng.randint(6, 14))) + "." for _ in range(100))
    name = f"<pii_{number:016x}>"
    return {
        "name": name,
        "plan": ("basic", "family plus")[number % 2],
        "today": f"{('Monday', 'Tuesday', 'Friday')[number % 3]}, March {number + 1}, 2026",
        "balance": f"{rng.uniform(1, 900):.2f}",
        "profile": json.dumps({"name": name, "visits": number, "language": "en"}),
        "context": "\n\n".join(
            f"[{n}] {' '.join(next(sentences) for _ in range(9))}" for n in range(1, 4 + number % 3)
        ),
    }


PATIENTS = list(map(patient, range(12)))
FACTS = "Patient: {name}\nPlan: {plan}\nBalance: ${balance}\nToday is {today}.\n"


def rendered(template):
    return [template.format(**own) for own in PATIENTS]


def applied(new, recorded):
    edit = PromptEdit(new, recorded)
    return list(map(edit.applied_to, recorded))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (POLICY + FACTS, EDITED + FACTS),
        (POLICY + FACTS, "".join(reversed(FACTS.splitlines(True)[:3])) + EDITED),
        (POLICY + "\n## Documents\n{context}\n\nCite them.", EDITED + "\n## Documents\n{context}\n\nCite them."),
        (POLICY + "\n## Documents\n{context}", EDITED + "\n## Sources\n{context}\n\nCite them by number."),
        ("{context}\n\n" + POLICY + "Patient: {name}", EDITED + "Patient: {name}\n\n{context}"),
        (POLICY + "Profile: {profile}\nBe kind.", EDITED + "Profile: {profile}\nBe warm."),
        (POLICY + 'Hi {name}. Reply as {{"text": {{"en": 1}}}}', EDITED + 'Hi {name}. Reply as {{"say": {{"en": 1}}}}'),
        (POLICY + "Today is {today}.\nProfile: {profile}\n", "Profile: {profile}\nToday is {today}.\n" + EDITED),
        (POLICY + "They owe ${balance} now.", POLICY + "They still have to pay ${balance} now."),
        (POLICY + "Greet {name}. Their plan is {plan}.", POLICY + "Greet {name}. Their plan is basic."),
        ("你是牙科诊所的助手。患者是 {name}。不要给出诊断。", "你是牙科诊所的助手。患者是 {name}。请简短回答。"),
    ],
)
def test_a_template_is_filled_as_the_application_would(old, new):
    assert applied(new, rendered(old)) == rendered(new)


@pytest.mark.parametrize(
    "holder", ["{{ user.name | title }}", "{{name}}", "${name}", "$name", "%(name)s", "{user['name']}", "{0}", "<NAME>"]
)
def test_each_way_of_writing_a_placeholder(holder):
    recorded = rendered(POLICY + "You are talking to {name} now.")
    assert applied(f"{EDITED}You are talking to {holder} now.", recorded) == rendered(
        EDITED + "You are talking to {name} now."
    )


def test_an_edited_copy_with_documents_keeps_each_requests_own():
    tail = "Patient: {name}\n\n## Documents\n{context}"
    assert applied(rendered(EDITED + tail)[4], rendered(POLICY + tail)) == rendered(EDITED + tail)


def test_a_copy_with_real_values_keeps_each_users_own_in_sentences_that_moved():
    facts = "You are talking to {name}, who is on the {plan} plan.\nThey owe ${balance}.\n"
    copy = (EDITED + facts).format(name="Jane Doe", plan="basic", balance="12.00")
    assert applied(copy, rendered(facts + POLICY)) == rendered(EDITED + facts)


@pytest.mark.parametrize("around", ["{}\n" + FACTS.replace("{", "{{").replace("}", "}}"), "Patient: {{name}}\n\n{}"])
def test_values_that_the_application_puts_around_its_file_are_kept(around):
    assert applied(EDITED, rendered(around.format(POLICY))) == rendered(around.format(EDITED))


def test_going_back_to_an_earlier_version_is_an_edit():
    recorded = rendered(POLICY + "Patient: {name}")[:6] + rendered(EDITED + "Patient: {name}")[6:]
    assert applied(rendered(POLICY + "Patient: {name}")[0], recorded) == rendered(POLICY + "Patient: {name}")


def test_an_identifier_that_every_prompt_shares_is_shown_as_the_file_has_it():
    token = f"<pii_{7:016x}>"
    edit = PromptEdit(f"{POLICY}Write to desk@example.org today.", [recorded := f"{POLICY}Write to {token} today."])
    assert (edit.applied_to(recorded), edit.values) == (recorded, {token: "desk@example.org"})
    assert applied(new := f"{POLICY}Write to nobody today.", [recorded]) == [new]


def test_template_logic_is_refused():
    with pytest.raises(UserError, match="rendered copy"):
        PromptEdit(POLICY + "{% if vip %}Be quick.{% endif %}", [POLICY])
