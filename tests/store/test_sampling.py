import json
import random
from collections import Counter

import pytest

from replaygate.replay.population import MOST_RUNS
from replaygate.replay.sampling import sample, strata, uniform
from replaygate.schemas.config import Config, parse_config
from replaygate.schemas.errors import UserError
from support.stores import run_number, store_of

CONFIG = Config()


def traffic(counts):
    trajectories = [trajectory for trajectory, count in counts.items() for _ in range(count)]
    return [run_number(number, trajectory) for number, trajectory in enumerate(trajectories)]


def ids(drawn):
    return [trace_id for one in drawn for trace_id in one.trace_ids]


def test_rare_strata_come_before_common_ones_are_repeated():
    counts = {"get_order": 900, "get_order > refund": 300} | {f"get_{n} > get_order": 1 for n in range(10)}
    drawn = sample(store_of(traffic(counts)), CONFIG, 12, seed=0)
    assert Counter(one.trajectory for one in drawn.gate) == dict.fromkeys(counts, 1)


def test_every_task_is_covered_where_there_is_no_room_for_every_stratum():
    counts = {f"get_{n} > refund": 20 for n in range(50)} | {f"get_rare_{n}": 1 for n in range(5)}
    assert sample(store_of(traffic(counts)), CONFIG, 7, seed=0).coverage()["tasks"] == (6, 6)


def test_a_trait_that_one_run_has_is_included_and_missing_ones_are_counted_as_lacking():
    rare = ["refusal", "adversarial", "unsafe_tool_denial", "timeout_recovery"]
    runs = traffic({"get_order": 500}) + [run_number(1000 + n, "get_order", traits=[t]) for n, t in enumerate(rare)]
    coverage = sample(store_of(runs), CONFIG, 4, seed=3).coverage()
    assert [coverage[trait] for trait in rare] == [(1, 1)] * 4
    assert coverage["policy_gated"] == (0, 0)


def test_writes_policies_and_several_tools_weigh_more():
    runs = traffic({"get_a": 200, "refund": 200, "get_a > get_b": 200})
    runs += [run_number(1000 + n, "get_c", traits=["policy_gated"]) for n in range(200)]
    counts = Counter(one.trajectory for one in sample(store_of(runs), CONFIG, 84, seed=0).gate)
    assert counts == {"get_a": 11, "refund": 31, "get_a > get_b": 21, "get_c": 21}


def test_a_declared_side_effect_outranks_the_name():
    config = parse_config(b"[tools.get_coupon]\nside_effect = true", "test")
    assert sample(store_of(traffic({"get_coupon": 3, "get_a": 2})), config, 5, 0).coverage()["state_change"] == (3, 3)


def test_the_seed_and_the_runs_decide_and_their_order_on_disk_does_not(project):
    runs = traffic({"": 100, "get_a": 100, "get_a > refund": 100})
    shuffled = random.Random(0).sample(runs, len(runs))
    one, other = store_of(runs), store_of(shuffled[:70], shuffled[70:], location=str(project / "other"))
    assert sample(one, CONFIG, 30, seed=1) == sample(other, CONFIG, 30, seed=1)
    assert len(set(ids(sample(one, CONFIG, 30, seed=1).gate)) & set(ids(sample(one, CONFIG, 30, seed=-2).gate))) < 15


def test_a_conversation_is_drawn_whole_and_into_one_set():
    turns = ["get_a", "refund", "get_b", ""]
    runs = [run_number(n, turns[n % 4], conversation_id=f"c{n // 4}", traits=["no_action"]) for n in range(200)]
    drawn = sample(store_of(runs[::2], runs[1::2]), CONFIG, None, seed=0)
    assert (len(drawn.gate), len(drawn.held_out)) == (40, 10)
    assert sorted(ids(drawn.gate + drawn.held_out)) == [run.trace_id for run in runs]
    for one in drawn.gate + drawn.held_out:
        assert [int(trace_id, 16) % 4 for trace_id in one.trace_ids] == [0, 1, 2, 3]
        assert (one.task, one.trajectory) == ("refund", "get_a > refund > get_b")
        assert one.traits == ["multi_tool", "state_change"]


def test_an_endless_conversation_is_cut():
    runs = [run_number(n, conversation_id="default") for n in range(MOST_RUNS + 50)]
    assert ids(sample(store_of(runs), CONFIG, 10**30, 0).gate) == [run.trace_id for run in runs[:MOST_RUNS]]


def test_the_default_size_grows_with_the_variety_of_the_traffic(project):
    plain = store_of(traffic({"get_a": 1000}))
    varied = store_of(traffic({f"get_{n} > get_a": 5 for n in range(200)}), location=str(project / "other"))
    assert 29 <= len(sample(plain, CONFIG, None, 0).gate) < len(sample(varied, CONFIG, None, 0).gate) == 180


def test_where_picks_conversations_by_any_replayable_run():
    store = store_of(
        [
            run_number(1, conversation_id="a", model="new"),
            run_number(2, conversation_id="a", model="old"),
            run_number(3, model="old"),
            run_number(4, model="new", readiness="not_replayable"),
        ]
    )
    where = "model = 'new' AND '{$x}' <> '' -- a comment"
    assert ids(sample(store, CONFIG, 5, 0, where).gate) == [f"{1:032x}", f"{2:032x}"]
    assert uniform(store, CONFIG, 5, 0, "false") == []
    with pytest.raises(UserError, match="No replayable run matches"):
        sample(store, CONFIG, 5, 0, "model = 'none'")
    with pytest.raises(UserError, match="modle"):
        sample(store, CONFIG, 5, 0, "modle = 'new'")


def test_a_uniform_draw_follows_the_traffic_and_strata_count_it():
    store = store_of(traffic({"get_a": 900, "refund": 100}))
    assert 10 <= sum(one.task == "refund" for one in uniform(store, CONFIG, 200, seed=0)) <= 30
    [common, rare] = strata(store, CONFIG)
    assert (common[:3], rare[:3]) == (("get_a", "get_a", 900), ("refund", "refund", 100))
    assert int(rare[3], 16) >= 900


def test_a_task_comes_from_the_attribute_then_the_rules_then_the_run(cli, project):
    (project / "replaygate.toml").write_text(
        """[task]
        attribute = "app/it's.intent"
        rules = [{name = "it's broken", request = "BROKEN|damaged", tool = "refund"}, {name = "look", tool = "get_a"}]
        """
    )
    named = json.dumps({"app/it's.intent": "named"})
    runs = [
        run_number(1, "get_a", attributes=named),
        run_number(2, "get_a", resource=named),
        run_number(3, "get_a > refund", request="It is broken."),
        run_number(4, "get_a > refund", request="Too small."),
        run_number(5, "get_all", request="It is broken."),
    ]
    store_of(runs)
    tasks = [row["task"] for row in cli.sql("SELECT task FROM runs ORDER BY trace_id")]
    assert tasks == ["named", "named", "it's broken", "look", "get_all"]


@pytest.mark.parametrize(("rule", "cause"), [('request = "(?<=a)b"', "regular expression"), ("", "request")])
def test_a_rule_that_cannot_work_is_named(cli, project, rule, cause):
    store_of([run_number(1)])
    (project / "replaygate.toml").write_text(f'[[task.rules]]\nname = "odd"\n{rule}')
    [line] = cli("sql", "SELECT 1", status=2).stderr.splitlines()
    assert "rule" in line
    assert cause in line
