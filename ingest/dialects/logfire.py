"""Logfire's own model instrumentation, and its decorated functions."""

from typing import Any

from replaygate.ingest.reading import bodies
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


def _read(draft: Draft) -> None:
    span, attributes = draft.span, draft.attributes
    if attributes.get("logfire.span_type") == "pending_span":
        # It only announces a span that will follow.
        span.role = "other"
    elif span.role == "other" and "return" in attributes:
        draft.result = as_text(attributes["return"])


DIALECT = Dialect(
    implies={"request_data": "model"},
    claims={"model": {"request_data": bodies.request, "response_data": _response}},
    marks=("logfire.span_type",),
    read=_read,
)
