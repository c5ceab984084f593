import json
import random
import shutil
from pathlib import Path

import pytest

from replaygate.cli.demo.model import shop_reply
from replaygate.schemas.decision import Decision, RubricResult
from replaygate.scoring.calibration import Gated, floors

KNOWN = """
[calibrate]
gates = 2
[calibrate.benign.reworded]
model = "openai:scripted-v2-reworded"
gates = 1
[calibrate.regressions.{name}]
model = "openai:{model}"
gates = 1
"""


def saved(project):
    return json.loads((project / "golden" / "calibration.json").read_text())


def test_known_changes_give_the_rates_that_the_receipt_quotes(cli, shop_suite, model, project):
    assert "no calibrated error rates" in " ".join(cli("gate", "--model", "openai:scripted-v1").stdout.split())
    one_gate = len(model.requests)
    (project / "replaygate.toml").write_text(KNOWN.format(name="generous", model="scripted-v2-generous"))
    cli("calibrate")
    assert sum(request["model"] == "scripted-v1" for request in model.requests) > 2.5 * one_gate, "it used a cache"
    verdicts = {change["name"]: change["verdicts"] for change in saved(project)["changes"]}
    assert verdicts["the agent as it is"] == {"pass": 2}
    assert (verdicts["reworded"], verdicts["generous"]) == ({"pass": 1}, {"block": 1})
    assert verdicts["planted wrong argument"] == verdicts["planted skipped write"] == {"block": 2}
    assert verdicts["planted empty retrieval"] == {}
    receipt = " ".join(cli("gate", "--model", "openai:scripted-v1").stdout.split())
    assert "false blocks: 0 of 3 (0% to 71%)" in receipt


def test_a_judge_decides_once_it_has_caught_a_known_regression(cli, shop_store, model, project):
    def reply(request):
        if request["model"] == "judge-1":
            return {"content": json.dumps({"reason": "", "pass": "Go away" not in request["messages"][-1]["content"]})}
        message = shop_reply(request)
        is_rude = request["model"] == "rude" and message["content"]
        return {"content": f"{message['content']} Go away."} if is_rude else message

    model.reply_with(reply)
    (project / "replaygate.toml").write_text(
        '[judge]\nmodel = "openai:judge-1"' + KNOWN.format(name="rude", model="rude")
    )
    cli("freeze")
    cli("baseline", "--model", "openai:scripted-v1", "--repeats", 1)
    cli("gate", "--model", "openai:rude")
    assert "The judge now decides on: meaning" in cli("calibrate", "--gates", 1).stdout
    assert "meaning regressed" in cli("gate", "--model", "openai:rude", status=1).stdout


def test_an_outage_or_another_agent_saves_nothing(cli, shop_suite, model, project):
    assert "another model (openai:scripted-v1)" in cli("calibrate", "--model", "openai:other", status=2).stderr
    model.respond = lambda request: (400, {"error": {"message": "no such model"}})
    assert "no such model" in cli("calibrate", status=3).stderr
    assert not (project / "golden" / "calibration.json").exists()


def test_it_needs_a_baseline(cli, shop_store):
    cli("freeze")
    assert "replaygate baseline" in cli("calibrate", status=3).stderr


@pytest.mark.parametrize(("beyond_sampling", "floor"), [(0, 0), (0.02, 0.04), (0.2, 0.05)])
def test_a_floor_is_the_noise_that_sampling_does_not_explain(beyond_sampling, floor):
    rng = random.Random(1)

    def decision():
        seen = rng.gauss(0, beyond_sampling) + rng.gauss(0, 0.01)
        interval = (seen - 0.0196, seen + 0.0196)
        rubric = RubricResult(
            rubric="facts", verdict="pass", cases=50, baseline=1, candidate=1, difference=seen, interval=interval
        )
        return Decision(verdict="pass", reason="", rubrics=[rubric])

    found = floors([Gated("", "benign", [decision() for _ in range(400)])], margin=0.1)
    assert found.get("facts", 0) == pytest.approx(floor, abs=0.005)


def test_in_trajectory_mode_a_fault_that_could_not_be_planted_is_no_miss(cli, shop_store, model, project):
    for name in ("plain_agent.py", "shop_backend.py"):
        shutil.copy(Path(__file__).parents[2] / "examples" / name, project)
    cli("freeze")
    cli("baseline", "--agent", "plain_agent:answer", "--repeats", 1)
    cli("calibrate", "--agent", "plain_agent:answer", "--gates", 1)
    assert saved(project)["misses"]["errors"] == 0 < saved(project)["misses"]["gates"]
