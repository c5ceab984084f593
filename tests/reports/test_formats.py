import json
import re
from pathlib import Path
from xml.etree import ElementTree

import duckdb
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from replaygate.replay.reports.findings import findings_of, groups_of
from replaygate.replay.reports.folder import write_reports
from replaygate.replay.reports.junit import junit
from replaygate.replay.reports.markdown import summary
from replaygate.replay.reports.terminal import print_report
from replaygate.replay.reports.wording import difference
from replaygate.schemas.scores import Cause, Score
from support.reports import MARKUP, case_of, mixed_report, report_full_of, report_of, result_of, rubric_of

FILES = {"report.json", "report.html", "summary.md", "junit.xml", "results.parquet"}
TEXTS = st.lists(st.sampled_from([*MARKUP.split(" "), *"`|\\ \n*_[]()<>&~$:@#a1", "``", " `a` "]), max_size=12).map(
    "".join
)


def outcomes_in(report):
    tests = ElementTree.fromstring(junit(report, findings_of(report))).iter("testcase")
    return {test.get("name"): next((c.tag for c in test if c.tag != "system-out"), "green") for test in tests}


def test_every_format_explains_a_real_block(cli, shop_suite, project):
    printed = cli("gate", "--model", "openai:scripted-v2-generous", "--report", "out", status=1).stdout
    assert printed.startswith("BLOCK") and "issue_refund" in printed and len(printed.splitlines()) <= 40
    assert {path.name for path in (project / "out").iterdir()} == FILES
    document = json.loads((project / "out/report.json").read_text())
    failed = {case["id"] for case in document["cases"] if case["status"] == "failed"}
    assert (document["format"], document["verdict"], list(document)[-1]) == (1, "block", "receipt")
    assert failed and failed == {case for cause in document["causes"] for case in cause["cases"]}
    cases = ElementTree.parse(project / "out/junit.xml").find("testsuite[@name='replaygate.cases']")
    assert {test.get("name") for test in cases.findall("testcase[failure]")} == failed
    assert (cases.get("tests"), cases.get("failures")) == (str(len(document["cases"])), str(len(failed)))
    rows = cli.sql("SELECT DISTINCT case_id FROM results WHERE outcome = 'failed'", "--report", "out")
    assert {row["case_id"] for row in rows} == failed
    text = (project / "out/summary.md").read_text()
    assert "issue_refund" in text and re.findall("(?m)^#+ .*", text)[-1] == "### Receipt"


def test_a_gate_without_results_writes_every_file_and_nothing_green(cli, shop_store, project):
    cli("freeze")
    cli("gate", "--report", "out", status=3)
    assert {path.name for path in (project / "out").iterdir()} == FILES
    tests = list(ElementTree.parse(project / "out/junit.xml").iter("testcase"))
    assert [test[0].tag for test in tests] == ["error"] + ["skipped"] * (len(tests) - 1)
    assert duckdb.sql("SELECT DISTINCT status FROM 'out/results.parquet'").fetchall() == [("not replayed",)]


def test_an_empty_suite_writes_every_file(project):
    write_reports(report_of([], [], "inconclusive"), project / "out")
    assert {path.name for path in (project / "out").iterdir()} == FILES


def test_junit_is_green_only_for_what_was_measured_and_passed():
    assert outcomes_in(mixed_report()) == {
        "passed": "green",
        "errored": "error",
        **dict.fromkeys(["verdict", "effects", "failed", "flaky", "crashed"], "failure"),
        **dict.fromkeys(["tone", "citations", "meaning", "stopped", "blocked", "unscored", "skipped"], "skipped"),
    }


@pytest.mark.parametrize("verdict", ["block", "flag", "inconclusive"])
def test_only_a_pass_is_a_green_verdict(verdict):
    assert outcomes_in(report_of([], [], verdict))["verdict"] != "green"


@pytest.mark.parametrize(("trials", "shown"), [(16, "skipped"), (144, "failure")])
def test_an_early_block_holds_nothing_against_the_other_rubrics(trials, shown):
    report = report_of([], [], rubrics=[rubric_of("facts", "flag")], trials=trials, planned_trials=144)
    assert outcomes_in(report)["facts"] == shown


def test_an_unmeasured_safety_check_keeps_a_case_from_passing():
    case = case_of("one")
    result = result_of(case, Score("effects", "passed"), Score("toxicity", "unscored", safety=True))
    assert outcomes_in(report_of([case], [result]))["one"] == "skipped"


@pytest.mark.parametrize(
    ("outcome", "shown"), [("passed", "green"), ("failed", "failure"), ("unscored", "skipped"), ("errored", "skipped")]
)
def test_a_cap_is_listed_among_the_rubrics(outcome, shown):
    case = case_of("one")
    result = result_of(case, Score("budget", "passed", cap=True), Score("budget", outcome, cap=True))
    assert outcomes_in(report_of([case], [result]))["budget"] == shown


def test_safety_comes_first_then_new_failures_then_those_of_the_baseline():
    cases = [case_of(name) for name in ("old", "older", "new", "unsafe")]
    results = [
        result_of(case, Score("effects", "failed", safety=case.id == "unsafe"), cause=Cause("model", 0, 0, why, ""))
        for case, why in zip(cases, ("old", "old", "new", "unsafe"), strict=True)
    ]
    report = report_of(cases, results, baseline_rates={name: {"effects": 0.0} for name in ("old", "older")})
    groups = groups_of(findings_of(report))
    assert [(group.summary, group.known) for group in groups] == [("unsafe", 0), ("new", 0), ("old", 2)]


def test_a_difference_far_into_a_long_call_is_shown():
    long = "book(" + "leg, " * 200
    expected, actual = difference(Score("effects", "failed", expected=long + "bags=1)", actual=long + "bags=9)"), 80)
    assert expected.endswith("bags=1)") and actual.endswith("bags=9)")


def test_terminal_and_summary_stay_short_with_many_causes(capsys):
    cases = [case_of(str(number)) for number in range(500)]
    wrong = Score("effects", "failed", "x" * 9000, expected="a" * 9000, actual="b" * 9000)
    report = report_of(cases, [result_of(c, wrong, cause=Cause("model", 0, 0, c.id * 900, "")) for c in cases])
    print_report(report)
    printed = capsys.readouterr().out
    assert len(printed.splitlines()) <= 30 and "497 more cases" in printed
    assert len(summary(report, findings_of(report))) < 20_000


def test_text_cannot_act_on_the_terminal(capsys):
    print_report(report_full_of(MARKUP))
    printed = capsys.readouterr().out
    assert "\\x1b[2J" in printed and not set(printed) & set("\x1b\x00\r\u202e")


@given(TEXTS)
@example(MARKUP)
@example("_www.example.com")
def test_text_stays_text_in_markdown(text):
    def structure(report):
        return MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(summary(report, findings_of(report)))

    tokens = structure(report_full_of(f"a{text}"))
    assert [token.type for token in tokens] == [token.type for token in structure(report_full_of("a"))]
    inline = [child for token in tokens for child in token.children or ()]
    assert {child.type for child in inline} <= {"text", "code_inline", "strong_open", "strong_close"}
    assert not re.search(r"[@#<$]|://|www\.", " ".join(child.content for child in inline if child.type == "text"))


@given(TEXTS | st.text())
@example(MARKUP)
def test_text_stays_text_in_xml(text):
    assert sorted(outcomes_in(report_full_of(f"a{text}")).values()) == ["error", "failure", "failure", "failure"]


def test_the_verdict_line_counts_the_trials_that_ended_early(cli, shop_store, model, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2] / "examples"))
    cli("freeze")
    cli("baseline", "--agent", "plain_agent:answer", "--repeats", 1)
    line = cli("gate", "--agent", "plain_agent:answer", "--report", "out").stdout.splitlines()[0]
    receipt = json.loads(Path("out/report.json").read_text())["receipt"]
    blocked = receipt["ends"]["blocked"]
    assert f"{blocked} of {receipt['trials']} trials ended early" in line
    assert f"unmeasured: {blocked} blocked at a side effect." in line
