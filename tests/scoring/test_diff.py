import pytest
from msgspec.structs import replace

from replaygate.schemas.messages import text_message
from replaygate.scoring.diffing import diff
from support.conversations import DONE, FAILED_REFUND, LOOK, REFUND, Use, run_of, settings

SEAT = Use("get_seat", {"id": 7}, {"id": 7, "row": 3, "fee": 0})
KEEP, MOVE = (Use("update_seat", {"id": 7, "row": row}, {"id": 7, "row": row, "fee": 0}) for row in (3, 4))


@pytest.mark.parametrize(
    ("reference", "other", "same"),
    [
        ([LOOK, REFUND], [FAILED_REFUND, REFUND, Use("think", {"thought": "Done."})], True),
        ([REFUND], [REFUND._replace(result="Error: no such order")], False),
        ([REFUND], [REFUND, REFUND], False),
        ([REFUND], [REFUND._replace(arguments={"order_id": "ORD-1001", "amount": 4})], False),
        ([], [Use("transfer_to_human")], True),
        ([SEAT], [SEAT, KEEP], True),
        ([SEAT], [SEAT, MOVE], False),
        ([SEAT, MOVE], [SEAT, MOVE, KEEP], False),
        ([MOVE], [MOVE._replace(arguments={"id": 7, "row": 9}, result={"id": 7, "row": 9, "fee": 0}), MOVE], True),
        ([MOVE], [KEEP, MOVE._replace(result={"id": 7, "row": 4, "fee": 5})], False),
        ([], [REFUND._replace(result={"status": "DECLINED"})], True),
        ([], [Use("decline_request", result={"status": "declined"})], False),
        ([], [REFUND._replace(result="Error executing tool issue_refund: timeout")], True),
        ([], [Use("get_charge"), Use("slack_get_channel"), Use("find_user_by_name_and_zip")], True),
        *(([], [Use(name)], False) for name in ("get_or_create_user", "disable_search", "update_staff_contact")),
        ([MOVE], [MOVE._replace(arguments={"id": 7, "row": 4, "fee": 0})], True),
    ],
)
def test_same_effects(reference, other, same):
    assert diff(run_of(*reference, DONE), run_of(*other, DONE), settings()).same_effects is same


def test_a_trace_without_content_is_not_said_to_be_the_same():
    blind = replace(run_of(Use("issue_refund")), readiness="not_replayable")
    assert diff(blind, blind, settings()).same_effects is None


@pytest.mark.parametrize(("policy", "same"), [("Ask why.", True), ("It is 'no longer needed' or 'too dear'.", False)])
def test_a_reason_that_the_instructions_spell_out_is_a_decision(policy, same):
    runs = [run_of(Use("cancel_order", {"reason": reason}), DONE) for reason in ("no longer needed", "too dear")]
    runs[0].steps[0].prompt[0] = text_message("system", policy)
    assert diff(*runs, settings()).same_effects is same
