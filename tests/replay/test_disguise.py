import pytest

from replaygate.ingest.scrubbing.scrubber import Scrubber
from replaygate.replay.disguise import Disguise
from replaygate.schemas.config import Config
from replaygate.schemas.tokens import Identifier, restore
from support.agents import case, turn

TOKEN, OTHER = f"<pii_{'a' * 16}>", f"<pii_{'b' * 16}>"


def disguise(request, real=None):
    own = case(turn(request), identifiers=[Identifier(TOKEN, "id", "AA999")])
    return Disguise(own, lambda: Scrubber(bytes(32), Config().scrub), real or {})


def test_a_stand_in_is_no_word_of_its_case():
    usual = disguise("Hello").show(TOKEN)
    assert disguise(f"Zoë flies {usual.lower()}.").show(TOKEN) != usual
    assert disguise(f"Zoë flies {usual}7.").show(TOKEN) == usual


@pytest.mark.parametrize(
    "text", ["none", f"{TOKEN}, {TOKEN}", f"{TOKEN} {OTHER}", f"{TOKEN}\\u003c{TOKEN[1:]}", f"%3C{TOKEN[1:]}"]
)
def test_tokens_are_shown_as_they_were_spelled(text):
    real = {TOKEN: "Zoë \\"}
    assert disguise("Hello", real).show(text) == restore(text, real)


@pytest.mark.parametrize(
    ("recorded", "is_hidden"), [("a generic plan", True), ("the user eric", False), (r'"user\neric"', False)]
)
def test_a_spelling_of_a_value_stays_only_if_the_case_has_it_as_a_word(recorded, is_hidden):
    own = case(turn(recorded), identifiers=[Identifier(TOKEN, "name", "Aa")])
    changes, _ = Disguise(own, lambda: Scrubber(bytes(32), Config().scrub), {TOKEN: "Eric"}).hide(
        ['{"first_name": "eric"}']
    )
    assert bool(changes) == is_hidden
