"""Haystack's own tracing, of an agent's steps or of a pipeline's components."""

from replaygate.ingest.reading import bodies, claims
from replaygate.ingest.reading.dialect import Dialect
from replaygate.ingest.reading.draft import Draft
from replaygate.schemas.jsontext import as_text, members_of, spelling

_STEP, _COMPONENT = "haystack.agent.step.", "haystack.component."


def _read_component(draft: Draft) -> None:
    span, attributes = draft.span, draft.attributes
    kind = as_text(attributes.get(_COMPONENT + "type", ""))
    given, returned = attributes.get(_COMPONENT + "input"), attributes.get(_COMPONENT + "output")
    if kind.endswith("Generator"):
        span.role = "model"
        for key, claim, value in (("input", bodies.request, given), ("output", bodies.response, returned)):
            if attributes.pop(_COMPONENT + key, None) and (left := claim(draft, value)):
                attributes[_COMPONENT + key] = left
    elif kind.endswith("Retriever") and returned:
        span.role = "retrieval"
        if query := (members_of(as_text(given)) or {}).get("query"):
            claims.query(draft, spelling(query).strip('"'))
        claims.documents(draft, attributes.pop(_COMPONENT + "output"))


def _read_model_step(draft: Draft) -> None:
    draft.span.role = "model"


DIALECT = Dialect(
    implies={_STEP + "llm.input": "model", "haystack.tool.name": "tool", "haystack.agent.max_steps": "agent"},
    claims={
        "model": {_STEP + "llm.input": bodies.request, _STEP + "llm.output": bodies.response},
        "tool": {
            "haystack.tool.name": claims.tool_name,
            "haystack.tool.error": claims.failure,
            _STEP + "tool.input": claims.arguments,
            _STEP + "tool.output": claims.result,
        },
    },
    named={"haystack.component.run": _read_component, _STEP + "llm": _read_model_step},
)
