"""Checks that what an answer cites was retrieved."""

import re
from collections.abc import Iterable, Iterator, Sequence

from replaygate.schemas.jsontext import parsed
from replaygate.schemas.messages import Message
from replaygate.schemas.run import Run
from replaygate.schemas.scores import Score

# A bracket that opens a Markdown link holds a caption, not a reference.
_CITATION = re.compile(
    r"(?<![\w\]])\[\^?(?:(?:source|doc|ref)s?: ?)?([^\[\]\n]{1,200})\](?!\()|(?<=\])\[([^\[\]\n]{1,200})\](?!\()"
    r"|\((?:source|doc|ref)s?: ?([^()\n]{1,200})\)|【([^【】\n]{1,200})】",
    re.IGNORECASE,
)
_REFERENCE = re.compile(r"(?=.*[\d_./#-])[\w<][\w./#:<>-]*")
_URL = re.compile(r"https?://[^\s<>()\[\]\"']*[^\s<>()\[\]\"'.,;:!?*`]")


def score_citations(
    answer: str, reference: str | None, retrieved: Sequence[str], shown: Sequence[Message], required: bool = False
) -> Iterator[Score]:
    """Only where something was retrieved or citations are `required`: elsewhere brackets mean other things."""
    if not retrieved and not required:
        return
    citations = cited(answer)
    texts = (part.content for message in shown if message.role != "assistant" for part in message.parts)
    if citations and (dangling := unresolved(citations, retrieved, texts)):
        detail = f"cites what was not retrieved: {', '.join(dangling)}"
        yield Score("citations", "failed", detail, expected=reference, actual=answer)
    elif required and not citations and cited(reference or ""):
        yield Score("citations", "failed", "cites no document", expected=reference, actual=answer)
    else:
        yield Score("citations", "passed")


def cited(answer: str) -> list[str]:
    """References in brackets that look like an id, a number or a file's name; and links."""
    inner = [item.strip() for groups in _CITATION.findall(answer) for item in re.split("[,;]", "".join(groups))]
    return list(dict.fromkeys([item for item in inner if _REFERENCE.fullmatch(item)] + _URL.findall(answer)))


def documents_of(runs: Iterable[Run]) -> list[str]:
    """The text of each retrieval's documents."""
    return [retrieval.documents for run in runs for retrieval in run.retrievals]


def unresolved(citations: Sequence[str], retrieved: Sequence[str], shown: Iterable[str]) -> list[str]:
    """A number may be a document's position. Anything else must stand in what was retrieved or shown to the model."""
    count = sum(len(documents) for text in retrieved if isinstance(documents := parsed(text), list))
    text = "\n".join([*retrieved, *shown])

    def resolves(citation: str) -> bool:
        if citation.isdecimal() and len(citation) < 4:
            return 1 <= int(citation) <= count or bool(re.search(rf'\[{citation}\]|"id": ?"?{citation}\b', text))
        return bool(re.search(rf"(?<![\w-]){re.escape(citation)}(?![\w-])", text))

    return [citation for citation in citations if not resolves(citation)]
