"""Rewrites and removes segments. All of it is safe beside writers, readers and other compactions."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor

import pyarrow as pa
from msgspec.structs import replace

from replaygate.ingest.index import KEYS_FOLDER, keys_file
from replaygate.ingest.tasks import StoreAddress, run_tasks
from replaygate.schemas.store.files import Files
from replaygate.schemas.store.manifest import Change, Manifest, Overtaken, Segment, commit, fence, latest
from replaygate.schemas.store.segments import delete_segment, each, merge_segments
from replaygate.schemas.store.store import Store
from replaygate.schemas.store.tables import SCHEMAS

SEGMENT_BYTES = 64 * 2**20
ORPHAN_SECONDS = 600
"""A younger file that no manifest names is likely to belong to a commit under way."""

Edit = Callable[[str, pa.Table], pa.Table]


def compact(store: Store, first_day: str | None = None, executor: Executor | None = None) -> None:
    """Drop the days before `first_day`, merge each day's small segments, and delete what nothing refers to."""
    expired = expire(store, first_day) if first_day else False
    segments = latest(store.files).segments
    groups = packed(segment for segment in segments if segment.superseded or segment.size < SEGMENT_BYTES)
    address = StoreAddress.of(store)
    run_tasks(_merge_task, [(address, group) for group in groups if worth_merging(group)], executor)
    purge(store)
    sweep(store, 0 if expired else ORPHAN_SECONDS)


def purge(store: Store) -> None:
    """A superseded run may show an identifier that only a later span revealed, so it must leave the disk."""
    stale = {revision for segment in latest(store.files).segments for revision in segment.superseded}
    if stale:
        _rewrite(store, lambda segment: not stale.isdisjoint(segment.superseded))


def erase(store: Store, holds: Callable[[Segment], bool], edit: Edit) -> None:
    """Pass the rows of each segment that `holds` something through `edit`, and leave no copy of them as they were."""
    _rewrite(store, holds, edit)
    purge(store)
    sweep(store, 0)


def expire(store: Store, first_day: str) -> bool:
    """Whether there were days before this one to remove."""
    old: list[Segment] = []

    def change(manifest: Manifest) -> list[Segment] | None:
        old[:] = [segment for segment in manifest.segments if segment.day < first_day]
        return [segment for segment in manifest.segments if segment.day >= first_day] if old else None

    if committed := commit(store.files, change):
        delete(store.files, old)
    return committed


def sweep(store: Store, seconds: float) -> None:
    """Delete files of this age that no manifest names. A writer that still meant to commit them starts again."""
    files, before = store.files, time.time() - seconds
    listed = {
        name
        for names in each(files.names, [*SCHEMAS, KEYS_FOLDER])
        for name, written in names.items()
        if "/day=" in name and (written < before or not seconds)
    }
    if listed - _named(latest(files)):
        each(files.delete, sorted(listed - _named(fence(files))))


def merge(store: Store, segments: Sequence[Segment], edit: Edit | None = None) -> bool:
    """Put one segment in place of several of one day, whose files stay. False if another writer was first."""
    files, names = store.files, {segment.name for segment in segments}
    dropped = {revision for segment in segments for revision in segment.superseded}

    def present(manifest: Manifest) -> bool:
        return names <= {segment.name for segment in manifest.segments}

    def change(manifest: Manifest) -> list[Segment] | None:
        if not present(manifest):
            return None
        since = tuple(r for s in manifest.segments if s.name in names for r in s.superseded if r not in dropped)
        others = [segment for segment in manifest.segments if segment.name not in names]
        return others + [replace(segment, superseded=since) for segment in merged]

    if not present(basis := latest(files)):
        return False
    try:
        merged = [segment] if (segment := merge_segments(files, segments, edit)) else []
    except Exception:
        if present(now := latest(files)) and now.sweeps == basis.sweeps:
            raise
        return False
    return commit_added(files, merged, change, basis)


def merge_and_delete(store: Store, segments: Sequence[Segment], edit: Edit | None = None) -> None:
    if merge(store, segments, edit):
        delete(store.files, segments)


def commit_added(files: Files, added: Iterable[Segment], change: Change, basis: Manifest) -> bool:
    """False means look again. The new files are deleted only if it is certain that no manifest names them."""
    try:
        committed = commit(files, change, basis)
    except Overtaken:
        return False
    if not committed:
        delete(files, added)
    return committed


def delete(files: Files, segments: Iterable[Segment]) -> None:
    for segment in segments:
        delete_segment(files, segment)
        files.delete(keys_file(segment))


def packed(segments: Iterable[Segment], size: int = SEGMENT_BYTES) -> list[list[Segment]]:
    """Groups that each make one segment: of one day, in order of age, and within a size."""
    days: dict[str, list[list[Segment]]] = defaultdict(list)
    for segment in sorted(segments, key=lambda segment: segment.name):
        groups = days[segment.day]
        if not groups or sum(member.size for member in groups[-1]) + segment.size > size:
            groups.append([])
        groups[-1].append(segment)
    return [group for groups in days.values() for group in groups]


def worth_merging(group: Sequence[Segment]) -> bool:
    return len(group) > 1 or bool(group[0].superseded)


def _merge_task(address: StoreAddress, group: Sequence[Segment]) -> None:
    merge_and_delete(address.open(), group)


def _rewrite(store: Store, holds: Callable[[Segment], bool], edit: Edit | None = None) -> None:
    cleared: set[str] = set()

    def holders(manifest: Manifest) -> list[Segment]:
        found = [segment for segment in manifest.segments if segment.name not in cleared and holds(segment)]
        cleared.update({segment.name for segment in manifest.segments} - {segment.name for segment in found})
        return found

    while segments := store.consistently(holders):
        for group in packed(segments):
            merge_and_delete(store, group, edit)


def _named(manifest: Manifest) -> set[str]:
    return {name for segment in manifest.segments for name in (*map(segment.file, SCHEMAS), keys_file(segment))}
