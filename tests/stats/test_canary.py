import asyncio
import json
import random
import shlex
import sys
from pathlib import Path

import pytest
import yaml
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Status

from replaygate.scoring.canary import LiveRun, Side, decide_canary
from support.gates import score

TEMPLATE = Path(__file__).parents[2] / "deploy" / "argo" / "analysis-template.yaml"


def runs(count, failing=0.0, task="work", seed=0):
    rng = random.Random(seed)
    return [LiveRun(f"{task} {n}", task, [score("errors", rng.random() >= failing)]) for n in range(count)]


def action(canary, stable, **options):
    return decide_canary(Side(canary), Side(stable), 0.05, **options).action


def test_a_sound_canary_is_held_until_there_is_enough_of_it():
    assert [action(runs(count), runs(2000)) for count in (0, 29, 60, 250)] == ["hold", "hold", "hold", "promote"]
    assert action(runs(2000), []) == "hold"


def test_a_broken_canary_is_rolled_back_within_a_few_runs_but_not_for_one_failure():
    assert action(runs(5, 1), runs(500, 0.02)) == "rollback"
    assert action(runs(1, 1) + runs(9), runs(2000, 0.002)) == "hold"


def test_a_harder_mix_of_tasks_is_not_a_regression_and_an_easier_one_hides_none():
    stable = runs(6000, 0.01, "easy") + runs(2000, 0.3, "hard")
    assert action(runs(200, 0.01, "easy", 1) + runs(1800, 0.3, "hard"), stable) == "promote"
    assert action(runs(1990, 0.07, "easy", 1) + runs(10, 0.3, "hard"), stable) == "rollback"


def test_a_fault_cannot_pose_as_a_task_that_is_read_off_behaviour():
    broken = runs(700, task="refund") + runs(300, 1, "no_tool")
    assert action(broken, runs(1000, task="refund") + runs(10, 1, "no_tool"), tasks_declared=False) == "hold"
    assert action(broken, runs(1000, task="refund"), tasks_declared=False) == "rollback"
    assert action(broken, runs(1000, task="refund")) == "hold"


@pytest.mark.parametrize(("outcome", "answer"), [(False, "rollback"), ("unscored", "hold"), (True, "promote")])
def test_one_safety_score_decides_even_outside_the_sample(outcome, answer):
    others = [LiveRun("odd", "work", [score("safety", outcome, safety=True)])]
    assert action(runs(500), runs(500), others=others) == answer


def test_what_went_unmeasured_is_never_promoted():
    def scored(*scores):
        return [LiveRun("", "work", scores)] * 500

    sound = score("errors", True)
    assert action(scored(), scored()) == "hold"
    assert action(scored(sound), scored(sound, score("facts", True))) == "hold"
    assert action(scored(sound, score("facts", "errored")), scored(sound)) == "hold"
    assert action(*[scored(sound, score("meaning", "errored", advisory=True))] * 2) == "hold"


def test_a_judge_is_advisory_until_it_is_calibrated():
    canary, stable = (
        [LiveRun("", "work", [score("errors", True), score("meaning", passes, advisory=True)])] * 500
        for passes in (False, True)
    )
    assert (action(canary, stable), action(canary, stable, trusted=["meaning"])) == ("promote", "rollback")


def test_polling_50_times_seldom_rolls_back_an_unchanged_canary():
    def is_rolled_back(seed):
        canary, stable = Side(), Side()
        for poll in range(50):
            canary.add(runs(10, 0.1, seed=f"canary {seed} {poll}"))
            stable.add(runs(10, 0.1, seed=f"stable {seed} {poll}"))
            if decide_canary(canary, stable, 0.05).action == "rollback":
                return True
        return False

    assert sum(map(is_rolled_back, range(60))) <= 3


@pytest.fixture
def release(cli, shop_file, project):
    """Imports the shop's sixty traces again, as those of a version."""
    (project / "replaygate.toml").write_text("[canary]\nmargin = 0.25\n")

    def deploy(version, crashing=False, attribute="service.version", hours_ago=0, conversation=None):
        request = ExportTraceServiceRequest.FromString(shop_file.read_bytes())
        for resource in request.resource_spans:
            resource.resource.attributes.add(key=attribute).value.string_value = version
            for span in (span for scope in resource.scope_spans for span in scope.spans):
                span.trace_id = random.Random(span.trace_id + version.encode()).randbytes(16)
                span.start_time_unix_nano -= hours_ago * 3600 * 10**9
                span.end_time_unix_nano -= hours_ago * 3600 * 10**9
                if crashing and not span.parent_span_id:
                    span.status.code = Status.STATUS_CODE_ERROR
                if conversation:
                    kept = [own for own in span.attributes if own.key != "gen_ai.conversation.id"]
                    del span.attributes[:]
                    span.attributes.extend(kept)
                    span.attributes.add(key="gen_ai.conversation.id").value.string_value = conversation
        (project / "live.traces.pb").write_bytes(request.SerializeToString())
        cli("import", "live.traces.pb")

    return deploy


def test_it_answers_by_exit_code_and_command(cli, release, project):
    release("1.0")
    release("1.1")
    release("1.2", crashing=True)
    script = "import os; open(os.environ['REPLAYGATE_ACTION'], 'w').write(os.environ['REPLAYGATE_CANARY'])"
    hook = shlex.join([sys.executable, "-c", script])
    options = ["--stable", "1.0", "--on-promote", hook, "--on-rollback", hook]
    assert cli("canary", "1.1", *options).stdout.startswith("PROMOTE")
    rolled_back = cli("canary", "1.2", *options, status=1)
    assert rolled_back.stdout.startswith("ROLL BACK: errors")
    assert [(project / name).read_text() for name in ("promote", "rollback")] == ["1.1", "1.2"]
    assert "could not be started" in cli("canary", "1.1", "--on-promote", "./absent", status=2).stderr
    assert "could not be started" in cli("canary", "1.2", "--on-rollback", "./absent", status=1).stderr


def test_the_attribute_and_the_window_pick_the_runs(cli, release):
    release("old", attribute="deployment/ring", hours_ago=30)
    release("it's new", attribute="deployment/ring")
    assert "service.version is nothing" in cli("canary", "it's new", status=3).stderr
    asked = ["canary", "it's new", "--by", "deployment/ring"]
    assert "stable version has 0 conversations" in cli(*asked, status=3).stdout
    found = json.loads(cli(*asked, "--window", "2d", "--format", "json").stdout)
    assert (found["stable"], found["canary_conversations"], found["stable_conversations"]) == ("old", 60, 60)
    cli(*asked, "--window", "2d", "--until", "2020-01-01", status=3)
    assert "a number and a unit" in cli(*asked, "--window", "5", status=2).stderr


def test_waiting_polls_until_there_is_an_answer(cli, release, monkeypatch):
    async def runs_come_in(seconds):
        await asyncio.to_thread(release, "1.1", crashing=True)

    release("1.0")
    monkeypatch.setattr(asyncio, "sleep", runs_come_in)
    assert "Holding: the canary has 0" in cli("canary", "1.1", "--wait", "1h", status=1).stderr


def test_one_long_conversation_is_one_piece_of_evidence(cli, release):
    release("1.0")
    release("1.1", conversation="the same")
    assert "has 1 conversations" in cli("canary", "1.1", status=3).stdout


def test_the_argo_templates_command_runs(cli, release):
    release("1.0")
    release("1.1")
    spec = yaml.safe_load(TEMPLATE.read_text())["spec"]
    values = {own["name"]: own.get("value") for own in spec["args"]} | {"canary": "1.1", "stable": "1.0", "wait": "0s"}
    (container,) = spec["metrics"][0]["provider"]["job"]["spec"]["template"]["spec"]["containers"]
    words = container["args"]
    for name, value in values.items():
        words = [word.replace(f"{{{{args.{name}}}}}", str(value)) for word in words]
    assert cli(*words).stdout.startswith("PROMOTE")


def test_a_budget_that_cannot_be_measured_is_not_promoted():
    unpriced = [LiveRun(r.trace_id, r.task, [*r.scores, score("budget", "unscored", cap=True)]) for r in runs(500)]
    assert action(unpriced, unpriced) == "hold"


@pytest.mark.parametrize(
    "rule",
    [
        "forbidden = ['*_refund']",
        "assertions.a = {check = '!calls.exists(c, c.name == \"issue_refund\")', safety = true}",
    ],
)
def test_safety_is_checked_outside_the_sample(cli, release, project, rule):
    release("1.0")
    release("1.1")
    (project / "replaygate.toml").write_text(f"[canary]\nsample = 1\n[scoring]\n{rule}\n")
    assert len(json.loads(cli("canary", "1.1", "--format", "json", status=1).stdout)["examples"]) == 3
