import pytest
from msgspec.structs import replace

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
        ([MOVE], [MOVE._replace(arguments={"id": 7, "row": 4, "fee": 0})], True),
    ],
)
def test_same_effects(reference, other, same):
    assert diff(run_of(*reference, DONE), run_of(*other, DONE), settings()).same_effects is same


def test_a_trace_without_content_is_not_said_to_be_the_same():
    blind = replace(run_of(Use("issue_refund")), readiness="not_replayable")
    assert diff(blind, blind, settings()).same_effects is None
