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


def words_of(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)]


@lru_cache(maxsize=4096)
def looks_read_only(tool: str) -> bool:
    """True only for a name that begins or ends with a reading verb and hints at no write."""
    words = words_of(re.split(r"\.|__|/", tool)[-1])
    leads = bool(words) and (words[0] in _READS or words[-1] in {"search", "lookup", "get", "retriever"})
    return leads and _WRITES.isdisjoint(words)
