"""Writes traces to the store: scrubs them, builds their runs, and commits."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import NamedTuple

import pyarrow as pa
from msgspec.structs import replace

from replaygate.ingest.amending import Amender, Plan, revisions_in
from replaygate.ingest.compaction import commit_added
from replaygate.ingest.index import Index
from replaygate.ingest.limits import MAX_TEXT_PER_TRACE
from replaygate.ingest.reading.run import run_of
from replaygate.ingest.scrubbing.scrubber import Scrubber
from replaygate.ingest.tombstones import Tombstones
from replaygate.schemas.config import Config
from replaygate.schemas.store.manifest import Manifest, Segment, latest
from replaygate.schemas.store.rows import Rows, to_tables
from replaygate.schemas.store.segments import write_segment
from replaygate.schemas.store.store import Store
from replaygate.schemas.store.tables import Snapshot
from replaygate.schemas.tokens import Identifier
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
    full: set[str] = field(default_factory=set)
    """Those of them that hold as much text as a trace may."""
    failed: dict[str, Exception] = field(default_factory=dict)
    """The traces that our own code raised on. Trying again would not help, and the others are written."""


class _Draft(NamedTuple):
    tables: dict[str, dict[str, pa.Table]]
    """For each day."""
    written: Written


class _Unfit(Exception):
    """Some trace of a batch has a value that its column cannot hold."""


@contextmanager
def _converting() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise _Unfit from error


class Writer:
    """Writing a span again changes nothing, so any write may be repeated after a failure. Not thread-safe."""

    def __init__(self, store: Store, config: Config) -> None:
        self._store = store
        self._index = Index(store.files)
        scrubber = Scrubber(store.keys.token, config.scrub)
        scrubber.scrub_texts([])  # If its engine cannot run here, that must show before a span is acknowledged.
        self._amender = Amender(store, self._index, scrubber)
        self._tombstones = Tombstones(store.files)

    def holds(self, keys: Collection[str]) -> set[str]:
        """Which of these trace ids and conversation tokens the store has."""
        held = self._store.consistently(lambda manifest: self._index.holds(manifest, keys)) if keys else ()
        return {key for key, is_held in zip(keys, held, strict=True) if is_held}

    def write(self, traces: Sequence[Trace]) -> Written:
        written = Written()
        for batch in self._batches(traces):
            while batch:
                batch = self._attempt(batch, written)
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

    def _attempt(self, traces: Sequence[Trace], written: Written) -> Sequence[Trace]:
        """The traces that remain: all, if another writer has touched one of them or their conversations meanwhile."""
        self._tombstones.refresh()
        try:
            plan, draft = self._store.consistently(lambda manifest: self._draft(manifest, traces, careful=False))
        except _Unfit:
            plan, draft = self._store.consistently(lambda manifest: self._draft(manifest, traces, careful=True))
        if draft.tables and not self._commit(draft.tables, draft.written.spans, plan):
            return traces
        written.readiness += draft.written.readiness
        written.spans |= draft.written.spans
        written.full |= draft.written.full
        written.failed |= plan.failed | draft.written.failed
        return [trace for trace in traces if trace.trace_id in plan.postponed]

    def _draft(self, manifest: Manifest, traces: Sequence[Trace], careful: bool) -> tuple[Plan, _Draft]:
        """When `careful`, each trace is first converted alone, to find those that no table can hold."""
        vault, written = self._store.keys.vault, Written()
        days: dict[date, Rows] = defaultdict(lambda: Rows(vault))

        def keep(trace: Trace, found: list[Identifier]) -> None:
            try:
                start = next((span.start_ns for span in trace.spans if span.start_ns), 0)
                day = date(1970, 1, 1) + timedelta(start // _DAY_NS)
                snapshot = Snapshot(trace, run_of(trace), self._tombstones.applied(trace, found))
                if careful:
                    to_tables([snapshot], 0, vault)
            except Exception as error:
                written.failed[trace.trace_id] = error
                return
            with _converting():
                if days[day].add(snapshot) >= MAX_TEXT_PER_TRACE:
                    written.full.add(trace.trace_id)
            written.spans[trace.trace_id] = len(trace.spans)
            written.readiness += [snapshot.run.readiness] if snapshot.run else []

        plan = self._amender.plan(manifest, traces, keep)
        with _converting():
            return plan, _Draft({day.isoformat(): rows.tables(time.time_ns()) for day, rows in days.items()}, written)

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
