from hypothesis import given
from hypothesis import strategies as st

from replaygate.replay.reports.alignment import LONGEST_TEXT, first_divergence, rows_of
from replaygate.schemas.messages import text_message
from replaygate.schemas.scores import Cause, Score
from support.reports import case_of, result_of, run_of

CALLS = st.lists(st.tuples(st.sampled_from("abc"), st.fixed_dictionaries({"n": st.integers(0, 2)})), max_size=6)
PASSED = Score("effects", "passed")


def divergence(case, result):
    rows = rows_of(case, result)
    at = first_divergence(rows, result)
    return None if at is None else rows[at]


@given(CALLS, CALLS, st.booleans())
def test_each_side_shows_all_its_calls_in_order_and_equal_paths_do_not_diverge(before, after, steps):
    case = case_of("one", run_of(*before))
    result = result_of(case, PASSED, runs=[run_of(*after, steps=steps)])
    rows = rows_of(case, result)
    for side, calls in (("recorded", before), ("candidate", after)):
        events = [getattr(row, side) for row in rows]
        assert [event.name for event in events if event and event.kind == "call"] == [name for name, _ in calls]
    assert (divergence(case, result) is None) == (before == after)


def test_an_extra_call_of_an_agent_without_model_steps_stands_alone():
    case = case_of("one", run_of(("a", {}), ("c", {})))
    result = result_of(case, Score("effects", "failed"), runs=[run_of(("a", {}), ("b", {}), ("c", {}), steps=False)])
    assert [row.candidate.name for row in rows_of(case, result) if row.differs] == ["b"]
    assert divergence(case, result).candidate.name == "b"


@given(CALLS, CALLS, CALLS, st.booleans())
def test_the_divergence_never_lies_in_the_common_beginning(common, before, after, steps):
    case = case_of("one", run_of(*common, *before))
    result = result_of(case, PASSED, runs=[run_of(*common, *after, steps=steps)])
    rows = rows_of(case, result)
    agreed = [row for row in rows[: first_divergence(rows, result)] if row.recorded and row.recorded.kind == "call"]
    assert len(agreed) >= len(common)
    assert sum(bool(row.recorded) and row.recorded.kind == "model" for row in rows) == len(common + before)


def test_the_cause_outranks_an_earlier_harmless_difference():
    case = case_of("one", run_of(("read", {"n": 1}), ("write", {"n": 1})))
    runs = [run_of(("read", {"n": 2}), ("write", {"n": 2}))]
    result = result_of(case, Score("effects", "failed"), runs=runs, cause=Cause("model", 0, 1, "", ""))
    assert divergence(case, result).candidate.name == "write"


def test_a_wrong_answer_is_marked_though_every_call_agrees():
    case = case_of("one", run_of(("a", {}), answer="$5"))
    result = result_of(case, Score("facts", "failed", step=1), runs=[run_of(("a", {}), answer="$6")], mode="step")
    assert divergence(case, result).candidate.text == "$6"


def test_turns_that_were_never_played_are_still_shown():
    case = case_of("one", run_of(request="first"), run_of(request="second"))
    row = divergence(case, result_of(case, PASSED, runs=case.runs[:1], end="diverged"))
    assert (row.recorded.text, row.candidate) == ("second", None)


def test_a_later_user_turn_inside_one_trace_is_shown():
    run = run_of(("a", {}))
    run.steps[1].prompt = [text_message("user", "And then?")]
    assert "And then?" in [row.recorded.text for row in rows_of(case_of("one", run), None)]


def test_a_huge_result_is_cut_and_says_so():
    run = run_of(("a", {}))
    run.tool_calls[0].result = "x" * (LONGEST_TEXT + 5000)
    [shown] = [row.recorded.result for row in rows_of(case_of("one", run), None) if row.recorded.result]
    assert shown.endswith("(5,000 more characters)")
