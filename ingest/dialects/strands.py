"""What Strands Agents adds to the GenAI conventions. Its messages are events."""

from typing import Any

from replaygate.ingest.reading import claims
from replaygate.ingest.reading.dialect import Dialect
from replaygate.ingest.reading.draft import Draft


def _status(draft: Draft, value: Any) -> Any:
    claims.failure(draft, value == "error")
    return value


DIALECT = Dialect(
    claims={"agent": {"system_prompt": claims.system}, "tool": {"gen_ai.tool.status": _status, "tool.status": _status}},
)
