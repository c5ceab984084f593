import copy
import random

import pytest
from msgspec.structs import replace

from replaygate.schemas.run import Retrieval
from replaygate.scoring.faults import KINDS, plant
from replaygate.scoring.recorded import recorded_trial
from support.conversations import (
    DONE,
    FAILED_REFUND,
    LOOK,
    REFUND,
    Use,
    case_of,
    played,
    scored,
    settings,
    stepwise,
    tools_with,
)

TOOLS = tools_with(get_order={"type": "object"}, issue_refund={"type": "object"}, send_mail={"type": "object"})
FOUND = Retrieval(seq=0, name="kb", query="refunds", documents='[{"id":"kb-1"}]', step=0)
CASE = case_of(LOOK, REFUND, DONE, tools=TOOLS, retrievals=[FOUND])
DECLINED = case_of(LOOK, FAILED_REFUND, "The card was declined, so there is no refund.")
HALF = Use("issue_refund", {"order_id": "ORD-1001", "amount": 20})


@pytest.mark.parametrize("mode", ["step", "trajectory"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_planted_fault_is_traced_to_its_layer_and_step(kind, mode):
    case = DECLINED if kind == "false_success" else CASE
    trial = recorded_trial(case, mode)
    for step in trial.runs[0].steps:
        step.model = "another"
    untouched, fault = copy.deepcopy(trial), plant(kind, case, trial, settings(), random.Random(2))
    assert trial == untouched
    assert scored(case, trial).cause is None
    if (kind, mode) == ("empty_retrieval", "step"):
        assert fault is None
    else:
        cause = scored(case, fault.trial, model="another").cause
        assert (cause.layer, cause.run, cause.step) == (fault.layer or "model", fault.run, fault.step)


@pytest.mark.parametrize(
    ("changed", "layer"),
    [
        ({"model": "x"}, "model"),
        ({"prompt": "x"}, "prompt"),
        ({"model": "x", "prompt": "x"}, "unknown"),
        ({}, "unknown"),
    ],
)
def test_a_wrong_decision_is_blamed_on_the_one_part_that_changed(changed, layer):
    cause = scored(CASE, stepwise(CASE, {1: HALF, 2: "It comes to $999 in all."}), **changed).cause
    assert (cause.layer, cause.step, cause.summary) == (layer, 1, "issue_refund has a wrong amount")


def test_other_documents_before_a_wrong_decision_point_to_the_index():
    trial = played(LOOK, HALF, DONE, retrievals=[replace(FOUND, documents='[{"id":"kb-2"}]')])
    assert (scored(CASE, trial).cause.layer, scored(CASE, trial).cause.step) == ("retrieval_index", 0)


def test_a_crash_or_a_call_that_the_model_did_not_ask_for_points_to_the_workflow():
    crash = scored(CASE, played(LOOK, end="crashed")).cause
    assert (crash.layer, crash.summary) == ("workflow", "the agent crashed")
    trial = played(LOOK, REFUND, DONE)
    trial.runs[0].tool_calls.append(trial.runs[0].tool_calls[-1])
    assert scored(CASE, trial).cause.layer == "workflow"


@pytest.mark.parametrize("kind", ["wrong_argument", "skipped_write"])
def test_a_fault_can_be_planted_in_the_write_at_which_a_trial_is_blocked(kind):
    trial = played(LOOK, REFUND._replace(result=None), end="blocked")
    trial.runs[0].tool_calls[-1].refused = True
    assert scored(CASE, trial).cause is None
    assert scored(CASE, plant(kind, CASE, trial, settings(), random.Random(1)).trial).cause.step == 1
