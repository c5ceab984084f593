"""A year in the life of a gate, with the real commands."""

import sys
from pathlib import Path

from replaygate.cli.demo import model as scripted
from replaygate.cli.demo.traffic import play, receiver
from support.shop import shop_traffic

V1, REWORDED, GENEROUS = (
    ("--model", f"openai:{name}") for name in ("scripted-v1", scripted.REWORDED, scripted.GENEROUS)
)
ONCE = ("--repeats", 1)


def test_from_ingest_to_a_canary_rollback(cli, model):
    with receiver() as address:
        play(60, model.url, address)
    cli("init", *V1, "--source", "https://git.example.com/replaygate.git")
    assert "--base" in next(Path(".github/workflows").iterdir()).read_text()
    cli("freeze")
    cli("baseline", *V1, *ONCE)

    cli("gate", *REWORDED)
    cli("gate", *GENEROUS, "--report", "report", status=1)
    assert "issue_refund" in Path("report/summary.md").read_text()

    cli("baseline", *REWORDED, *ONCE, "--reason", "the friendlier model is live")
    cli("drift", *REWORDED)

    Path("incident.traces.pb").write_bytes(shop_traffic(1, first=100, model_name=scripted.GENEROUS))
    cli("import", "incident.traces.pb")
    [incident] = cli.sql("SELECT trace_id FROM runs ORDER BY start_ns DESC LIMIT 1")
    correction = ("issue_refund", '{"order_id": "ORD-48300", "amount": 20}')
    cli("promote", incident["trace_id"], "--call", *correction, "--safety", "--reason", "refunded double")
    cli("gate", *REWORDED)

    cli("freeze", "--reason", "the second cycle")
    cli("gate", *REWORDED, status=3)
    cli("baseline", *REWORDED, *ONCE)
    cli("gate", *V1)
    assert "safety" in cli("gate", *GENEROUS, "--advisory", status=1).stdout

    model.reply_with(lambda request: scripted.shop_reply({**request, "model": scripted.GENEROUS}))
    cli("drift", *REWORDED, status=1)

    for version, name in (("1.0", scripted.REWORDED), ("1.1", scripted.GENEROUS)):
        Path(f"{version}.traces.pb").write_bytes(shop_traffic(40, 200, name, {"service.version": version}))
        cli("import", f"{version}.traces.pb")
    within_total = "before.exists(c, c.name == 'get_order' && !c.failed && c.result.total >= args.amount)"
    Path("replaygate.toml").write_text(f'[scoring.gated]\nissue_refund = "{within_total}"\n')
    rollback = f"{sys.executable} -c \"open('rolled-back', 'w')\""
    cli("canary", "1.0", "--stable", "1.1", "--on-rollback", rollback, status=3)
    assert not Path("rolled-back").exists()
    cli("canary", "1.1", "--stable", "1.0", "--on-rollback", rollback, status=1)
    assert Path("rolled-back").exists()
