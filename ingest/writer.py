"""Writes traces to the store: scrubs them, builds their runs, and commits."""

import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta

import pyarrow as pa
from msgspec.structs import replace

from replaygate.ingest.amending import Amender, Plan, revisions_in
from replaygate.ingest.compaction import commit_added
from replaygate.ingest.index import Index
from replaygate.ingest.reading.run import run_of
from replaygate.ingest.scrubbing.scrubber import Scrubber
from replaygate.ingest.tombstones import Tombstones
from replaygate.schemas.config import Config
from replaygate.schemas.store.manifest import Manifest, Segment, latest
from replaygate.schemas.store.segments import write_segment
from replaygate.schemas.store.store import Store
from replaygate.schemas.store.tables import Snapshot, to_tables
from replaygate.schemas.trace import Trace

_AMENDED_PER_COMMIT = 500
"""Amending loads what is stored, which the size of the new spans says nothing about."""
_DAY_NS = 86_400 * 10**9


@dataclass
class Written:
    readiness: list[str] = field(default_factory=list)
    """Of each run that was new or had changed."""
    spans: dict[str, int] = field(default_factory=dict)
    """How many the store now holds, for each trace that was new or had changed."""
    failed: dict[str, Exception] = field(default_factory=dict)
    """The traces that our own code raised on. Trying again would not help, and the others are written."""


class Writer:
    """Writing a span again changes nothing, so any write may be repeated after a failure. Not thread-safe."""

    def __init__(self, store: Store, config: Config) -> None:
        self._store = store
        self._index = Index(store.files)
        self._amender = Amender(store, self._index, Scrubber(store.keys.token, config.scrub))
        self._tombstones = Tombstones(store.files)

    def holds(self, keys: Collection[str]) -> set[str]:
        """Which of these trace ids and conversation tokens the store has."""
        held = self._store.consistently(lambda manifest: self._index.holds(manifest, keys)) if keys else ()
        return {key for key, is_held in zip(keys, held, strict=True) if is_held}

    def write(self, traces: Sequence[Trace]) -> Written:
        written = Written()
        for batch in self._batches(traces):
            while not self._attempt(batch, written):
                continue
        return written

    def _batches(self, traces: Sequence[Trace]) -> list[Sequence[Trace]]:
        if len(traces) <= _AMENDED_PER_COMMIT:
            return [traces] if traces else []
        groups = defaultdict(list)
        for trace in traces:
            groups[self._amender.conversation_of(trace) or trace.trace_id].append(trace)
        held = self.holds({*groups, *(trace.trace_id for trace in traces)})
        batches: list[list[Trace]] = [[]]
        amended = 0
        for key, members in groups.items():
            if amended >= _AMENDED_PER_COMMIT:
                batches.append([])
                amended = 0
            batches[-1] += members
            amended += max(key in held, sum(trace.trace_id in held for trace in members))
        return list(batches)

    def _attempt(self, traces: Sequence[Trace], written: Written) -> bool:
        """False if another writer has touched one of these traces or conversations meanwhile."""
        self._tombstones.refresh()
        plan = self._store.consistently(lambda manifest: self._amender.plan(manifest, traces))
        days = self._snapshots(plan)
        tables = {day: self._tables(snapshots, plan.failed) for day, snapshots in days.items()}
        snapshots = [snapshot for own in days.values() for snapshot in own]
        sizes = {snapshot.trace.trace_id: len(snapshot.trace.spans) for snapshot in snapshots}
        if snapshots and not self._commit({day: own for day, own in tables.items() if days[day]}, sizes, plan):
            return False
        written.readiness += [snapshot.run.readiness for snapshot in snapshots if snapshot.run]
        written.spans |= sizes
        written.failed |= plan.failed
        return True

    def _snapshots(self, plan: Plan) -> dict[str, list[Snapshot]]:
        days = defaultdict(list)
        for trace, found in plan.scrubbed:
            try:
                start = next((span.start_ns for span in trace.spans if span.start_ns), 0)
                snapshot = Snapshot(trace, run_of(trace), self._tombstones.applied(trace, found))
                days[start // _DAY_NS].append(snapshot)
            except Exception as error:
                plan.failed[trace.trace_id] = error
        return {(date(1970, 1, 1) + timedelta(day)).isoformat(): own for day, own in days.items()}

    def _tables(self, snapshots: list[Snapshot], failed: dict[str, Exception]) -> dict[str, pa.Table]:
        """Snapshots that no table can hold move from the list to `failed`."""
        vault = self._store.keys.vault
        try:
            return to_tables(snapshots, time.time_ns(), vault)
        except Exception:
            for snapshot in snapshots:
                try:
                    to_tables([snapshot], 0, vault)
                except Exception as error:
                    failed[snapshot.trace.trace_id] = error
        snapshots[:] = [snapshot for snapshot in snapshots if snapshot.trace.trace_id not in failed]
        return to_tables(snapshots, time.time_ns(), vault)

    def _commit(self, days: dict[str, dict[str, pa.Table]], trace_ids: Collection[str], plan: Plan) -> bool:
        files, added = self._store.files, []
        basis = latest(files)
        try:
            for day, tables in days.items():
                added.append(write_segment(files, day, tables))
        except FileNotFoundError:
            if latest(files).sweeps == basis.sweeps:
                raise
            return False
        for segment, tables in zip(added, days.values(), strict=True):
            self._index.learn(segment, tables["vault"])

        def change(manifest: Manifest) -> list[Segment] | None:
            try:
                places = plan.search.places(manifest)
            except FileNotFoundError:
                return None
            if revisions_in(places) != plan.held or self._tombstones.refresh():
                return None
            kept = []
            for segment in manifest.segments:
                old = tuple(revision for revision in places.get(segment, ()) if revision[0] in trace_ids)
                kept.append(replace(segment, superseded=segment.superseded + old) if old else segment)
            return kept + added

        return commit_added(files, added, change, basis)
