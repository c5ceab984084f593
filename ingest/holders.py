"""Finds the conversations that hold a value, without decrypting any others."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import get_args

import pyarrow as pa
import pyarrow.compute as pc

from replaygate.schemas.config.scrub import Kind
from replaygate.schemas.shapes import essence, likeness
from replaygate.schemas.store.manifest import Manifest, Revision, Segment
from replaygate.schemas.store.segments import each, read_rows, read_table, reading_threads, revisions_in
from replaygate.schemas.store.store import Store
from replaygate.schemas.store.tables import Row, identifiers_from
from replaygate.schemas.tokens import TOKEN, Identifier, token_for

KEYS = ["trace_id", "revision", "conversation_id"]
_LIKENESS_DIGITS = 8

Held = dict[str, Identifier]
"""Identifiers by token."""


@dataclass
class Conversation:
    held: Held = field(default_factory=dict)
    runs: list[tuple[Segment, Revision]] = field(default_factory=list)


class Holders:
    """Searches one state of the store. A conversation goes by its token, and a lone run by its trace id."""

    def __init__(self, store: Store, manifest: Manifest) -> None:
        self.store, self._segments, self._threads = store, manifest.segments, reading_threads(store.files)

    def of_value(self, value: str) -> tuple[Held, dict[str, Conversation]]:
        """The value's spellings, and the conversations that hold it. Names and addresses are held in pieces."""
        for pieces in ([value], value.split(",")[:1], [word.strip(",.") for word in value.split() if len(word) > 1]):
            found = [self._of_piece(piece.lstrip("#")) for piece in pieces]
            if found and (keys := set.intersection(*(set(holders) for _, holders in found))):
                spellings = {token: identifier for own, _ in found for token, identifier in own.items()}
                return spellings, {key: found[0][1][key] for key in sorted(keys)}
        return {}, {}

    def of_each(
        self, wanted: Collection[str], column: str = "tokens", besides: Collection[str] = (), enough: int | None = None
    ) -> dict[str, set[str]]:
        """The conversations with each token or likeness. Where there are more than `enough`, some may be left out."""

        def search(segment: Segment) -> dict[str, list[str]]:
            rows = read_table(self.store.files, segment, "vault", [*KEYS, column])
            numbers, items = holding(rows, column, wanted)
            keys = _keys(rows).take(numbers)
            hits = pa.table({"item": items, "key": keys}).filter(pc.invert(_among(keys, besides)))
            return {
                item: pc.unique(hits["key"].filter(pc.equal(hits["item"], item)))[:enough].to_pylist()
                for item in pc.unique(hits["item"]).to_pylist()
            }

        found = defaultdict(set)
        for part in each(search, self._segments if wanted else (), self._threads):
            for item, keys in part.items():
                found[item].update(keys)
        return dict(found)

    def read(self, keys: Collection[str]) -> dict[str, Conversation]:
        def rows_of(segment: Segment) -> pa.Table:
            rows = read_table(self.store.files, segment, "vault", KEYS)
            return whole(self.store, segment, rows.take(within(rows, keys)))

        found: dict[str, Conversation] = defaultdict(Conversation)
        segments = self._segments if keys else ()
        for segment, rows in zip(segments, each(rows_of, segments, self._threads), strict=True):
            for row in rows.to_pylist():
                conversation = found[key_of(row)]
                conversation.runs.append((segment, (row["trace_id"], row["revision"])))
                for identifier in identifiers_from(row, self.store.keys.vault):
                    if identifier.value is not None or identifier.token not in conversation.held:
                        conversation.held[identifier.token] = identifier
        return dict(found)

    def _of_piece(self, value: str) -> tuple[Held, dict[str, Conversation]]:
        secret = self.store.keys.token
        token = value if TOKEN.fullmatch(value) else token_for(value, secret)
        alike = {likeness(value, kind, secret) for kind in get_args(Kind)}
        found = self.of_each([token]) | self.of_each(alike, "shapes")
        candidates = self.read({key for keys in found.values() for key in keys})
        spellings = {
            i.token: i
            for conversation in candidates.values()
            for i in conversation.held.values()
            if i.token == token or (i.value and essence(i.value, i.kind) == essence(value, i.kind))
        }
        return spellings, {key: c for key, c in candidates.items() if spellings.keys() & c.held.keys()}


def whole(store: Store, segment: Segment, rows: pa.Table) -> pa.Table:
    """Every column of these vault rows. A search reads only the columns that it needs."""
    return read_rows(store.files, segment, "vault", revisions_in(rows)) if rows.num_rows else rows


def key_of(row: Row) -> str:
    return str(row["conversation_id"] or row["trace_id"])


def holding(rows: pa.Table, column: str, wanted: Collection[str]) -> tuple[pa.Array, pa.Array]:
    """Each place of a wanted token or likeness: the number of its row, and which it is."""
    lists = rows[column].combine_chunks()
    items = pc.list_flatten(lists)
    items = pc.utf8_slice_codeunits(items, -_LIKENESS_DIGITS) if column == "shapes" else items
    hits = _among(items, wanted)
    return pc.list_parent_indices(lists).filter(hits), items.filter(hits)


def within(rows: pa.Table, conversations: Collection[str]) -> pa.Array:
    """The numbers of their rows."""
    return pc.indices_nonzero(_among(_keys(rows), conversations))


def _keys(rows: pa.Table) -> pa.Array:
    return pc.coalesce(rows["conversation_id"], rows["trace_id"]).combine_chunks()


def _among(items: pa.Array, wanted: Collection[str]) -> pa.Array:
    return pc.is_in(items, pa.array(list(wanted), pa.string()))
