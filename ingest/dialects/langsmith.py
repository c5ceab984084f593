"""LangSmith's OpenTelemetry export, which LangChain and LangGraph have built in."""

import base64
import binascii
from typing import Any

from replaygate.ingest.reading import bodies, claims
from replaygate.ingest.reading.dialect import Dialect
from replaygate.ingest.reading.draft import Draft
from replaygate.schemas.jsontext import members_of, spelling


def _json(claim: claims.Claim, wrapper: str = "") -> claims.Claim:
    """Inputs and outputs are JSON, sent as bytes by some releases."""

    def unwrapped(draft: Draft, value: Any) -> Any:
        if isinstance(value, str) and value.startswith("eyJ"):
            try:
                value = base64.b64decode(value).decode(errors="replace")
            except (binascii.Error, ValueError):
                return value
        if wrapper and isinstance(value, str) and (members := members_of(value)) and members.keys() == {wrapper}:
            value = spelling(members[wrapper])
        return claim(draft, value)

    return unwrapped


DIALECT = Dialect(
    kinds={"langsmith.span.kind": {"llm": "model", "tool": "tool", "retriever": "retrieval"}},
    claims={
        "any": {f"langsmith.metadata.{key}": claims.conversation for key in ("session_id", "thread_id")},
        "model": {"gen_ai.prompt": _json(bodies.request), "gen_ai.completion": _json(bodies.response)},
        "tool": {"gen_ai.prompt": _json(claims.arguments), "gen_ai.completion": _json(claims.result, "output")},
        "retrieval": {"gen_ai.prompt": _json(claims.query), "gen_ai.completion": _json(claims.documents)},
    },
)
