import json

import pytest

from replaygate.cli.demo.model import GENEROUS, REWORDED, completion, shop_reply
from support.shop import shop_traffic


@pytest.fixture
def refunds(cli, project):
    """The trace ids of one request, as three models handled it."""
    found = {}
    for name in ("scripted-v1", REWORDED, GENEROUS):
        (project / "one.pb").write_bytes(shop_traffic(1, model_name=name))
        cli("import", "one.pb")
        [found[name]] = {row["trace_id"] for row in cli.sql("SELECT trace_id FROM runs")} - set(found.values())
    return list(found.values())


def test_diff_tells_wording_from_effects(cli, refunds):
    usual, reworded, generous = refunds
    assert json.loads(cli("diff", usual, reworded[:12], "--format", "json").stdout)["same_effects"] is True
    found = json.loads(cli("diff", usual, generous, "--format", "json").stdout)
    assert (found["same_effects"], found["effects"][0]["summary"]) == (False, "issue_refund has a wrong amount")
    assert "ORD-48200" not in cli("diff", usual, generous).stdout
    assert '+ issue_refund({"amount":80,"order_id":"ORD-48200"})' in cli("diff", usual, generous, "--rehydrate").stdout
    cli("diff", usual, "f" * 32, status=2)


def judged_by(model, project, judge):
    def respond(request):
        return judge(request) if request["model"] == "judge-1" else (200, completion(request, shop_reply(request)))

    (project / "replaygate.toml").write_text(
        "replay.retries = 0\n[judge]\nmodel = 'openai:judge-1'\nrubrics.kind = {criteria = 'Be kind.', safety = true}"
    )
    model.respond = respond


def approving(request):
    return 200, completion(request, {"content": '{"reason": "Fine.", "pass": true}'})


def refusing_parameters(request):
    for name in {"temperature", "max_tokens"}.intersection(request):
        message = f"Unsupported parameter: '{name}' is not supported with this model."
        return 400, {"error": {"message": message, "param": name, "code": "unsupported_parameter"}}
    return approving(request)


def test_a_judge_through_the_gate(cli, shop_store, model, project):
    judged_by(model, project, approving)
    cli("freeze")
    cli("baseline", "--model", "openai:scripted-v1", "--repeats", 1, "--rehydrate")
    asked = [request for request in model.requests if request["model"] == "judge-1"]
    assert {request["temperature"] for request in asked} == {0}
    assert "ORD-48" not in str(asked) and "@example.com" not in str(asked)

    judged_by(model, project, refusing_parameters)
    cli("gate", "--model", f"openai:{REWORDED}", "--report", "out")
    receipt = json.loads((project / "out/report.json").read_text())["receipt"]
    assert any("judge" in note and "temperature" in note for note in receipt["notes"])

    judged_by(model, project, lambda request: (500, {}))
    cli("gate", "--model", f"openai:{REWORDED}", status=3)
    judged_by(model, project, lambda request: (200, completion(request, {"content": '{"pass": false}'})))
    cli("gate", "--model", f"openai:{REWORDED}", status=1)
