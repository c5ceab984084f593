"""The world that the example agents act on. A refund that really runs adds a line to `refunds.log`."""

from pathlib import Path

PROMPT = "You support an online shop. Look an order up before you act. Refund its total, and never more."
MODEL = "scripted-v1"


def get_order(order_id: str) -> dict:
    """Fetch one order."""
    return {"order_id": order_id, "total": 20, "status": "delivered"}


def issue_refund(order_id: str, amount: float) -> dict:
    """Refund an order."""
    with Path("refunds.log").open("a") as log:
        print(order_id, amount, file=log)
    return {"order_id": order_id, "amount": amount, "status": "refunded"}
