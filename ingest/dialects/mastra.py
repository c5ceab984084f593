"""Mastra. A step's span has the reply, and only a preview of the prompt; its processors record the prompt whole."""

from typing import Any

from replaygate.ingest.reading import bodies, claims
from replaygate.ingest.reading.dialect import Dialect
from replaygate.ingest.reading.draft import Draft
from replaygate.ingest.reading.shapes import read_reply
from replaygate.schemas.jsontext import as_recorded, as_text

_KIND, _PROCESSED = "mastra.span.type", "mastra.processor_run.input"


def _output(draft: Draft, value: Any) -> Any:
    said = as_recorded(as_text(value))
    if not isinstance(said, dict) or said.keys().isdisjoint(("text", "toolCalls")):
        return value
    reply = read_reply({"content": said.get("text"), "tool_calls": said.get("toolCalls")})
    draft.span.output = draft.span.output or reply
    return None if said.keys() <= {"text", "toolCalls"} else value


def _read(draft: Draft) -> None:
    span, attributes = draft.span, draft.attributes
    if span.role == "model":
        span.provider = span.provider and span.provider.partition(".")[0]
        if any(part.content.startswith("[tool-result: ") for message in span.inputs for part in message.parts):
            draft.gap = "missing_history"
    elif as_text(attributes.get(_PROCESSED)).startswith('{"prompt":['):
        span.role = "message"
        attributes[_PROCESSED] = bodies.request(draft, attributes[_PROCESSED])


DIALECT = Dialect(
    kinds={_KIND: {"model_step": "model"}},
    claims={
        "any": {"mastra.metadata.threadId": claims.conversation},
        "model": {"mastra.model_step.input": bodies.request, "mastra.model_step.output": _output},
    },
    marks=(_KIND,),
    read=_read,
)
