"""Writes traces to the store: merges them with what it holds, scrubs each conversation, and commits."""

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime

from msgspec.structs import replace

from replaygate.ingest.index import Index
from replaygate.ingest.reading.run import run_of
from replaygate.ingest.reading.spans import in_order
from replaygate.ingest.scrubbing.scrubber import Scrubber
from replaygate.schemas.config import Config
from replaygate.schemas.store.loading import Places, identifiers_at, traces_at
from replaygate.schemas.store.manifest import Manifest, Revision, Segment, commit
from replaygate.schemas.store.segments import delete_segment, write_segment
from replaygate.schemas.store.store import Store
from replaygate.schemas.store.tables import Snapshot, to_tables
from replaygate.schemas.texts import rewritten
from replaygate.schemas.tokens import Identifier, restore, values_by_token
from replaygate.schemas.trace import Trace


class Writer:
    """Writing a span again changes nothing, so any write may be repeated after a failure."""

    def __init__(self, store: Store, config: Config) -> None:
        self._store = store
        self._scrubber = Scrubber(store.keys.token, config.scrub)
        self._index = Index(store.files)

    def write(self, traces: Sequence[Trace]) -> list[Snapshot]:
        """Returns what was new or had changed."""
        while True:
            keys, held, snapshots = self._store.consistently(lambda manifest: self._prepare(manifest, traces))
            if not snapshots or self._commit(snapshots, keys, held):
                return snapshots

    def _prepare(self, manifest: Manifest, traces: Sequence[Trace]) -> tuple[set[str], set[Revision], list[Snapshot]]:
        """The keys that were looked up, the runs held under them, and what must be written."""
        keys = {trace.trace_id for trace in traces} | self._conversations(traces)
        places = self._index.find(manifest, keys)
        stored = {trace.trace_id: trace for trace in traces_at(self._store, places)}
        if more := {trace.conversation_id for trace in stored.values() if trace.conversation_id} - keys:
            keys |= more
            places = self._index.find(manifest, keys)
            stored = {trace.trace_id: trace for trace in traces_at(self._store, places)}
        identifiers = identifiers_at(self._store, places)

        raw = {trace_id: _restored(trace, identifiers[trace_id]) for trace_id, trace in stored.items()}
        for trace in traces:
            earlier = raw[trace.trace_id].spans if trace.trace_id in raw else []
            raw[trace.trace_id] = in_order(trace.trace_id, {s.span_id: s for s in trace.spans + earlier}.values())
        conversations = defaultdict(list)
        for trace in raw.values():
            conversations[trace.conversation_id or trace.trace_id].append(trace)

        snapshots = []
        for members in conversations.values():
            known = [identifier for trace in members for identifier in identifiers.get(trace.trace_id, ())]
            for trace, found in self._scrubber.scrub(members, known):
                if trace != stored.get(trace.trace_id):
                    snapshots.append(Snapshot(trace, run_of(trace), found))
        return keys, _revisions(places), snapshots

    def _conversations(self, traces: Iterable[Trace]) -> set[str]:
        ids = (trace.conversation_id for trace in traces)
        return {self._scrubber.identify(conversation, "id").token for conversation in ids if conversation}

    def _commit(self, snapshots: Sequence[Snapshot], keys: set[str], held: set[Revision]) -> bool:
        """False if another writer has touched one of these traces or conversations meanwhile."""
        files, rewritten_ids = self._store.files, {snapshot.trace.trace_id for snapshot in snapshots}
        added = [
            write_segment(files, day, to_tables(own, time.time_ns(), self._store.keys.vault))
            for day, own in _by_day(snapshots).items()
        ]

        def change(manifest: Manifest) -> list[Segment] | None:
            try:
                places = self._index.find(manifest, keys)
            except FileNotFoundError:
                return None
            if _revisions(places) != held:
                return None
            kept = []
            for segment in manifest.segments:
                old = tuple(revision for revision in places.get(segment, ()) if revision[0] in rewritten_ids)
                kept.append(replace(segment, superseded=segment.superseded + old))
            return kept + added

        if commit(files, change):
            return True
        for segment in added:
            delete_segment(files, segment)
        return False


def _restored(trace: Trace, identifiers: Iterable[Identifier]) -> Trace:
    values = values_by_token(identifiers)
    return rewritten(trace, lambda text: restore(text, values))


def _revisions(places: Places) -> set[Revision]:
    return {revision for revisions in places.values() for revision in revisions}


def _by_day(snapshots: Iterable[Snapshot]) -> Mapping[str, list[Snapshot]]:
    days = defaultdict(list)
    for snapshot in snapshots:
        start = datetime.fromtimestamp(snapshot.trace.spans[0].start_ns // 10**9, UTC)
        days[start.date().isoformat()].append(snapshot)
    return days
