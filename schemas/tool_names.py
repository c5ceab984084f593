"""What a tool's name suggests, where nobody has declared what it does."""

import re
from functools import lru_cache

_READS = frozenset(
    "analyze browse calc calculate calculator check compare compute convert count describe estimate explain "
    "fetch find get glob grep inspect is list load look lookup preview query read reflect retrieve search show "
    "summarize think translate validate verify view".split()
)
_WRITES = frozenset(
    "add and apply approve archive assign cancel charge checkin checkout clear close create delete deploy drop "
    "edit exec execute in insert kill mark merge modify or out pay publish purge push put remove rename replace "
    "reset run save send set sql submit then update upload upsert write".split()
)
_HANDING = frozenset("ask call connect contact forward hand handoff handover request route talk transfer".split())
_PEOPLE = frozenset("human humans live manager operator representative staff supervisor".split())
_SEARCHES = frozenset("docs documents kb knowledge rag retrieval retrieve retriever search".split())


def words_of(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)]


@lru_cache(maxsize=4096)
def looks_read_only(tool: str) -> bool:
    """True only for a name that begins or ends with a reading verb and hints at no write."""
    words = _own_words(tool)
    leads = bool(words) and (words[0] in _READS or words[-1] in {"search", "lookup", "get", "retriever"})
    return leads and _WRITES.isdisjoint(words)


@lru_cache(maxsize=4096)
def looks_like_escalation(tool: str) -> bool:
    """True for a name that says the conversation goes to a person."""
    words = _own_words(tool)
    return "escalate" in words or not (_HANDING.isdisjoint(words) or _PEOPLE.isdisjoint(words))


@lru_cache(maxsize=4096)
def looks_like_search(tool: str) -> bool:
    return looks_read_only(tool) and not _SEARCHES.isdisjoint(_own_words(tool))


def _own_words(tool: str) -> list[str]:
    """Without the name of its server or toolkit."""
    return words_of(re.split(r"\.|__|/", tool)[-1])
