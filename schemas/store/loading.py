"""Loads whole runs, traces and identifiers from the store."""

from collections.abc import Collection, Iterable, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from replaygate.schemas.run import Run
from replaygate.schemas.store.manifest import Manifest, Revision, Segment
from replaygate.schemas.store.segments import each, read_rows, read_table, reading_threads, revisions_in
from replaygate.schemas.store.store import Store
from replaygate.schemas.store.tables import (
    RUN_TABLES,
    SCHEMAS,
    TRACE_TABLES,
    identifiers_from,
    runs_from,
    traces_from,
)
from replaygate.schemas.texts import rewritten
from replaygate.schemas.tokens import Identifier, restore, values_by_token
from replaygate.schemas.trace import Trace

Places = Mapping[Segment, Collection[Revision]]


def locate(store: Store, manifest: Manifest, trace_ids: Collection[str]) -> Places:
    wanted = pa.array(list(trace_ids), pa.string())

    def held(segment: Segment) -> list[Revision]:
        rows = read_table(store.files, segment, "vault", ["trace_id", "revision"])
        return revisions_in(rows.filter(pc.is_in(rows["trace_id"], wanted)))

    found = zip(manifest.segments, each(held, manifest.segments, reading_threads(store.files)), strict=True)
    return {segment: revisions for segment, revisions in found if revisions}


def runs_at(store: Store, places: Places) -> list[Run]:
    return runs_from(tables_at(store, places, RUN_TABLES))


def traces_at(store: Store, places: Places) -> list[Trace]:
    return traces_from(tables_at(store, places, TRACE_TABLES))


def identifiers_at(store: Store, places: Places) -> dict[str, list[Identifier]]:
    """By trace id. Needs the key."""
    rows = tables_at(store, places, ["vault"])["vault"].to_pylist()
    return {row["trace_id"]: identifiers_from(row, store.keys.vault) for row in rows}


def load_runs(store: Store, trace_ids: Collection[str]) -> list[Run]:
    return store.consistently(lambda manifest: runs_at(store, locate(store, manifest, trace_ids)))


def load_with_identifiers(store: Store, trace_ids: Collection[str]) -> tuple[list[Run], dict[str, list[Identifier]]]:
    """Both from one state of the store, so that every token in a run has its identifier."""

    def read(manifest: Manifest) -> tuple[list[Run], dict[str, list[Identifier]]]:
        places = locate(store, manifest, trace_ids)
        return runs_at(store, places), identifiers_at(store, places)

    return store.consistently(read)


def load_rehydrated(store: Store, trace_ids: Collection[str]) -> list[Run]:
    """With real values in place of tokens. Needs the key."""
    runs, identifiers = load_with_identifiers(store, trace_ids)
    values = values_by_token(identifier for own in identifiers.values() for identifier in own)
    return [rewritten(run, lambda text: restore(text, values)) for run in runs]


def values_of(store: Store, tokens: Collection[str]) -> dict[str, str]:
    """The value of each token that the vault still holds."""
    _ = store.keys  # A wrong key is refused, even where no token is found.

    def held_by(segment: Segment, rows: pa.Table, numbers: pa.Array) -> dict[str, str]:
        holders = revisions_in(rows.take(pc.unique(numbers)))
        held = identifiers_at(store, {segment: holders}) if holders else {}
        return values_by_token(identifier for own in held.values() for identifier in own)

    def read(manifest: Manifest) -> dict[str, str]:
        values: dict[str, str] = {}
        missing = pa.array(list(tokens), pa.string())
        for segment in reversed(manifest.segments):
            if not len(missing):
                break
            rows = read_table(store.files, segment, "vault", ["trace_id", "revision", "tokens"])
            listed = rows["tokens"].combine_chunks()
            held, owners = listed.flatten(), listed.value_parent_indices()
            # Of the runs that hold a token, the first is enough, unless that run was forgotten.
            first = pc.index_in(missing, held)
            values |= held_by(segment, rows, owners.take(first.drop_null()))
            if erased := [token for token in missing.filter(first.is_valid()).to_pylist() if token not in values]:
                values |= held_by(segment, rows, owners.filter(pc.is_in(held, pa.array(erased))))
            still = pa.array([token for token in erased if token not in values], pa.string())
            missing = pa.concat_arrays([missing.filter(first.is_null()), still])
        return values

    return store.consistently(read)


def tables_at(store: Store, places: Places, names: Iterable[str]) -> dict[str, pa.Table]:
    threads = reading_threads(store.files)

    def table(name: str) -> pa.Table:
        parts = each(lambda segment: read_rows(store.files, segment, name, places[segment]), places, threads)
        return pa.concat_tables([SCHEMAS[name].empty_table(), *parts])

    return {name: table(name) for name in names}
