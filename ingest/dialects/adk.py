"""Google's Agent Development Kit."""

from replaygate.ingest.reading import bodies, claims
from replaygate.ingest.reading.dialect import Dialect
from replaygate.ingest.reading.draft import Draft
from replaygate.schemas.jsontext import as_recorded, as_text, members_of, spelling

_KEY = "gcp.vertex.agent."


def _read(draft: Draft) -> None:
    if draft.span.role != "tool":
        return
    if (draft.tool_name or "").startswith("(merged"):
        # It repeats the results of parallel calls, which have their own spans.
        draft.span.role = "other"
    elif draft.result == "{}" and draft.arguments == "{}":
        # Both are placeholders when content capture is off.
        draft.arguments = draft.result = None
    elif draft.result and (members := members_of(draft.result)) and members.keys() == {"result"}:
        draft.result = as_text(as_recorded(spelling(members["result"])))


DIALECT = Dialect(
    implies={_KEY + "tool_call_args": "tool", _KEY + "tool_response": "tool", _KEY + "llm_request": "model"},
    claims={
        "any": {_KEY + "session_id": claims.conversation},
        "model": {_KEY + "llm_request": bodies.request, _KEY + "llm_response": bodies.response},
        "tool": {_KEY + "tool_call_args": claims.arguments, _KEY + "tool_response": claims.result},
    },
    marks=(_KEY + "event_id",),
    read=_read,
)
