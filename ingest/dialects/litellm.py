"""LiteLLM's `otel` callback. It writes each call over the current span, so only the raw child span keeps them all."""

from replaygate.ingest.reading import bodies
from replaygate.ingest.reading.dialect import Dialect
from replaygate.ingest.reading.draft import Draft
from replaygate.ingest.reading.reprs import from_repr
from replaygate.schemas.jsontext import as_recorded, dumps

_REQUEST = ("messages", "contents", "input", "tools", "toolConfig")
_RESPONSE = ("choices", "candidates", "output", "content")


def _read(draft: Draft) -> None:
    """The members of both the request and the response stand under `llm.PROVIDER.`, as their repr."""
    span, attributes = draft.span, draft.attributes
    keys = {key.split(".", 2)[2]: key for key in attributes if key.startswith("llm.") and key.count(".") > 1}
    members = {name: attributes[key] for name, key in keys.items()}
    for name, value in members.items():
        if isinstance(value, str) and value.startswith(("[", "{")):
            members[name] = as_recorded(from_repr(value))
    bodies.request(draft, dumps({name: value for name, value in members.items() if name not in _RESPONSE}))
    if not draft.gap:
        bodies.response(draft, members)
    if span.output:
        span.role = "model"
        for name in keys.keys() & {*_REQUEST, *_RESPONSE}:
            del attributes[keys[name]]
    else:
        span.inputs = []


DIALECT = Dialect(named={"raw_gen_ai_request": _read})
