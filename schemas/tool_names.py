"""What a tool's name suggests, where nobody has declared what it does."""

import re
from functools import lru_cache

_READS = frozenset(
    "analyze browse calc calculate calculator check compare compute convert count describe estimate explain "
    "fetch find get glob grep inspect is list load look lookup preview query read reflect retrieve search show "
    "summarize think translate validate verify view".split()
)
_ONLY_READS = frozenset("describe fetch find get".split())
"""Never nouns, so they are the verb even behind a service's name, as in `slack_get_channel`."""
_WRITES = frozenset(
    "add and append apply approve archive assign cancel charge checkin checkout clear close create delete deploy "
    "disable drop edit enable exec execute in increment insert kill mark merge modify off or out pay pop publish purge "
    "push put remove rename replace reset run save send set sql submit then update upload upsert write".split()
)
_ALSO_NOUNS = frozenset("archive charge checkin checkout deploy in merge pay run sql upload".split())
_HANDING = frozenset("ask call connect contact forward hand handoff handover request route talk transfer".split())
_PEOPLE = frozenset("human humans live manager operator representative staff supervisor".split())
_SUPPORT = frozenset("agent agents approval assistance chat handoff handover help review support team".split())
_SEARCHES = frozenset("docs documents kb knowledge rag retrieval retrieve retriever search".split())


def words_of(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)]


@lru_cache(maxsize=4096)
def looks_read_only(tool: str) -> bool:
    """True only for a name whose verb reads, and that hints at no write."""
    words = _own_words(tool)
    if len(words) > 2 and words[1] in _ONLY_READS and words[0] not in _WRITES:
        words = words[1:]
    if not words or not (words[0] in _READS or words[-1] in {"search", "lookup", "get", "retriever"}):
        return False
    if words[0] not in _ONLY_READS:
        return _WRITES.isdisjoint(words)
    # In `find_user_by_name_and_zip`, "and" joins no second verb.
    hints = _WRITES.intersection(words) - _ALSO_NOUNS
    return not hints or (hints <= {"and", "or"} and "by" in words[: min(map(words.index, hints))])


@lru_cache(maxsize=4096)
def looks_like_escalation(tool: str) -> bool:
    """True for a name that says the conversation goes to a person."""
    words = _own_words(tool)
    if not words or words[0] in _READS | _WRITES:
        return False
    if "escalate" in words:
        return {"privilege", "privileges", "permissions"}.isdisjoint(words)
    return words[-1] in _PEOPLE | _SUPPORT and not (_HANDING.isdisjoint(words) or _PEOPLE.isdisjoint(words))


@lru_cache(maxsize=4096)
def looks_like_search(tool: str) -> bool:
    return looks_read_only(tool) and not _SEARCHES.isdisjoint(_own_words(tool))


def _own_words(tool: str) -> list[str]:
    """Without the name of its server or toolkit."""
    return words_of(re.split(r"\.|__|/", tool)[-1])
