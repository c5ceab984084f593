"""Writes runs straight into a store, for tests that need many of a known shape."""

import os
from datetime import UTC, datetime

from replaygate.schemas.run import Run
from replaygate.schemas.store.manifest import commit
from replaygate.schemas.store.rows import to_tables
from replaygate.schemas.store.segments import write_segment
from replaygate.schemas.store.store import Store
from replaygate.schemas.store.tables import Snapshot
from replaygate.schemas.trace import Trace


def run_number(number, trajectory="", **fields):
    task = trajectory.rpartition(" > ")[2] or "no_tool"
    return Run(**{"trace_id": f"{number:032x}", "trajectory": trajectory, "task": task, "start_ns": number, **fields})


def store_of(*batches, location=None):
    """Each batch of runs becomes a segment."""
    store, today = Store(location or os.environ["REPLAYGATE_STORE"], create=True), datetime.now(UTC).date().isoformat()
    added = []
    for runs in batches:
        snapshots = [Snapshot(Trace(run.trace_id, []), run, []) for run in runs]
        added.append(write_segment(store.files, today, to_tables(snapshots, 1, store.keys.vault)))
    commit(store.files, lambda manifest: [*manifest.segments, *added])
    return store
