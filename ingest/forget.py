"""Erases a person's values from the vault. Their tokens and shapes stay, so their runs can still be replayed."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import islice

import pyarrow as pa
from msgspec.structs import replace

from replaygate.ingest.compaction import erase
from replaygate.ingest.holders import KEYS, Conversation, Held, Holders, holding, key_of, whole, within
from replaygate.ingest.person import Person
from replaygate.ingest.portraits import portraits_of
from replaygate.ingest.tombstones import Tombstones, is_personal
from replaygate.schemas.errors import UserError
from replaygate.schemas.store.manifest import Manifest, Segment
from replaygate.schemas.store.segments import read_table
from replaygate.schemas.store.store import Store
from replaygate.schemas.store.tables import identifiers_from, sealed

MOST_HOLDERS = 200
"""A value that more conversations hold is taken for nobody's own, and they are not read."""


@dataclass
class Kept:
    """A value that stays readable through conversations that are not known to be the person's."""

    token: str
    kind: str
    reason: str
    runs: list[str]
    """A trace id from each of those conversations, unless there are more than `MOST_HOLDERS`."""


@dataclass
class Erasure:
    tokens: set[str] = field(default_factory=set)
    """Erased wherever they are held."""
    conversations: set[str] = field(default_factory=set)
    """All of whose values are erased. A lone run goes by its trace id."""
    kept: list[Kept] = field(default_factory=list)


class _Others:
    """The conversations besides the person's own that hold some tokens."""

    def __init__(self, holders: Holders, tokens: Collection[str], own: Collection[str]) -> None:
        found = holders.of_each(tokens, besides=own, enough=MOST_HOLDERS + 1)
        self.widespread = {token for token, keys in found.items() if len(keys) > MOST_HOLDERS}
        self.keys = {token: sorted(keys) for token, keys in found.items() if token not in self.widespread}
        self.conversations = holders.read({key for keys in self.keys.values() for key in keys})

    def kept(self, held: Held, own: Collection[str], reasons: dict[str, str]) -> Iterator[Kept]:
        for token in self.widespread:
            yield Kept(token, held[token].kind, "held very widely", [])
        for token, keys in self.keys.items():
            others = [self.conversations[key] for key in keys if key not in own]
            if runs := [other.runs[0][1][0] for other in others if other.held[token].value is not None]:
                usual = "a second link is not followed" if is_personal(held[token]) else "people have it in common"
                yield Kept(token, held[token].kind, reasons.get(token, usual), runs)


def erasure_of(store: Store, value: str, *, only: bool = False, everybody: bool = False) -> Erasure:
    """What it takes to forget the person whom the value identifies, `everybody` who holds it, or `only` the value."""

    def read(manifest: Manifest) -> Erasure:
        holders = Holders(store, manifest)
        spellings, own = holders.of_value(value.strip())
        if not own:
            raise UserError("No run holds that value; give it as the traces spell it, or give another of the person's.")
        if only:
            return Erasure(set(spellings))
        person = Person(spellings, list(portraits_of(store, dict(islice(own.items(), MOST_HOLDERS))).values()))
        if not everybody and person.may_be_several():
            raise UserError(
                f"That value may be several people's, in {len(own)} conversations; give an e-mail address, a phone "
                "number or an id of the person's own, or pass --all to erase them all."
            )
        return _with_linked(holders, person, own)

    return store.consistently(read)


def _with_linked(holders: Holders, person: Person, own: dict[str, Conversation]) -> Erasure:
    first = _held_by(own)
    others, personal = _Others(holders, first, own), {token for token, i in first.items() if is_personal(i)}
    links = {token: keys for token, keys in others.keys.items() if token in personal}
    portraits = portraits_of(holders.store, {key: others.conversations[key] for keys in links.values() for key in keys})
    by_link = {token: [portraits[key] for key in keys] for token, keys in links.items()}
    doubts = person.doubts(by_link, others.widespread & personal)
    own = own | {key: others.conversations[key] for token in links.keys() - doubts.keys() for key in links[token]}

    held = _held_by(own)
    further = _Others(holders, held.keys() - first.keys(), own)
    kept = [*others.kept(held, own, doubts), *further.kept(held, own, doubts)]
    kept.sort(key=lambda value: (value.kind, value.token))
    return Erasure(held.keys() - {value.token for value in kept}, set(own), kept)


def _held_by(conversations: dict[str, Conversation]) -> Held:
    return {token: i for conversation in conversations.values() for token, i in conversation.held.items()}


def forget(store: Store, erasure: Erasure) -> None:
    """May be repeated, and run beside writers: they see the tombstone before the vault is searched."""
    vault = store.keys.vault

    def concerned(rows: pa.Table) -> pa.Array:
        by_token, by_conversation = holding(rows, "tokens", erasure.tokens)[0], within(rows, erasure.conversations)
        return pa.array(sorted({*by_token.to_pylist(), *by_conversation.to_pylist()}), pa.int64())

    def erased(rows: pa.Table) -> Iterator[tuple[int, bytes]]:
        numbers = concerned(rows)
        for number, row in zip(numbers.to_pylist(), rows.take(numbers).to_pylist(), strict=True):
            before, is_own = identifiers_from(row, vault), key_of(row) in erasure.conversations
            after = [replace(i, value=None) if is_own or i.token in erasure.tokens else i for i in before]
            if after != before:
                yield number, sealed(after, vault)[-1]

    def holds(segment: Segment) -> bool:
        rows = read_table(store.files, segment, "vault", [*KEYS, "tokens"])
        return any(erased(whole(store, segment, rows.take(concerned(rows)))))

    def edit(table: str, rows: pa.Table) -> pa.Table:
        if table != "vault" or not (changed := dict(erased(rows))):
            return rows
        column = [changed.get(number, old) for number, old in enumerate(rows["sealed"].to_pylist())]
        return rows.set_column(rows.schema.get_field_index("sealed"), "sealed", pa.array(column, pa.binary()))

    Tombstones(store.files).add(erasure.tokens)
    erase(store, holds, edit)
