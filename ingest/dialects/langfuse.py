"""Langfuse's SDKs."""

from typing import Any

from replaygate.ingest.reading import bodies, claims
from replaygate.ingest.reading.dialect import Dialect
from replaygate.ingest.reading.draft import Draft
from replaygate.schemas.jsontext import as_text, items_of
from replaygate.schemas.messages import text_message

_KEY = "langfuse.observation."


def _input(draft: Draft, value: Any) -> Any:
    text = as_text(value)
    # The LangChain handler appends each tool's definition to the prompt, as a message.
    if text.startswith("[") and '"role": "tool", "content": {' in text and (items := items_of(text)):
        listed = [bytes(item).decode() for item in items]
        tools = [item for item in listed if item.startswith('{"role": "tool", "content": {')]
        definitions = ",".join(item.removeprefix('{"role": "tool", "content": ')[:-1] for item in tools)
        if claims.tools(draft, f"[{definitions}]") is None:
            text = f"[{','.join(item for item in listed if item not in tools)}]"
    return bodies.request(draft, text if text.startswith(("[", "{")) else {"prompt": text})


def _output(draft: Draft, value: Any) -> Any:
    """A reply that is only text is recorded bare."""
    left = bodies.response(draft, value)
    if draft.span.output is None and not draft.limit:
        draft.span.output = text_message("assistant", as_text(value))
        return None
    return left


def _level(draft: Draft, value: Any) -> Any:
    claims.failure(draft, value == "ERROR")
    return value


def _read(draft: Draft) -> None:
    if draft.span.role == "agent":
        claims.agent(draft, draft.span.name)
    elif draft.span.role == "other" and _KEY + "output" in draft.attributes:
        # Any observed function may turn out to be a tool that the model called.
        draft.result = as_text(draft.attributes[_KEY + "output"])


DIALECT = Dialect(
    kinds={
        _KEY + "type": {
            "generation": "model",
            "retriever": "retrieval",
            **{kind: kind for kind in ("tool", "agent", "guardrail")},
        }
    },
    claims={
        "any": {"langfuse.session.id": claims.conversation, _KEY + "level": _level},
        "model": {
            _KEY + "input": _input,
            _KEY + "model.parameters": bodies.request,
            _KEY + "output": _output,
            _KEY + "model.name": claims.response_model,
            _KEY + "usage_details": claims.usage,
            _KEY + "prompt.version": claims.prompt_version,
        },
        "tool": {_KEY + "input": claims.arguments, _KEY + "output": claims.result},
        "retrieval": {_KEY + "input": claims.query, _KEY + "output": claims.documents},
        "guardrail": {_KEY + "output": claims.verdict},
    },
    marks=(_KEY + "type",),
    read=_read,
)
