"""Makes a large store cheaply, by multiplying a really ingested one through Arrow.

Each copy of a run gets a fresh trace id, conversation, time and version, and some get another task or
trajectory. Their texts repeat, but too far apart for compression to notice.
"""

from datetime import UTC, datetime

import click
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from replaygate.schemas.config.sample import TaskConfig
from replaygate.schemas.store.manifest import commit, latest
from replaygate.schemas.store.segments import read_table, write_segment
from replaygate.schemas.store.store import Store
from replaygate.schemas.store.tables import SCHEMAS
from replaygate.schemas.store.views import publish_views

SEGMENT_BYTES = 64 << 20
"""What compaction leaves."""
DAY_NS = 86_400 * 10**9
TASK_VARIANTS, TOOL_VARIANTS = 12, 300
VERSIONS = pa.array(['{"service.version":"1"}', '{"service.version":"2"}'])


def multiply(seed, location, runs, days=30):
    """Fill a new store, which shares the seed's key, with at least `runs` runs over the last `days` days."""
    segments = latest(seed.files).segments
    tables = {
        name: pa.concat_tables([read_table(seed.files, segment, name) for segment in segments]).combine_chunks()
        for name in SCHEMAS
    }
    store = Store(location, create=True)
    store.files.write("store.json", seed.files.read("store.json"))
    copier, today = Copier(tables), datetime.now(UTC).timestamp() // 86_400
    per_segment = max(1, SEGMENT_BYTES // sum(segment.size for segment in segments))
    written = []
    for age, copies in enumerate(np.array_split(range(-(-runs // tables["runs"].num_rows)), days)):
        midnight = int(today - age) * DAY_NS
        day = datetime.fromtimestamp(midnight // 10**9, UTC).date().isoformat()
        for first in range(0, len(copies), per_segment):
            made = [copier.copy(midnight) for _ in copies[first : first + per_segment]]
            merged = {name: pa.concat_tables([copy[name] for copy in made]) for name in SCHEMAS}
            written.append(write_segment(store.files, day, merged))
    commit(store.files, lambda manifest: written[::-1])
    publish_views(store, TaskConfig())


class Copier:
    def __init__(self, tables):
        self.tables, self.random, self.revision = tables, np.random.default_rng(0), 0
        ids, conversations = tables["vault"]["trace_id"], tables["vault"]["conversation_id"]
        self.count = len(ids)
        self.owners = {name: pc.index_in(table["trace_id"], ids) for name, table in tables.items()}
        self.conversations = pc.index_in(conversations, pc.unique(conversations), skip_nulls=True)

    def copy(self, midnight):
        ids, revisions = self._hex(16), pa.array(np.arange(self.count) + self.revision)
        tokens = pc.binary_join_element_wise("<pii_", self._hex(8), ">", "").take(self.conversations)
        self.revision += self.count
        hour = int(self.random.integers(23)) * DAY_NS // 24
        copies = {}
        for name, table in self.tables.items():
            owners = self.owners[name]
            fresh = {"trace_id": ids.take(owners), "revision": revisions.take(owners)}
            if name in ("runs", "vault"):
                fresh["conversation_id"] = tokens.take(owners)
            for column in {"start_ns", "end_ns"}.intersection(table.column_names):
                fresh[column] = pa.array(table[column].to_numpy() % (DAY_NS // 24) + midnight + hour)
            if name == "runs":
                fresh["task"] = self._varied(table["task"], "_", TASK_VARIANTS)
                fresh["trajectory"] = self._varied(table["trajectory"], " > get_record_", TOOL_VARIANTS)
                fresh["resource"] = VERSIONS.take(self.random.binomial(1, 0.1, self.count)).take(owners)
            copies[name] = pa.table(
                [fresh.get(column, table[column]) for column in table.column_names], schema=table.schema
            )
        return copies

    def _hex(self, size):
        return pa.array([self.random.bytes(size).hex() for _ in range(self.count)])

    def _varied(self, texts, joint, variants):
        """A long tail, as traffic has: most stay as they are."""
        numbers = pa.array(self.random.zipf(2.0, len(texts)) % variants)
        changed = pc.binary_join_element_wise(texts, numbers.cast(pa.string()), joint)
        return pc.if_else(pc.or_(pc.equal(numbers, 1), pc.is_in(texts, pa.array(["", "no_tool"]))), texts, changed)


@click.command(help=__doc__)
@click.argument("seed")
@click.argument("location")
@click.option("--runs", default=1_000_000, show_default=True)
def main(seed, location, runs):
    multiply(Store(seed), location, runs)


if __name__ == "__main__":
    main()
