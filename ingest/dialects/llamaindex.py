"""What OpenInference and OpenLLMetry make of LlamaIndex."""

from replaygate.ingest.reading import claims
from replaygate.ingest.reading.dialect import Dialect
from replaygate.ingest.reading.draft import Draft


def _read(draft: Draft) -> None:
    span, attributes = draft.span, draft.attributes
    if span.role == "model" and "._prepare_" in span.name:
        # It is marked as a model call, but only builds the request.
        span.role, span.inputs, span.output = "other", [], None
    elif span.role == "other" and "tool.name" in attributes and "tool.arguments" in attributes:
        span.role = "tool"
        claims.tool_name(draft, attributes.pop("tool.name"))
        claims.arguments(draft, attributes.pop("tool.arguments"))
        if "traceloop.entity.output" in attributes:
            claims.result(draft, attributes.pop("traceloop.entity.output"))


DIALECT = Dialect(marks=("llm.invocation_parameters", "tool.arguments"), read=_read)
