"""Erases a person's values from the vault. Their tokens and shapes stay, so their runs can still be replayed."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import get_args

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from replaygate.ingest.compaction import erase
from replaygate.ingest.tombstones import Tombstones, is_personal
from replaygate.schemas.config.scrub import Kind
from replaygate.schemas.errors import UserError
from replaygate.schemas.shapes import essence, likeness
from replaygate.schemas.store.manifest import Manifest, Segment
from replaygate.schemas.store.segments import read_rows, read_table
from replaygate.schemas.store.store import Store
from replaygate.schemas.store.tables import Row, identifiers_from, sealed
from replaygate.schemas.tokens import TOKEN, Identifier, token_for

Held = Mapping[str, Identifier]
"""A conversation's identifiers, by token."""

_KEYS = ["trace_id", "revision", "conversation_id"]


@dataclass
class Erasure:
    tokens: set[str] = field(default_factory=set)
    """Erased wherever they are held."""
    conversations: set[str] = field(default_factory=set)
    """All of whose values are erased. A lone run goes by its trace id."""
    shared: set[str] = field(default_factory=set)
    """Tokens that other people's conversations hold too, and which stay readable through those."""


def erasure_of(store: Store, value: str, *, only: bool = False) -> Erasure:
    """What it takes to forget the person whom the value identifies, or `only` the value."""
    spellings, seeds = _mentions(store, value.strip())
    if not seeds:
        raise UserError("No run holds that value; give it as the traces spell it, or give another of the person's.")
    if only:
        return Erasure(set(spellings))
    person = {token: identifier for held in seeds.values() for token, identifier in held.items()}
    others = {key: held for key, held in _conversations(store, "tokens", person).items() if key not in seeds}
    foreign = {key for key, held in others.items() if _is_somebody_elses(held, person)}

    emails = _of_kind(person, "email") - _readable(others, foreign)
    if not _personal(spellings) and len(seeds) > 1:
        vague = len(spellings) == 1 and not set.intersection(*map(_personal, seeds.values()))
        if len(emails) > 1 or vague:
            raise UserError("That value may be several people's; give an e-mail address, a phone number or an id.")
    if len(emails) > 1 or _of_kind(spellings, "email"):
        foreign |= {key for key, held in others.items() if emails.intersection(held) - spellings.keys()}

    links = _personal(person) - _readable(others, foreign)
    own = seeds | {key: held for key, held in others.items() if key not in foreign and links.intersection(held)}
    tokens = {token for held in own.values() for token in held}
    holders = _conversations(store, "tokens", tokens)
    shared = tokens & _readable(holders, holders.keys() - own.keys())
    return Erasure(tokens - shared, set(own), shared)


def forget(store: Store, erasure: Erasure) -> None:
    """May be repeated, and run beside writers: they see the tombstone before the vault is searched."""
    vault = store.keys.vault

    def concerned(rows: pa.Table) -> set[int]:
        return {*_holding(rows, "tokens", erasure.tokens), *_within(rows, erasure.conversations)}

    def erased(rows: pa.Table) -> Iterator[tuple[int, bytes]]:
        numbers = concerned(rows)
        for number, row in zip(numbers, _take(rows, numbers), strict=True):
            before, whole = identifiers_from(row, vault), _key(row) in erasure.conversations
            after = [replace(i, value=None) if whole or i.token in erasure.tokens else i for i in before]
            if after != before:
                yield number, sealed(after, vault)[-1]

    def holds(segment: Segment) -> bool:
        rows = read_table(store.files, segment, "vault", [*_KEYS, "tokens"])
        return any(erased(_whole(store, segment, _take(rows, concerned(rows)))))

    def edit(table: str, rows: pa.Table) -> pa.Table:
        if table != "vault" or not (changed := dict(erased(rows))):
            return rows
        column = [changed.get(number, old) for number, old in enumerate(rows["sealed"].to_pylist())]
        return rows.set_column(rows.schema.get_field_index("sealed"), "sealed", pa.array(column, pa.binary()))

    Tombstones(store.files).add(erasure.tokens)
    erase(store, holds, edit)


def _mentions(store: Store, value: str) -> tuple[dict[str, Identifier], dict[str, Held]]:
    """The value's spellings, and the conversations that hold it. Names and addresses are held in pieces."""
    for pieces in ([value], value.split(",")[:1], [word.strip(",.") for word in value.split() if len(word) > 1]):
        found = [_spellings(store, piece.lstrip("#")) for piece in pieces]
        if found and (keys := set.intersection(*(set(holders) for _, holders in found))):
            spellings = {token: identifier for own, _ in found for token, identifier in own.items()}
            return spellings, {key: found[0][1][key] for key in keys}
    return {}, {}


def _spellings(store: Store, value: str) -> tuple[dict[str, Identifier], dict[str, Held]]:
    token = value if TOKEN.fullmatch(value) else token_for(value, store.keys.token)
    alike = {likeness(value, kind, store.keys.token) for kind in get_args(Kind)}
    candidates = _conversations(store, "tokens", [token]) | _conversations(store, "shapes", alike)
    spellings = {
        i.token: i
        for held in candidates.values()
        for i in held.values()
        if i.token == token or (i.value and essence(i.value, i.kind) == essence(value, i.kind))
    }
    return spellings, {key: held for key, held in candidates.items() if spellings.keys() & held.keys()}


def _is_somebody_elses(held: Held, person: Held) -> bool:
    names = _of_kind(held, "name")
    strangers = names - person.keys()
    return bool(_of_kind(held, "email") - person.keys() or (strangers and len(names - strangers) < 2))


def _of_kind(held: Held, kind: str) -> set[str]:
    return {token for token, identifier in held.items() if identifier.kind == kind}


def _personal(held: Held) -> set[str]:
    return {token for token, identifier in held.items() if is_personal(identifier)}


def _readable(conversations: Mapping[str, Held], keys: Collection[str]) -> set[str]:
    return {token for key in keys for token, i in conversations[key].items() if i.value is not None}


def _conversations(store: Store, column: str, wanted: Collection[str]) -> dict[str, Held]:
    """Those with one of the tokens, or with a shape that has one of the likenesses."""

    def read(manifest: Manifest) -> dict[str, Held]:
        keys: set[str] = set()
        for segment in manifest.segments:
            rows = read_table(store.files, segment, "vault", [*_KEYS, column])
            keys.update(map(_key, _take(rows, _holding(rows, column, wanted))))
        found: dict[str, dict[str, Identifier]] = defaultdict(dict)
        for segment in manifest.segments if keys else ():
            rows = read_table(store.files, segment, "vault", _KEYS)
            for row in _whole(store, segment, _take(rows, _within(rows, keys))).to_pylist():
                for identifier in identifiers_from(row, store.keys.vault):
                    if identifier.value is not None or identifier.token not in found[_key(row)]:
                        found[_key(row)][identifier.token] = identifier
        return dict(found)

    return store.consistently(read)


def _whole(store: Store, segment: Segment, rows: Collection[Row]) -> pa.Table:
    """Every column of these vault rows. A search reads only the columns that it needs."""
    return read_rows(store.files, segment, "vault", [(row["trace_id"], row["revision"]) for row in rows])


def _key(row: Row) -> str:
    return str(row["conversation_id"] or row["trace_id"])


def _take(rows: pa.Table, numbers: Collection[int]) -> list[Row]:
    return list(rows.take(pa.array(list(numbers), pa.int64())).to_pylist())


def _holding(rows: pa.Table, column: str, wanted: Collection[str]) -> list[int]:
    lists = rows[column].combine_chunks()
    items = pc.list_flatten(lists)
    items = pc.utf8_slice_codeunits(items, -8) if column == "shapes" else items
    hits = pc.is_in(items, pa.array(list(wanted), pa.string()))
    return list(pc.unique(pc.list_parent_indices(lists).filter(hits)).to_pylist())


def _within(rows: pa.Table, conversations: Collection[str]) -> list[int]:
    keys = pc.coalesce(rows["conversation_id"], rows["trace_id"]).combine_chunks()
    return list(pc.indices_nonzero(pc.is_in(keys, pa.array(list(conversations), pa.string()))).to_pylist())
