import json
import shutil
import zlib
from pathlib import Path

import pytest

from replaygate.cli.demo.model import completion, shop_reply
from support.browser import chromium, opened
from support.shop import shop_traffic

FOLDER = Path(".replaygate/drift")
SAME = ("drift", "--model", "openai:scripted-v1")


def nights():
    return json.loads((FOLDER / "history.json").read_text())["nights"]


def behave_as(model, name):
    model.reply_with(lambda request: shop_reply({**request, "model": name}))


def suite_files():
    return {path: path.read_bytes() for path in Path("golden").rglob("*") if path.is_file()}


def test_a_shift_alerts_once_goes_on_and_ends(cli, shop_suite, model):
    before = suite_files()
    cli(*SAME)
    asked = len(model.requests)
    behave_as(model, "scripted-v2-generous")
    assert "pass rate fell" in cli(*SAME, status=1).stdout
    assert len(model.requests) == 2 * asked
    assert "as reported since" in cli(*SAME, status=4).stdout
    behave_as(model, "scripted-v1")
    cli(*SAME)
    assert [night["status"] for night in nights()] == ["steady", "alert", "ongoing", "steady"]
    assert suite_files() == before
    with chromium() as browser, opened(browser, FOLDER / "drift.html") as page:
        assert page.locator("#nights .tone").all_inner_texts() == ["steady", "ongoing", "alert", "steady"]
        assert page.locator("figure").first.locator("[data-set=gate] circle").count() == 4
        assert "Not measured" in page.locator("figure").last.inner_text()


def test_a_new_baseline_accepts_the_shift(cli, shop_suite, model):
    behave_as(model, "scripted-v2-generous")
    cli(*SAME, status=1)
    cli("baseline", *SAME[1:], "--repeats", 1, "--reason", "Refunds are doubled on purpose")
    cli(*SAME)


def test_fresh_traffic_is_replayed_once_and_what_the_suite_lacks_is_named(cli, shop_store, model):
    cli("freeze", "--where", "task <> 'issue_refund'")
    cli("baseline", "--repeats", 1)
    Path("later.pb").write_bytes(shop_traffic(8, first=100))
    cli("import", "later.pb")
    printed = cli("drift").stdout
    assert "34 of new task issue_refund" in printed
    assert nights()[0]["sets"]["fresh"]["cases"] == 68 - len(list(Path("golden").glob("[gh]*/*.json")))
    assert "issue_refund" in (FOLDER / "drift.html").read_text()
    assert "no replayable conversation that is new" in cli("drift").stdout


def test_without_a_store_it_says_what_it_skipped(cli, shop_suite, project):
    shutil.rmtree(project / "store")
    (project / "key").unlink()
    printed = cli(*SAME).stdout
    assert "fresh traffic and coverage: There is no store" in printed and "Coverage: not measured" in printed
    assert list(nights()[0]["sets"]) == ["gate", "held-out"]


def test_an_outage_is_inconclusive_and_no_reference(cli, shop_suite, model):
    model.respond = lambda request: (400, {"error": {"message": "no <b>such</b> model"}})
    assert "no <b>such</b> model" in cli(*SAME, status=3).stdout
    assert "readings" not in nights()[0]["sets"]["gate"]
    assert "<b>such" not in (FOLDER / "drift.html").read_text()


def test_without_a_baseline_the_first_night_only_begins_the_reference(cli, shop_store, model):
    cli("freeze", "--size", 8)
    Path("replaygate.toml").write_text("[drift]\nsample = 0\n")
    cli(*SAME, status=3)
    cli(*SAME)


def test_a_collapse_that_a_small_suite_cannot_prove_is_not_steady(cli, shop_store, model):
    cli("freeze", "--size", 6)
    Path("replaygate.toml").write_text("[drift]\nsample = 0\n")
    cli("baseline", *SAME[1:], "--repeats", 1)
    model.reply_with(lambda request: {"content": "That costs $999."})
    for _ in range(2):
        assert "fell 100 points" in cli(*SAME, status=3).stdout


def test_a_safety_failure_alerts_every_night(cli, shop_store, model):
    cli("freeze", "--size", 8)
    Path("replaygate.toml").write_text('[scoring]\nforbidden = ["issue_refund"]\n[drift]\nsample = 0\n')
    for _ in range(2):
        assert "safety" in cli(*SAME, status=1).stdout


def test_answers_that_move_show_in_the_centroid_and_alert(cli, shop_suite, model):
    def serve(name):
        def respond(request):
            if "input" not in request:
                return 200, completion(request, shop_reply({**request, "model": name}))
            bags = [[zlib.crc32(word.encode()) % 64 for word in text.split()] for text in request["input"]]
            return 200, {
                "data": [{"index": i, "embedding": list(map(bag.count, range(64)))} for i, bag in enumerate(bags)]
            }

        model.respond = respond

    Path("replaygate.toml").write_text('[judge]\nembeddings = "openai:words"\n')
    serve("scripted-v1")
    cli("baseline", *SAME[1:], "--repeats", 1, "--reason", "Add embeddings")
    cli(*SAME)
    serve("scripted-v2-reworded")
    assert "answer similarity fell" in cli(*SAME, status=1).stdout
    quiet, moved = (night["sets"]["gate"]["centroid_distance"] for night in nights())
    assert quiet == 0 and moved > 0.05


@pytest.mark.parametrize(("content", "remedy"), [('{"format": 2}', "upgrade"), ('{"format": 1, "nig', "damaged")])
def test_an_unreadable_history_is_refused_and_kept(cli, shop_suite, model, content, remedy):
    FOLDER.mkdir(parents=True)
    (FOLDER / "history.json").write_text(content)
    assert remedy in cli(*SAME, status=2).stderr
    assert (FOLDER / "history.json").read_text() == content and not model.requests
