import json
from datetime import date
from pathlib import Path

import msgspec
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from replaygate.ingest.scrubbing.scrubber import Scrubber
from replaygate.replay.trajectory.outcomes import result_reader, text_of
from replaygate.replay.trajectory.protocol import Call
from replaygate.replay.trajectory.recording import Matcher, Recording
from replaygate.schemas.config import Config
from replaygate.schemas.errors import UserError
from support.agents import SIMULATE, answer, call, case, replay, turn


def test_repeated_calls_get_their_answers_in_order_and_each_trial_starts_afresh():
    recorded = case(turn("go", call("get_status", {"id": 1}, "pending"), call("get_status", {"id": 1}, "done")))
    source = """
        @tool
        def get_status(id): raise AssertionError
        def agent(messages): return " ".join(get_status(1) for _ in range(3))
    """
    for trial in replay(source, recorded, repeats=2):
        assert answer(trial) == "pending done done"
        assert trial.notes == ["get_status was called more often than recorded, and got its last answer again"]
        assert trial.simulated_answers == 3


def test_the_order_of_keys_does_not_matter_but_true_is_not_one_and_a_miss_runs_nothing():
    source = """
        @tool()
        def get(**arguments): Path("ran").touch()
        def agent(messages): return get(b=2, a=1), get(a=True, b=2)
    """
    [trial] = replay(source, case(turn("go", call("get", {"a": 1, "b": 2}, "hit"), call("get", {"a": 5, "b": 6}, ""))))
    assert (trial.end, trial.detail) == (
        "stopped",
        "get differs from the nearest recorded call in a: recorded 1, called true",
    )
    assert [made.result for made in trial.runs[0].tool_calls] == ["hit", None]
    assert not Path("ran").exists()


@given(st.lists(st.integers(0, 3)), st.randoms())
def test_any_order_of_calls_gets_each_ones_own_answers_in_order(ids, random):
    recording = Recording([call("get", {"id": id}, f"{id}:{ids[:at].count(id)}") for at, id in enumerate(ids)], str)
    order = random.sample(ids, len(ids))
    for at, id in enumerate(order):
        asked = Call("get", json.dumps({"id": float(id)}))
        recorded, _, used_up = recording.take(asked, Matcher(asked, Config()))
        assert (recorded.result, used_up) == (f"{id}:{order[:at].count(id)}", False)


def test_match_on_defaults_and_arguments_that_no_model_chose():
    source = """
        class Shop:
            @tool(match_on=["id"])
            def get_order(self, id, trace): ...
        @tool(name="search")
        def look(database, query, limit=10): ...
        @tool(match_on=["id"])
        def get_user(id, region): ...
        def agent(messages):
            return [Shop().get_order(1, "new"), look(object(), "tea", 10), look(object(), "pot"), get_user(9, "eu")]
    """
    calls = [
        call("get_order", {"id": 1, "trace": "old"}, "order"),
        call("search", {"query": "tea"}, "teas"),
        call("search", {"query": "pot", "limit": 10}, "pots"),
        call("get_user", {"id": 1, "region": "eu"}, "user"),
    ]
    [trial] = replay(source, case(turn("go", *calls)), config='[tools.get_user]\nmatch_on = ["region"]')
    assert json.loads(answer(trial)) == ["order", "teas", "pots", "user"]


def test_a_result_comes_back_as_the_type_that_the_function_returns():
    source = """
        from dataclasses import dataclass
        @dataclass
        class Order:
            total: int
        @tool
        def get_a(): return fetch()
        @tool
        def get_b(): return json.dumps(fetch())
        @tool
        def get_c() -> str: ...
        @tool
        def get_d() -> list[Order]: ...
        @tool
        def get_e() -> dict: ...
        def agent(messages): return repr([get_a(), get_b(), get_c(), get_d(), get_e()])
    """
    results = {"a": {"n": 1}, "b": {"n": 1}, "c": "12", "d": [{"total": 3}], "e": "{'ok': True}"}
    [trial] = replay(source, case(turn("go", *(call(f"get_{key}", {}, value) for key, value in results.items()))))
    assert answer(trial) == """[{'n': 1}, '{"n": 1}', '12', [Order(total=3)], {'ok': True}]"""


class Aliased(pydantic.BaseModel):
    due_day: int = pydantic.Field(alias="dueDay")


class Strict(pydantic.BaseModel, strict=True):
    day: date


class Loan(msgspec.Struct):
    days: int


@pytest.mark.parametrize(
    ("annotation", "returned"),
    [
        (str | None, None),
        (str | None, "12"),
        (dict[int, str], {1: "a"}),
        (Aliased, Aliased(dueDay=3)),
        (Strict, Strict(day=date(2024, 5, 6))),
        (list[Loan], [Loan(3)]),
    ],
)
def test_what_a_tool_returned_in_production_comes_back_equal(annotation, returned):
    def get() -> annotation: ...

    assert result_reader(get)(text_of(returned)) == returned


def test_recorded_failures_are_raised_again_as_their_class():
    source = """
        class Gone(Exception):
            def __init__(self, id, why): ...
        @tool
        async def get(): ...
        async def agent(messages):
            caught = []
            for kind in (TimeoutError, KeyError, Gone, ToolError):
                try:
                    await get()
                except kind as error:
                    caught.append(str(error))
            return [*caught, await get()]
    """
    failures = [("the service timed out", None), ("KeyError: 'x'", None), ("gone", "bot.Gone"), ("no", None)]
    calls = [call("get", {}, text, is_error=True, error_type=kind) for text, kind in failures]
    [trial] = replay(source, case(turn("go", *calls, call("get", {}, "fine"))))
    assert json.loads(answer(trial)) == ["the service timed out", "'x'", "gone", "no", "fine"]
    assert (trial.runs[0].tool_errors, trial.runs[0].tool_calls[-1].retries) == (4, 4)


def test_only_a_live_tool_runs_and_what_it_calls_is_still_intercepted():
    source = """
        @tool
        def get_rate(): Path("ran").touch()
        @tool
        def price(n): return n * get_rate()
        def agent(messages): return price(4)
    """
    [trial] = replay(source, case(turn("go", call("get_rate", {}, 3))), config="[tools.price]\nlive = true")
    assert answer(trial) == "12"
    assert [(made.name, made.result) for made in trial.runs[0].tool_calls] == [("price", "12"), ("get_rate", "3")]
    assert not Path("ran").exists()


@pytest.mark.parametrize(("declared", "setting"), [("True", ""), ("None", "side_effect = true")])
def test_a_side_effect_cannot_be_live(declared, setting):
    source = f"""
        @tool(side_effect={declared})
        def refund(): Path("ran").touch()
        def agent(messages): refund()
    """
    with pytest.raises(UserError, match="neither `live` nor borrowed"):
        replay(source, case(turn("go")), config=f"[tools.refund]\nlive = true\n{setting}")
    assert not Path("ran").exists()


def scrubbed(*runs):
    own, real = [], {}
    for run in runs:
        [(run, found)] = Scrubber(b"k" * 32, Config().scrub).scrub([run])
        own.append(case(run, identifiers=[msgspec.structs.replace(one, value=None) for one in found]))
        real |= {one.token: one.value for one in found}
    return own, real


@pytest.mark.parametrize("rehydrate", [False, True])
def test_a_read_is_borrowed_only_where_allowed_and_no_value_reaches_the_trial(rehydrate):
    cases, real = scrubbed(
        turn("I am ann@example.com"),
        turn(
            "bob@example.com",
            call("get_friend", {"email": "ann@example.com"}, {"email": "cy@example.com"}),
            call("get_friend", {"email": "cy@example.com"}, {"email": "di@example.com"}),
        ),
    )
    source = """
        @tool
        def get_friend(email): ...
        def agent(messages):
            friend = get_friend(get_friend(messages[0]["content"].split()[-1])["email"])["email"]
            assert "@" in friend
            raise ValueError(f"{friend} and new@example.org")
    """
    real = real if rehydrate else {}
    assert replay(source, *cases, real=real)[0].end == "stopped"
    trial = replay(source, *cases, real=real, config="[tools.get_friend]\nborrow = true")[0]
    assert trial.end == "crashed" and trial.detail.startswith("ValueError: <pii_")
    assert trial.notes.count("get_friend borrowed an answer from another recording") == 2
    assert b"@example" not in msgspec.json.encode(msgspec.structs.replace(trial, identifiers=[]))
    assert trial.identifiers and all(one.value is None for one in trial.identifiers)


REFUNDS = """
    @tool
    def refund(order_id, amount): Path("ran").touch()
    def agent(messages):
        before = initial_state(lambda: Path("ran").touch())
        return [refund("A", before["orders"]["A"]["total"]), refund("B", 1)]
"""
STATE = json.dumps({"orders": {"A": {"total": 5, "status": "paid"}, "B": {"total": 9, "status": "paid"}}})
REFUNDED = case(turn("go", call("refund", {"order_id": "A", "amount": 5}, {"status": "void"}), initial_state=STATE))


def test_by_default_a_side_effect_blocks_even_if_it_was_recorded():
    [trial] = replay(REFUNDS, REFUNDED)
    [made] = trial.runs[0].tool_calls
    assert (trial.end, trial.refused_side_effects, trial.final_state) == ("blocked", 1, None)
    assert (made.refused, made.result, json.loads(made.arguments)) == (True, None, {"order_id": "A", "amount": 5})
    assert not Path("ran").exists()


def test_a_simulated_side_effect_updates_the_record_that_it_names():
    for trial in replay(REFUNDS, REFUNDED, config=SIMULATE, repeats=2):
        assert json.loads(answer(trial)) == [{"status": "void"}] * 2
        assert json.loads(trial.final_state)["orders"] == {
            "A": {"total": 5, "status": "void"},
            "B": {"total": 9, "status": "void"},
        }
        assert json.loads(trial.expected_state)["orders"]["B"]["status"] == "paid"
    assert not Path("ran").exists()


def test_declared_stubs_and_state_changes():
    config = """
        [tools.refund]
        stub = { refunded = "{amount}", text = "for {order_id}" }
        sets = { "paid_back.{order_id}" = "{amount}", "log[]" = "{order_id}" }
        deletes = ["orders.{order_id}.total"]
    """
    [trial] = replay(REFUNDS, REFUNDED, config=SIMULATE + config)
    assert json.loads(answer(trial))[1] == {"refunded": 1, "text": "for B"}
    paid = {"status": "paid"}
    final = {"orders": {"A": paid, "B": paid}, "paid_back": {"A": 5, "B": 1}, "log": ["A", "B"]}
    expected = {"orders": {"A": paid, "B": paid | {"total": 9}}, "paid_back": {"A": 5}, "log": ["A"]}
    assert (json.loads(trial.final_state), json.loads(trial.expected_state)) == (final, expected)


def test_a_handler_that_reads_what_was_not_recorded_stops_the_trial_and_is_no_crash():
    source = """
        @tool
        def get_order(): ...
        def agent(messages):
            try:
                get_order()
            except Exception as error:
                return error.response.status_code if messages[0]["content"] == "unrecorded" else messages.last
    """
    failure = call("get_order", {}, "404 Not Found", is_error=True)
    unrecorded, own_fault = replay(source, case(turn("unrecorded", failure)), case(turn("own fault", failure)))
    assert (unrecorded.end, own_fault.end) == ("stopped", "crashed") and "'response'" in unrecorded.detail
