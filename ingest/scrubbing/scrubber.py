"""Replaces identifiers with tokens, throughout a conversation."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import lru_cache
from itertools import filterfalse

from replaygate.ingest.scrubbing.answers import in_dialogue
from replaygate.ingest.scrubbing.definitions import personal_in
from replaygate.ingest.scrubbing.detect import Detector
from replaygate.ingest.scrubbing.occurrences import occurrences
from replaygate.ingest.scrubbing.passage import Passage
from replaygate.ingest.scrubbing.recall import recalled, still_forgotten
from replaygate.ingest.scrubbing.roles import role_of
from replaygate.ingest.scrubbing.scan import Finding, Scan
from replaygate.schemas.config.scrub import ScrubConfig
from replaygate.schemas.run import Run
from replaygate.schemas.shapes import shape_of
from replaygate.schemas.texts import Record, Texts, spoken_in
from replaygate.schemas.tokens import REMOVED, Identifier, spelled_like, token_for, tokens_in
from replaygate.schemas.trace import Span, Trace

Exempt = Callable[[str], bool]

_CACHED_LENGTHS = range(200, 200_000)


class Scrubber:
    """The same texts always give the same result, and scrubbed text stays as it is. Safe to share between threads."""

    def __init__(self, token_key: bytes, config: ScrubConfig) -> None:
        self._key = token_key
        self._detector = Detector(config)
        self._keep = {word.casefold() for value in config.keep for word in (value, *value.split())}
        self._keep_patterns = [re.compile(pattern) for pattern in config.keep_patterns]
        self._keep_kinds = set(config.keep_kinds)
        self._exempts = bool(config.keep or config.keep_patterns or config.keep_kinds)
        self.identify = lru_cache(maxsize=16384)(self._identify)
        self._scan_repeated = lru_cache(maxsize=256)(self._scan_alone)

    def scrub(
        self, records: Sequence[Record], known: Collection[Identifier] = (), exempt: Exempt | None = None
    ) -> list[tuple[Record, list[Identifier]]]:
        """Scrub the records of one conversation together; give each with the identifiers that it holds.

        `known` values are replaced wherever they stand, by the token that they come with. A trace also holds the
        credentials that were removed, so that they can be removed from other turns.
        """
        reached = [Texts(record) for record in records]
        named = {holder.conversation_id for record in records for holder in _in_conversation(record)}
        conversations: dict[str, Identifier] = {n: self.identify(n, "id") for n in named if n and not tokens_in(n)}
        changes, found, secrets = self._scrub(
            in_dialogue(spoken_in(*records), *(texts.all for texts in reached)),
            {text: is_definition for texts in reached for text, is_definition in texts.standing().items()},
            [*conversations.values(), *known],
            exempt,
        )
        tokens = {conversation: identifier.token for conversation, identifier in conversations.items()}
        scrubbed = []
        for original, texts in zip(records, reached, strict=True):
            record = texts.replaced(changes)
            # However short or word-like a conversation's id is, its own field holds the token that runs are joined by.
            held = set()
            for before, after in zip(_in_conversation(original), _in_conversation(record), strict=True):
                if token := tokens.get(before.conversation_id or ""):
                    after.conversation_id = token
                    held.add(token)
            if len(records) == 1 and not known:
                held.update(found)
            else:
                held |= tokens_in("".join(map(changes.get, texts.all, texts.all)))
            own = [found[token] for token in sorted(held) if token in found]
            if secrets and isinstance(record, Trace) and any(REMOVED in changes.get(t, t) for t in texts.all):
                own += secrets
            scrubbed.append((record, own))
        return scrubbed

    def scrub_texts(
        self, texts: Sequence[str], known: Iterable[Identifier] = (), exempt: Exempt | None = None
    ) -> tuple[dict[str, str], dict[str, Identifier]]:
        """The texts that change, with what they become; and the identifiers, by token."""
        return self._scrub(in_dialogue(texts), {}, list(known), exempt)[:2]

    def showing(self, texts: Sequence[str], identifiers: Collection[Identifier]) -> set[str]:
        """The texts in which one of these values stands in clear."""
        passage = Passage(texts)
        kinds = self._kinds(passage.text, identifiers)
        findings = _apart(occurrences(Scan(passage.text, role_of), passage.narrow, kinds))
        return set(passage.replaced(findings, lambda value, spelling, kind: REMOVED))

    def _scrub(
        self, texts: list[str], standing: dict[str, bool], known: list[Identifier], exempt: Exempt | None
    ) -> tuple[dict[str, str], dict[str, Identifier], list[Identifier]]:
        repeated = {
            text: is_definition
            for text, is_definition in standing.items()
            if is_definition or len(text) in _CACHED_LENGTHS
        }
        fresh = list(filterfalse(repeated.__contains__, texts))
        passage = Passage([*fresh, *repeated])
        scan = self._scan(passage, len(fresh), repeated)
        text = passage.text

        given = {identifier.value: identifier for identifier in known if identifier.value}
        kinds = self._kinds(text, known)
        located = scan.found
        if exempt or self._exempts:
            located = [
                f for f in located if (value := text[f[0] : f[1]]) in given or not self._is_exempt(value, f[2], exempt)
            ]
        located = _apart(located)
        for start, end, kind in located:
            if kind == "secret" or text[start:end] not in kinds:
                kinds[text[start:end]] = kind
        others = occurrences(scan, passage.narrow, kinds, located)
        if exempt or self._exempts:
            others = [
                f for f in others if (value := text[f[0] : f[1]]) in kinds or not self._is_exempt(value, f[2], exempt)
            ]
        findings = _apart([*located, *others]) if others else located
        if scan.kept:
            kept = {position for start, end in scan.kept for position in range(start, end)}
            findings = [finding for finding in findings if finding[0] not in kept or finding[2] == "secret"]

        found = {identifier.token: identifier for identifier in known if identifier.kind != "secret"}

        def replacement(value: str, spelling: str, kind: str) -> str:
            if kind == "secret" or kinds.get(value) == "secret":
                return REMOVED
            identifier = given.get(value) or self.identify(value, kinds.get(value, kind))
            if (token := spelled_like(identifier.token, value, spelling)) is None:
                identifier = given.get(spelling) or self.identify(spelling, kind)
                token = identifier.token
            found.setdefault(identifier.token, identifier)
            return token

        secrets = {identifier.token: identifier for identifier in known if identifier.kind == "secret"}
        for value in (value for value, kind in kinds.items() if kind == "secret"):
            token = token_for(value, self._key)
            secrets[token] = Identifier(token, "secret", "", value)
        changes = passage.replaced(findings, replacement)
        return changes, found | still_forgotten(found.values(), known), list(secrets.values())

    def _kinds(self, text: str, known: Collection[Identifier]) -> dict[str, str]:
        """By value. One of which only a hash is kept is found in the text."""
        return recalled(text, known, self._key) | {i.value: i.kind for i in known if i.value}

    def _scan(self, passage: Passage, fresh: int, repeated: dict[str, bool]) -> Scan:
        """The findings in the first `fresh` texts, and those remembered for the others."""
        offset = passage.start_of(fresh)
        scan = self._detector.scan(passage.text, passage.narrow[:offset])
        for text, is_definition in repeated.items():
            cached = len(text) < _CACHED_LENGTHS.stop
            length, findings = (self._scan_repeated if cached else self._scan_alone)(text, is_definition)
            scan.found += [(start + offset - 1, end + offset - 1, kind) for start, end, kind in findings]
            offset += length + 1
        scan.found += _upheld(scan)
        return scan

    def _scan_alone(self, text: str, is_definition: bool) -> tuple[int, list[Finding]]:
        passage = Passage([text])
        scan = self._detector.scan(passage.text, passage.narrow)
        guessed = _upheld(scan)
        findings = personal_in(passage.text, scan.found, guessed) if is_definition else scan.found + guessed
        return len(passage.text) - 3, findings

    def _is_exempt(self, value: str, kind: str, exempt: Exempt | None) -> bool:
        if kind in self._keep_kinds or value.casefold() in self._keep or (exempt and exempt(value)):
            return True
        return any(pattern.fullmatch(value) for pattern in self._keep_patterns)

    def _identify(self, value: str, kind: str) -> Identifier:
        return Identifier(token_for(value, self._key), kind, shape_of(value, kind, self._key), value)


def _in_conversation(record: Trace | Run) -> Sequence[Span | Run]:
    return record.spans if isinstance(record, Trace) else [record]


def _upheld(scan: Scan) -> list[Finding]:
    """A guess stands unless the same texts show it to be the name or code of a thing."""
    working = {part for value in scan.working for part in _phrases(value)} if scan.guesses else set()
    return [finding for phrase, findings in scan.guesses if phrase not in working for finding in findings]


def _phrases(value: str) -> list[str]:
    own = value.split()
    return [" ".join(own[start : start + count]) for start in range(len(own)) for count in (1, 2, 3)]


def _apart(findings: Iterable[Finding]) -> list[Finding]:
    """In order and without overlaps: the first and longest wins, and what overlaps a credential goes with it."""
    apart: list[Finding] = []
    last_start = last_end = 0
    for finding in sorted(findings):
        start, end, kind = finding
        if start >= last_end:
            apart.append(finding)
            last_start, last_end, _ = finding
        elif kind == "secret" or apart[-1][2] == "secret":
            last_end = max(end, last_end)
            apart[-1] = (last_start, last_end, "secret")
        elif start == last_start and (end > last_end or apart[-1][2] == "id"):
            apart[-1], last_end = finding, end
    return apart
