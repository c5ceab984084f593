"""Stores kept as each format wrote them."""

import hashlib
import json
from pathlib import Path

FROZEN = Path(__file__).parents[1] / "store" / "frozen"
VIEWS = ("runs", "steps", "tool_calls", "retrievals", "messages", "spans", "logs")


def digests(cli, view, columns=None):
    """For each column, a hash of its real values with their traces. Nulls within structs are left out."""
    rows = cli.sql(f"FROM {view}", "--rehydrate")
    assert rows, f"{view} is empty"

    def digest(column):
        cells = sorted(json.dumps([row["trace_id"], _known(row[column])], sort_keys=True) for row in rows)
        return hashlib.sha256("".join(cells).encode()).hexdigest()[:16]

    return {column: digest(column) for column in columns or rows[0]}


def _known(value):
    if isinstance(value, dict):
        return {key: child for key, child in value.items() if child not in (None, False)}
    return list(map(_known, value)) if isinstance(value, list) else value
