"""Logfire's instrumentation of model clients and of OpenAI Agents, and its decorated functions."""

from typing import Any

from replaygate.ingest.reading import bodies, claims
from replaygate.ingest.reading.dialect import Dialect
from replaygate.ingest.reading.draft import Draft
from replaygate.schemas.jsontext import as_text, parsed
from replaygate.schemas.messages import text_message


def _response(draft: Draft, value: Any) -> Any:
    left = bodies.response(draft, value)
    streamed = parsed(as_text(value)) if draft.span.output is None else None
    if isinstance(streamed, dict) and (text := streamed.get("combined_chunk_content")):
        draft.span.output = text_message("assistant", as_text(text))
    return left


def _raw_input(draft: Draft, value: Any) -> Any:
    text = as_text(value)
    return bodies.request(draft, text if text.startswith("[") else {"input": text})


def _read_function(draft: Draft) -> None:
    attributes = draft.attributes
    if attributes.get("logfire.span_type") == "span":
        draft.span.role = "tool"
        claims.failure(draft, attributes.get("error"))
        for key, claim in ("name", claims.tool_name), ("input", claims.arguments), ("output", claims.result):
            if key in attributes:
                claim(draft, attributes.pop(key))


def _read_agent(draft: Draft) -> None:
    if draft.attributes.get("logfire.span_type") == "span":
        draft.span.role = "agent"
        claims.agent(draft, draft.attributes.get("name", ""))


def _read(draft: Draft) -> None:
    span, attributes = draft.span, draft.attributes
    if attributes.get("logfire.span_type") == "pending_span":
        # It only announces a span that will follow.
        span.role = "other"
    elif span.role == "other" and "return" in attributes:
        draft.result = as_text(attributes["return"])


DIALECT = Dialect(
    implies={"request_data": "model"},
    claims={
        "model": {
            # For OpenAI Agents these come first, since its `request_data` ends with the reply.
            **{"input": bodies.request, "output": bodies.response},
            **{"raw_input": _raw_input, "response": bodies.response},
            **{"model_config": bodies.request, "model_settings": bodies.request},
            **{"request_data": bodies.request, "response_data": _response},
        }
    },
    named={"Function: {name}": _read_function, "Agent run: {name!r}": _read_agent},
    marks=("logfire.span_type",),
    read=_read,
)
