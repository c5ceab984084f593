"""The retrievals of a run: retrieval spans, and tool calls whose result is a list of documents."""

from bisect import bisect_right
from collections.abc import Sequence

import msgspec

from replaygate.ingest.reading.tree import Tree
from replaygate.schemas.jsontext import dumps, items_of, members_of, parsed, spelling
from replaygate.schemas.run import Retrieval, Step, ToolCall
from replaygate.schemas.trace import Span

_LISTS = ("documents", "results", "matches", "hits", "chunks", "passages")
_FIELDS = {
    "id": ("id", "_id", "doc_id", "document_id", "chunk_id", "source", "url"),
    "score": ("score", "_score", "relevance_score", "similarity"),
    "content": ("content", "page_content", "text", "snippet"),
}
_QUERIES = ("query", "q", "question", "search_query")


def retrievals_of(
    spans: Sequence[Span], steps: Sequence[Step], calls: Sequence[ToolCall], tree: Tree
) -> list[Retrieval]:
    found: list[Retrieval] = []
    searches = [span for span in spans if span.role == "retrieval"]
    starts = [step.start_ns for step in steps] if searches else []
    for span in searches:
        before = bisect_right(starts, span.start_ns)
        found.append(
            Retrieval(
                seq=0,
                name=span.name,
                query=span.inputs[0].text if span.inputs else None,
                documents=dumps(list(map(_document, _listed(span.output.text) if span.output else []))),
                step=before - 1 if before else None,
                span_id=span.span_id,
                latency_ms=span.latency_ms,
            )
        )
    traced = {owner.span_id for span in searches if (owner := tree.owner[span.span_id])}
    for call in calls:
        result = call.result or ""
        if ('score"' in result or '"documents"' in result or '"page_content"' in result) and call.span_id not in traced:
            documents = list(map(_document, _listed(result)))
            if documents and all("content" in d or d.keys() >= {"id", "score"} for d in documents):
                found.append(
                    Retrieval(
                        seq=0,
                        name=call.name,
                        query=_query(call.arguments),
                        documents=dumps(documents),
                        step=call.step,
                        span_id=call.span_id,
                        latency_ms=call.latency_ms,
                    )
                )
    found.sort(key=lambda retrieval: -1 if retrieval.step is None else retrieval.step)
    for seq, retrieval in enumerate(found):
        retrieval.seq = seq
    return found


def _listed(text: str) -> list[msgspec.Raw]:
    members = members_of(text) or {}
    return items_of(next((members[key] for key in _LISTS if key in members), text)) or []


def _document(item: msgspec.Raw) -> dict[str, msgspec.Raw]:
    if (members := members_of(item)) is None:
        return {"content": item} if spelling(item).startswith('"') else {}
    if "metadata" in members:
        members = (members_of(members["metadata"]) or {}) | {k: v for k, v in members.items() if spelling(v) != "null"}
    named = {name: next((members[key] for key in keys if key in members), None) for name, keys in _FIELDS.items()}
    return {name: value for name, value in named.items() if value is not None}


def _query(arguments: str) -> str:
    values = parsed(arguments)
    texts = [values[key] for key in _QUERIES if isinstance(values.get(key), str)] if isinstance(values, dict) else []
    return texts[0] if texts else arguments
