"""OpenLIT's decorated functions. Its model spans follow the GenAI conventions."""

from replaygate.ingest.reading.dialect import Dialect
from replaygate.ingest.reading.draft import Draft
from replaygate.ingest.reading.parts import first
from replaygate.schemas.jsontext import as_text


def _read(draft: Draft) -> None:
    returned = first(draft.attributes, "gen_ai.output.messages", "gen_ai.completion")
    if draft.span.role == "other" and returned is not None:
        draft.result = as_text(returned)


DIALECT = Dialect(marks=("function.kwargs",), read=_read)
