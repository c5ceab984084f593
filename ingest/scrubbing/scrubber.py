"""Replaces identifiers with tokens, throughout a conversation."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache

from ahocorasick_rs import AhoCorasick, MatchKind

from replaygate.ingest.scrubbing.detect import Detector
from replaygate.ingest.scrubbing.escapes import Decoded
from replaygate.schemas.config.scrub import ScrubConfig
from replaygate.schemas.shapes import shape_of
from replaygate.schemas.texts import Record, texts_of, with_texts
from replaygate.schemas.tokens import Identifier, as_number, spelled_like, token_for, tokens_in

_KEY_BEFORE_NUMBER = re.compile(r"""(\\*["']): ?$""")


class Scrubber:
    def __init__(self, token_key: bytes, config: ScrubConfig) -> None:
        self._key = token_key
        self._detector = Detector(config)
        self.identify = lru_cache(maxsize=16384)(self._identify)

    def scrub(
        self,
        records: Sequence[Record],
        known: Iterable[Identifier] = (),
        exempt: Callable[[str], bool] | None = None,
    ) -> list[tuple[Record, list[Identifier]]]:
        """Scrub the records of one conversation together; give each with the identifiers that it holds.

        `known` values are replaced wherever they stand, by the token that they come with.
        """
        texts = [texts_of(record) for record in records]
        known = list(known)
        for record in records:
            if record.conversation_id and not tokens_in(record.conversation_id):
                known.append(self.identify(record.conversation_id, "id"))
        changes, found = self.scrub_texts(list({t: None for own in texts for t in own}), known, exempt)
        scrubbed = []
        for record, own in zip(records, texts, strict=True):
            tokens = tokens_in("".join([changes.get(text, text) for text in own]))
            scrubbed.append((with_texts(record, changes), [found[t] for t in sorted(tokens) if t in found]))
        return scrubbed

    def scrub_texts(
        self,
        texts: Sequence[str],
        known: Iterable[Identifier] = (),
        exempt: Callable[[str], bool] | None = None,
    ) -> tuple[dict[str, str], dict[str, Identifier]]:
        """The texts that change, with what they become; and the identifiers, by token."""
        known = list(known)
        decoded = list(map(Decoded, texts))
        by_value = {identifier.value: identifier for identifier in known if identifier.value}
        for value, kind in self._detector.find("\0".join(text.text for text in decoded)):
            if value not in by_value and not (exempt and exempt(value)):
                by_value[value] = self.identify(value, kind)
        found = {identifier.token: identifier for identifier in (*known, *by_value.values())}
        if not by_value:
            return {}, found
        matcher = AhoCorasick(list(by_value), MatchKind.LeftmostLongest)
        changes = {}
        for raw, text in zip(texts, decoded, strict=True):
            if (new := self._replaced(raw, text, matcher, by_value, found)) != raw:
                changes[raw] = new
        return changes, found

    def _replaced(
        self,
        raw: str,
        decoded: Decoded,
        matcher: AhoCorasick,
        by_value: Mapping[str, Identifier],
        found: dict[str, Identifier],
    ) -> str:
        text, done = decoded.text, 0
        pieces: list[str] = []
        for _, start, end in matcher.find_matches_as_indexes(text):
            if text[start - 1 : start].isalnum() or text[end : end + 1].isalnum():
                continue
            value = text[start:end]
            identifier = by_value[value]
            start, end = decoded.raw_position(start), decoded.raw_position(end)
            token = spelled_like(identifier.token, value, raw[start:end])
            if token is None:
                identifier = self.identify(raw[start:end], identifier.kind)
                token, found[identifier.token] = identifier.token, identifier
            elif value.isdigit() and (key := _KEY_BEFORE_NUMBER.search(raw[max(start - 40, 0) : start])):
                token = as_number(token, key[1])
            pieces += (raw[done:start], token)
            done = end
        return "".join(pieces) + raw[done:]

    def _identify(self, value: str, kind: str) -> Identifier:
        return Identifier(token_for(value, self._key), kind, shape_of(value, kind), value)
