"""The reference cannot move unnoticed."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

GOOD = ("--model", "openai:scripted-v2-reworded")
BAD = ("--model", "openai:scripted-v2-generous")


def files(folder="golden"):
    return {path: path.read_bytes() for path in Path(folder).rglob("*.json")}


def first_case():
    return min(Path("golden/gate").iterdir())


def git(*words):
    subprocess.run(["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *words], check=True)


def test_freezing_is_reproducible_and_the_sets_are_apart(cli, shop_store):
    cli("freeze")
    first = files()
    shutil.rmtree("golden")
    cli("freeze")
    assert files() == first
    gate, held_out = ({path.name for path in Path("golden", name).iterdir()} for name in ("gate", "held-out"))
    assert (len(gate), len(held_out), gate & held_out) == (48, 12, set())
    assert not any(b"buyer" in content or b"ORD-4" in content for content in first.values())


@pytest.mark.parametrize(
    "tamper",
    [
        lambda: first_case().unlink(),
        lambda: first_case().write_text(first_case().read_text().replace("shop", "shoe")),
        lambda: shutil.copy(first_case(), "golden/held-out/extra.json"),
        lambda: next(Path("golden/baselines").iterdir()).write_text("{}"),
    ],
)
def test_a_changed_file_is_refused(cli, shop_suite, tamper):
    tamper()
    assert "does not match" in cli("gate", *GOOD, status=2).stderr


def test_a_checkout_with_windows_line_ends_is_the_same_suite(cli, shop_suite):
    for path, content in files().items():
        path.write_bytes(content.replace(b"\n", b"\r\n"))
    cli("gate", *GOOD)


def test_moving_the_reference_takes_a_reason_and_keeps_the_old_one(cli, shop_suite):
    assert "--reason" in cli("baseline", *BAD, status=2).stderr
    assert "--reason" in cli("freeze", "--seed", 1, status=2).stderr
    cli("baseline", *BAD, "--reason", "refunds are doubled in March")
    entries = json.loads(Path("golden/ledger.json").read_bytes())["entries"]
    assert entries[-1]["reason"] == "refunds are doubled in March"
    assert [Path("golden", entry["file"]).exists() for entry in entries] == [True, True]
    cli("freeze", "--seed", 1, "--reason", "April")
    assert "no baseline" in cli("gate", *GOOD, status=3).stdout


def test_a_baseline_that_gets_every_write_wrong_says_so_and_lets_no_wrong_write_pass(cli, shop_store, model):
    cli("freeze")
    assert "only a candidate that mends" in cli("baseline", *BAD, "--repeats", 1).stdout
    assert "cases with a state change" in cli("gate", *BAD, status=3).stdout
    cli("gate", *GOOD)


def test_a_pull_request_cannot_weaken_its_own_test(cli, shop_suite):
    git("init", "-q")
    git("add", "golden")
    git("commit", "-qm", "suite")
    Path("replaygate.toml").write_text("[tools.issue_refund]\nmatch_on = ['order_id']\n")
    cli("baseline", *BAD, "--reason", "nothing to see")
    cli("gate", *BAD)
    cli("gate", *BAD, "--base", "HEAD", "--report", "report", status=1)
    changes = "\n".join(json.loads(Path("report/report.json").read_bytes())["receipt"]["changes"])
    assert "tools.issue_refund.match_on" in changes
    assert "nothing to see" in changes
    assert "no commit" in cli("gate", *BAD, "--base", "nowhere", status=2).stderr


def test_advisory_mode_waives_a_regression_but_not_safety(cli, shop_suite):
    assert "BLOCK" in cli("gate", *BAD, "--advisory").stdout
    Path("replaygate.toml").write_text("[scoring]\nforbidden = ['issue_refund']\n")
    assert "other settings" in cli("gate", *GOOD, "--advisory", status=3).stdout


def quarantine(case, expires="2999-01-01", owner="owner = 'payments'"):
    entry = f"[[suite.quarantine]]\ncase = '{case}'\n{owner}\nreason = 'flaky'\nexpires = {expires}\n"
    Path("replaygate.toml").write_text(entry)


def test_a_quarantine_needs_an_owner_and_expires(cli, shop_suite):
    case = first_case().stem

    def replayed():
        cli("shard", "1/1", *GOOD)
        return case in Path("shards/shard-1-of-1.json").read_text()

    quarantine(case, owner="")
    assert "owner" in cli("gate", *GOOD, status=2).stderr
    quarantine(case)
    assert not replayed()
    quarantine(case, expires="2020-01-01")
    assert replayed()
    assert "expired" in cli("gate", *GOOD).stdout


def test_an_incident_is_held_out_now_and_gates_next_cycle(cli, shop_suite):
    [run] = cli.sql("SELECT trace_id FROM runs WHERE task = 'issue_refund' ORDER BY start_ns LIMIT 1")
    correction = ("--call", "escalate", '{"order_id": "ORD-48200", "email": "boss@example.org"}')
    cli("promote", run["trace_id"][:10], *correction, "--safety", "--reason", "buyer0@example.com was a fraud")
    name = f"{run['trace_id']}-incident"
    assert Path(f"golden/held-out/{name}.json").exists()
    assert not any(secret in content for content in files().values() for secret in (b"buyer0", b"ORD-4", b"boss@"))
    cli("gate", *GOOD)
    cli("freeze", "--reason", "next cycle")
    assert [path.parent.name for path in Path("golden").rglob(f"{run['trace_id']}*")] == ["gate"]
    quarantine(name)
    assert "safety case" in cli("gate", *GOOD, status=2).stderr


def test_the_base_is_read_from_git_however_the_suite_is_named(cli, shop_suite):
    Path("replaygate.toml").write_text(f"[suite]\npath = '{Path('golden').resolve()}'\n")
    Path(".gitattributes").write_text("golden export-ignore\n")
    git("init", "-q")
    git("add", "golden", "replaygate.toml", ".gitattributes")
    git("commit", "-qm", "suite")
    cli("baseline", *BAD, "--repeats", 1, "--reason", "nothing to see")
    cli("gate", *BAD, "--base", "HEAD", status=1)


def test_advisory_mode_waives_nothing_while_safety_is_unmeasured(cli, shop_store, model):
    Path("replaygate.toml").write_text("[scoring]\nforbidden = ['wipe']\n[replay]\nretries = 0\n")
    cli("freeze")
    cli("baseline", "--repeats", 1)
    Path("tools.json").write_text('[{"name": "get_order"}]')
    model.respond = lambda request: (500, {})
    cli("gate", "--tools", "tools.json", "--advisory", status=3)


def test_a_gate_without_a_verdict_leaves_no_earlier_report(cli, shop_suite):
    cli("gate", *GOOD, "--report", "report")
    cli("gate", "--prompt", "missing.txt", "--report", "report", status=2)
    assert not list(Path("report").iterdir())


def test_reasons_and_filters_are_scrubbed(cli, shop_suite):
    cli("baseline", *GOOD, "--repeats", 1, "--reason", "ann.lee@example.org complained")
    cli("freeze", "--where", "request <> 'ann.lee@example.org'", "--reason", "for ann.lee@example.org")
    assert not any(b"ann.lee" in content for content in files().values())
    assert "<email> complained" in Path("golden/ledger.json").read_text()


def test_a_baseline_goes_on_after_an_error_and_quarantine_excuses_a_refused_case(cli, shop_store, model):
    cli("freeze")
    answer, refused = model.respond, []

    def refuse_one(request):
        refused[:] = refused or [request["messages"][1]]
        return (400, {}) if request["messages"][1] in refused else answer(request)

    model.respond = refuse_one
    case = re.search(r"case (\w+)", cli("baseline", "--repeats", 1, status=3).stderr)[1]
    model.requests.clear()
    cli("baseline", "--repeats", 1, status=3)
    assert 0 < len(model.requests) < 5
    quarantine(case)
    cli("baseline", "--repeats", 1)
    cli("gate")


def test_the_cycle_runs_on_a_bucket(cli, bucket, shop_suite):
    [run] = cli.sql("SELECT trace_id FROM runs LIMIT 1")
    cli("promote", run["trace_id"], "--corrected", "Please write to buyer0@example.com.")
    assert b"buyer0" not in Path(f"golden/held-out/{run['trace_id']}-incident.json").read_bytes()
    assert not Path("store").exists()


def test_a_night_is_not_steady_while_a_safety_case_errs(cli, shop_suite, model):
    [run] = cli.sql("SELECT trace_id FROM runs WHERE task = 'issue_refund' ORDER BY start_ns LIMIT 1")
    cli("promote", run["trace_id"], "--call", "issue_refund", '{"order_id": "ORD-48200", "amount": 40}', "--safety")
    answer = model.respond
    model.respond = lambda request: (400, {}) if "ORD-48200" in str(request) else answer(request)
    assert "safety case" in cli("drift", "--rehydrate", status=3).stdout
