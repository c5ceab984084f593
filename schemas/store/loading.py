"""Loads whole runs, traces and identifiers from the store."""

from collections.abc import Collection, Iterable, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from replaygate.schemas.run import Run
from replaygate.schemas.store.manifest import Manifest, Revision, Segment
from replaygate.schemas.store.segments import read_rows, read_table
from replaygate.schemas.store.store import Store
from replaygate.schemas.store.tables import (
    RUN_TABLES,
    SCHEMAS,
    TRACE_TABLES,
    identifiers_from,
    runs_from,
    traces_from,
)
from replaygate.schemas.tokens import Identifier, values_by_token
from replaygate.schemas.trace import Trace

Places = Mapping[Segment, Collection[Revision]]


def locate(store: Store, manifest: Manifest, trace_ids: Collection[str]) -> Places:
    wanted = pa.array(list(trace_ids), pa.string())
    places = {}
    for segment in manifest.segments:
        rows = read_table(store.files, segment, "vault", ["trace_id", "revision"])
        if found := rows.filter(pc.is_in(rows["trace_id"], wanted)).to_pylist():
            places[segment] = [(row["trace_id"], row["revision"]) for row in found]
    return places


def runs_at(store: Store, places: Places) -> list[Run]:
    return runs_from(_tables(store, places, RUN_TABLES))


def traces_at(store: Store, places: Places) -> list[Trace]:
    return traces_from(_tables(store, places, TRACE_TABLES))


def identifiers_at(store: Store, places: Places) -> dict[str, list[Identifier]]:
    """By trace id. Needs the key."""
    rows = _tables(store, places, ["vault"])["vault"].to_pylist()
    return {row["trace_id"]: identifiers_from(row, store.keys.vault) for row in rows}


def load_runs(store: Store, trace_ids: Collection[str]) -> list[Run]:
    return store.consistently(lambda manifest: runs_at(store, locate(store, manifest, trace_ids)))


def load_identifiers(store: Store, trace_ids: Collection[str]) -> dict[str, list[Identifier]]:
    return store.consistently(lambda manifest: identifiers_at(store, locate(store, manifest, trace_ids)))


def values_of(store: Store, tokens: Collection[str]) -> dict[str, str]:
    """The value of each token that the vault still holds."""
    vault = store.keys.vault

    def read(manifest: Manifest) -> dict[str, str]:
        values: dict[str, str] = {}
        for segment in reversed(manifest.segments):
            if not (missing := set(tokens) - values.keys()):
                break
            rows = read_table(store.files, segment, "vault").combine_chunks()
            hits = pc.is_in(pc.list_flatten(rows["tokens"]), pa.array(list(missing)))
            holders = pc.unique(pc.list_parent_indices(rows["tokens"]).filter(hits))
            for row in rows.take(holders).to_pylist():
                if missing.intersection(row["tokens"]) - values.keys():
                    values |= values_by_token(identifiers_from(row, vault))
        return values

    return store.consistently(read)


def _tables(store: Store, places: Places, names: Iterable[str]) -> dict[str, pa.Table]:
    return {
        name: pa.concat_tables(
            [SCHEMAS[name].empty_table()]
            + [read_rows(store.files, segment, name, wanted) for segment, wanted in places.items()]
        )
        for name in names
    }
