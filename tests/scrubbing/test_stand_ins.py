import ipaddress
import json
import re
import uuid
from datetime import date, datetime

import pytest
from stdnum import luhn
from stdnum.iso7064 import mod_97_10

from replaygate.ingest.scrubbing.scrubber import Scrubber
from replaygate.replay.disguise import Disguise
from replaygate.schemas.case import Case
from replaygate.schemas.config.scrub import ScrubConfig
from replaygate.schemas.shapes import stand_ins
from replaygate.schemas.tokens import restore

PERSON = {
    "first_name": "Zoë",
    "user_id": "zoe_quill_4410",
    "customer_id": 40112,
    "order_id": "ORD-48213",
    "payment_id": "gift_card_8887175",
    "session_id": "0b9c1f0e-3d1c-4b7a-9a55-6f1f3c2d9e10",
    "email": "zoe@mail.org",
    "phone": "+1-312-867-5309",
    "mobile": "020 7946 0958",
    "card_number": "5555 5555 5555 4444",
    "iban": "DE89370400440532013000",
    "ip": "203.0.113.9",
    "dob": "1990-04-05",
    "note": "Born April 5, 1990. Order 48213, or ord-48213, for ZOË.",
}


@pytest.mark.parametrize("key", range(20))
def test_stand_ins_are_valid_and_map_back(key):
    scrubber, text = Scrubber(bytes([key]) * 32, ScrubConfig()), json.dumps(PERSON, ensure_ascii=False)
    changes, found = scrubber.scrub_texts([text])
    values = stand_ins(found.values(), changes[text])
    shown = json.loads(shown_text := restore(changes[text], values))

    assert all(shown[name] != value for name, value in PERSON.items())
    assert len(set(values.values())) == len(values)
    assert not re.search("zoe|quill", "".join(identifier.shape for identifier in found.values()))
    assert re.fullmatch(r"[A-Z][a-z]+", shown["first_name"])
    assert re.fullmatch(r"[a-z]{3}_[a-z]{5}_\d{4}", shown["user_id"])
    assert 10_000 <= shown["customer_id"] < 100_000
    assert re.fullmatch(r"gift_card_\d{7}", shown["payment_id"])
    assert uuid.UUID(shown["session_id"]).version == 4
    assert shown["email"].endswith("@example.com")
    assert re.fullmatch(r"\+1-\d{3}-555-01\d\d", shown["phone"])
    assert re.fullmatch(r"077 0090 0\d{3}", shown["mobile"])
    assert luhn.is_valid(shown["card_number"].replace(" ", ""))
    assert mod_97_10.is_valid(shown["iban"][4:] + shown["iban"][:4])
    assert not ipaddress.ip_address(shown["ip"]).is_global
    born, rest = re.fullmatch(r"Born (.*?)\. (.*)", shown["note"]).groups()
    assert datetime.strptime(born, "%B %d, %Y").date() == date.fromisoformat(shown["dob"])
    order = shown["order_id"]
    assert rest == f"Order {order.removeprefix('ORD-')}, or {order.lower()}, for {shown['first_name'].upper()}."

    known = [type(i)(i.token, i.kind, i.shape, values[i.token]) for i in found.values()]
    assert scrubber.scrub_texts([shown_text], known)[0] == {shown_text: changes[text]}


def test_more_values_than_a_shape_has_room_for_stay_distinct():
    scrubber = Scrubber(b"k" * 32, ScrubConfig())
    values = stand_ins([scrubber.identify(str(number), "id") for number in range(10)], "3 or 4")
    assert len(set(values.values()) - {"3", "4"}) == 10


def test_a_disguise_hides_what_it_showed_without_the_key():
    scrubber = Scrubber(b"k" * 32, ScrubConfig())
    born, borrowed = scrubber.identify("1990-04-05", "birth_date"), scrubber.identify("ORD-48213", "id")
    case = Case(id="c", task="t", trajectory="", traits=[], runs=[], identifiers=[born])
    disguise = Disguise(case, lambda: Scrubber(b"other", ScrubConfig()), {})
    disguise.adopt([borrowed])
    text = f"{born.token} {borrowed.token}"
    shown = disguise.show(text)
    respelled = f"{date.fromisoformat(shown[:10]):%d %B %Y}"
    changes, new = disguise.hide([shown, respelled])
    assert "1990-04-05" not in shown
    assert changes[shown] == text
    assert {i.token: (i.shape[-8:], i.value) for i in new} == {
        borrowed.token: (borrowed.shape[-8:], None),
        changes[respelled]: (born.shape[-8:], None),
    }
