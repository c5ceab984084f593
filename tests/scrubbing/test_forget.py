"""Whose conversations `forget` takes for the person's."""

import json
import re
from pathlib import Path

import pytest

from replaygate.ingest import forget
from replaygate.schemas.store.loading import load_with_identifiers
from replaygate.schemas.store.store import Store
from replaygate.schemas.tokens import TOKEN
from support.otlp import request, span, tool

EMAIL = "sarah@gmx.de"
SARAH = f"I am Sarah Johnson, {EMAIL}, order 55120938"
RECORD = {
    "first_name": "Sarah",
    "last_name": "Johnson",
    "email": EMAIL,
    "customer_id": "771203",
    "phone": "07700 900111",
}
HELP_LINE = "Escalations: call 0800 555 0199."
ONLY_ORDERS = [f"Where is order 7712{n}03?" for n in range(3)]
WITH_PHONES = [f"Where is order 7712{n}03? Call me on 07700 90046{n}" for n in range(3)]


def talk(user, system="Be brief.", reply="Done.", result=None, attributes=(), resource=()):
    """A conversation of one run, still to be given its number."""

    def said(**texts):
        return json.dumps(
            [{"role": role, "parts": [{"type": "text", "content": text}]} for role, text in texts.items()]
        )

    def numbered(number):
        messages = {
            "gen_ai.input.messages": said(system=system, user=user),
            "gen_ai.output.messages": said(assistant=reply),
        }
        chat = span(number, attributes={"gen_ai.operation.name": "chat", **messages, **dict(attributes)})
        return request(chat, *([tool(number, 2, result)] if result else []), resource=resource)

    return numbered


@pytest.fixture
def stored(cli):
    def stored(*talks):
        Path("in.pb").write_bytes(b"".join(talk(number) for number, talk in enumerate(talks, 1)))
        cli("import", "in.pb")

    return stored


def erased(cli):
    """The positions of the conversations that have lost a value."""
    trace_ids = [row["trace_id"] for row in cli.sql("SELECT trace_id FROM runs ORDER BY 1")]
    _, held = load_with_identifiers(Store("store"), trace_ids)
    return [at for at, trace_id in enumerate(trace_ids) if any(i.value is None for i in held[trace_id])]


@pytest.mark.parametrize("others", [ONLY_ORDERS, WITH_PHONES], ids=["orders", "phones"])
@pytest.mark.parametrize(
    "place",
    [
        {"system": HELP_LINE},
        {"system": "Example:\nUser: my customer id is 100200"},
        {"reply": HELP_LINE},
        {"result": HELP_LINE},
        {"resource": {"cloud.account.id": "123456789012"}},
        {"resource": {"tenant_id": "t-884412"}},
        {"resource": {"user.id": "svc-884412"}},
        {"attributes": {"tenant_id": "t-884412"}},
    ],
    ids=str,
)
def test_a_value_of_the_deployment_links_nobody(cli, stored, place, others):
    stored(*(talk(text, **place) for text in [SARAH, *others]))
    assert "Kept: values 1" in cli("forget", EMAIL).output
    assert erased(cli) == [0]


def test_nor_does_it_when_a_user_repeats_it_or_the_prompts_differ(cli, stored):
    others = (talk(text, f"It is day {day}. {HELP_LINE}") for day, text in enumerate(ONLY_ORDERS))
    stored(talk(f"{SARAH}. I called 0800 555 0199.", HELP_LINE), *others)
    cli("forget", EMAIL)
    assert erased(cli) == [0]


def test_a_value_that_is_held_very_widely_links_nobody(cli, stored, monkeypatch):
    monkeypatch.setattr(forget, "MOST_HOLDERS", 2)
    stored(*(talk(f"{HELP_LINE} {text}") for text in [SARAH, *ONLY_ORDERS]))
    assert "over 2" in cli("forget", EMAIL).output
    assert erased(cli) == [0]


@pytest.mark.parametrize(
    "sign", ["Write to bob@gmx.de.", "Call me on 07700 900222.", "My customer id is 880417.", "I am David Miller."]
)
def test_a_shared_order_does_not_link_somebody_else(cli, stored, sign):
    stored(talk(SARAH, result=RECORD), talk(f"About order 55120938. {sign}"), talk("Cancel order 55120938."))
    cli("forget", EMAIL)
    assert erased(cli) == [0]


def test_holders_who_differ_from_each_other_are_not_the_person(cli, stored):
    stored(*(talk(text, attributes={"user.id": "clerk-4471"}) for text in [SARAH, *WITH_PHONES]))
    cli("forget", EMAIL)
    assert erased(cli) == [0]


@pytest.mark.parametrize(
    "again",
    [
        talk("customer id 771203, born on 3 May 1980, I live at 12 Baker Street. Book Dr Patel"),
        talk("customer id 771203. Is David Miller in today?"),
        talk("Call me on 07700 900111, and book Dr Anil Patel."),
        talk("My wife Maria will collect order 55120938."),
        talk("Sarah Johnson here. David Miller will collect order 55120938."),
        talk("Where is order 55120938? Call me on +44 7700 900111."),
        talk("Where is order 55120938?", reply=HELP_LINE),
        talk("I live at 12 Baker Street.", attributes={"customer.id": "771203"}),
    ],
)
def test_the_persons_other_conversation_goes_too(cli, stored, again):
    stored(talk(SARAH, result=RECORD), again, talk("I am Bob Stone, customer id 880417."))
    assert "conversations 2" in cli("forget", EMAIL).output
    assert erased(cli) == [0, 1]


def test_a_profile_in_the_system_prompt_is_the_users_own(cli, stored):
    def prompt(profile):
        return f"Your name is Emma Stone. {HELP_LINE} Write to help@acme.com. You speak with: {profile}"

    stored(
        talk(ONLY_ORDERS[0], prompt(json.dumps(RECORD))),
        talk(ONLY_ORDERS[1], prompt("customer id 771203")),
        talk("Call me on 07700 900111.", prompt("a visitor")),
        talk(ONLY_ORDERS[2], prompt("David Miller, dm@gmx.de, customer id 880417")),
        talk("Where is order 99120333?", prompt("a visitor")),
    )
    cli("forget", EMAIL)
    assert erased(cli) == [0, 1, 2]
    assert not re.search("Sarah|771203", str(cli.sql("SELECT * FROM messages", "--rehydrate")))


@pytest.mark.parametrize("value", [EMAIL, "07700 900111"])
def test_whoever_mentions_the_person_keeps_their_other_conversations(cli, stored, value):
    stored(talk(f"I am bob@gmx.de. Send a gift to {EMAIL}, phone 07700 900111."), talk("I am bob@gmx.de."))
    cli("forget", value)
    assert erased(cli) == [0]


def test_the_output_says_what_was_kept_and_its_advice_erases_that(cli, stored):
    stored(talk(SARAH), talk("Send the receipt for order 55120938 to work@acme.com."))
    output = cli("forget", EMAIL).output
    [(token, run)] = re.findall(rf"({TOKEN.pattern}) +id +1 +(\w+) +held with somebody else's details", output)
    assert "55120938" not in output and "replaygate forget 'TOKEN'" in output
    assert run == "0" * 12 and erased(cli) == [0]
    assert "Kept" not in cli("forget", token).output
    assert erased(cli) == [0, 1]


@pytest.mark.parametrize(
    ("value", "talks"),
    [
        ("0800 555 0199", [talk(text, HELP_LINE) for text in WITH_PHONES]),
        ("t-884412", [talk(text, resource={"tenant_id": "t-884412"}) for text in ONLY_ORDERS]),
    ],
)
def test_a_value_of_the_deployment_is_not_taken_for_a_person(cli, stored, value, talks):
    stored(*talks)
    assert "--all" in cli("forget", value, status=2).output
    assert erased(cli) == []
    cli("forget", value, "--all")
    assert erased(cli) == [0, 1, 2]


def test_one_customer_who_gives_several_addresses_is_not_refused(cli, stored):
    stored(talk("Try s.j@gmx.de.", result=RECORD), talk("Try sj80@gmx.de.", result=RECORD))
    cli("forget", EMAIL)
    assert erased(cli) == [0, 1]
