"""One module per instrumentation convention. Where two record the same thing, the earlier one here is believed."""

from replaygate.ingest.dialects import (
    adk,
    genai,
    haystack,
    langfuse,
    langsmith,
    litellm,
    llamaindex,
    logfire,
    mastra,
    mcp,
    openinference,
    openlit,
    openllmetry,
    pydantic_ai,
    strands,
    vercel,
)
from replaygate.ingest.reading.dialect import Dialects

_MODULES = (
    *(genai, adk, openinference, openllmetry, vercel, langfuse, langsmith, logfire, pydantic_ai, openlit, strands),
    *(mcp, litellm, haystack, llamaindex, mastra),
)

DIALECTS = Dialects(*(module.DIALECT for module in _MODULES))
