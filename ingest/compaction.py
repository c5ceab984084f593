"""Rewrites segments: merges them, and drops superseded runs from the disk."""

from collections.abc import Sequence

import pyarrow as pa
from msgspec.structs import replace

from replaygate.schemas.store.manifest import Manifest, Segment, commit
from replaygate.schemas.store.segments import delete_segment, read_table, write_segment
from replaygate.schemas.store.store import Store
from replaygate.schemas.store.tables import SCHEMAS


def purge(store: Store) -> None:
    """A superseded run may show an identifier that only a later span revealed, so it must leave the disk."""

    def rewrite(manifest: Manifest) -> bool:
        return all(merge(store, [segment]) for segment in manifest.segments if segment.superseded)

    while not store.consistently(rewrite):
        continue


def merge(store: Store, segments: Sequence[Segment]) -> bool:
    """Replace segments of one day with a single one. False if another writer replaced any of them first."""
    files, names = store.files, {segment.name for segment in segments}
    tables = {name: pa.concat_tables([read_table(files, s, name) for s in segments]) for name in SCHEMAS}
    merged = [write_segment(files, segments[0].day, tables)] if tables["vault"].num_rows else []
    dropped = {revision for segment in segments for revision in segment.superseded}

    def change(manifest: Manifest) -> list[Segment] | None:
        current = [segment for segment in manifest.segments if segment.name in names]
        if len(current) < len(names):
            return None
        since = tuple(r for segment in current for r in segment.superseded if r not in dropped)
        others = [segment for segment in manifest.segments if segment.name not in names]
        return others + [replace(segment, superseded=since) for segment in merged]

    committed = commit(files, change)
    for segment in segments if committed else merged:
        delete_segment(files, segment)
    return committed
