"""pydantic-ai's formats before it took up the GenAI conventions: a model call's events as one JSON attribute."""

from typing import Any

from replaygate.ingest.dialects.genai_events import CHOICE, ROLES, read_event
from replaygate.ingest.reading import claims
from replaygate.ingest.reading.dialect import Dialect
from replaygate.ingest.reading.draft import Draft
from replaygate.ingest.reading.shapes import extend
from replaygate.schemas.jsontext import as_recorded, as_text, members_of, spelling


def _events(draft: Draft, value: Any) -> Any:
    events = as_recorded(as_text(value))
    if not isinstance(events, list):
        return claims.prompt(draft, value)
    if not all(isinstance(event, dict) and event.get("event.name") in (*ROLES, CHOICE) for event in events):
        return value
    prompt = [message for event in events if (message := read_event(draft, event["event.name"], event))]
    draft.offer_prompt(extend([], prompt))
    return None


def _request_parameters(draft: Draft, value: Any) -> Any:
    members = members_of(as_text(value)) or {}
    if listed := [spelling(members[key]) for key in ("function_tools", "output_tools") if key in members]:
        claims.tools(draft, f"[{','.join(listed)}]")
    return value


DIALECT = Dialect(
    implies={"all_messages_events": "agent", "pydantic_ai.all_messages": "agent"},
    claims={
        "agent": {"agent_name": claims.agent},
        "model": {"events": _events, "model_request_parameters": _request_parameters},
        "tool": {"tool_arguments": claims.arguments, "tool_response": claims.result},
    },
)
