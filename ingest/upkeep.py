"""Keeps a store that is being written to tidy: few files, no superseded runs, no orphans."""

import math
from collections import defaultdict, deque
from collections.abc import Iterable

from replaygate.ingest.compaction import ORPHAN_SECONDS, SEGMENT_BYTES, delete, merge, packed, purge, sweep
from replaygate.schemas.store.manifest import Segment, latest
from replaygate.schemas.store.store import Store

FAN_IN = 16
_TINY_BYTES = 2**18
_MERGED_BYTES = SEGMENT_BYTES // 2
"""A merge holds its result in memory, of which a receiver has less to spare than `compact`."""
_GRACE_SECONDS = 120
"""How long merged files stay for the queries that are reading them."""
_PURGE_SECONDS, _PURGE_BYTES_PER_SECOND = 5, 2**18
"""A larger segment waits longer to be purged, so that late spans cost a bounded share of the disk's time."""
_QUIET_DAY_SECONDS = 900
_REST_SECONDS = 30
"""An idle receiver looks at the store only this often, since a bucket charges for each look."""


class Upkeep:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._retired: deque[tuple[float, list[Segment]]] = deque()
        self._stale_since: dict[str, float] = {}
        self._days: dict[str, tuple[set[str], float]] = {}
        self._swept = self._resting_until = -math.inf

    def wake(self) -> None:
        """The store has just been written to."""
        self._resting_until = -math.inf

    def step(self, now: float) -> None:
        if now < self._resting_until and not self._stale_since:
            return
        self._resting_until = now + _REST_SECONDS
        segments = latest(self._store.files).segments
        overdue = packed(self._overdue(segments, now), _MERGED_BYTES)
        for group in overdue + (crowded(segments) or self._of_quiet_days(segments, now)):
            self.wake()
            self._merge(group, now)
        self._delete_retired(now)
        if now - self._swept > ORPHAN_SECONDS:
            self._swept = now
            sweep(self._store, ORPHAN_SECONDS)

    def after_crash(self) -> None:
        """Files that it left uncommitted may show what a later span reveals, and no purge would find them."""
        sweep(self._store, 0)

    def finish(self) -> None:
        purge(self._store)
        self._delete_retired(math.inf)

    def _merge(self, group: list[Segment], now: float) -> None:
        if merge(self._store, group):
            delete(self._store.files, [segment for segment in group if segment.superseded])
            self._retired.append((now + _GRACE_SECONDS, [segment for segment in group if not segment.superseded]))

    def _delete_retired(self, now: float) -> None:
        while self._retired and self._retired[0][0] <= now:
            delete(self._store.files, self._retired[0][1])
            self._retired.popleft()

    def _overdue(self, segments: Iterable[Segment], now: float) -> list[Segment]:
        stale = [segment for segment in segments if segment.superseded]
        since = self._stale_since = {segment.name: self._stale_since.get(segment.name, now) for segment in stale}
        return [s for s in stale if now - since[s.name] >= _PURGE_SECONDS + s.size / _PURGE_BYTES_PER_SECOND]

    def _of_quiet_days(self, segments: Iterable[Segment], now: float) -> list[list[Segment]]:
        """A day that gets no more runs would otherwise keep its unfilled tiers for good."""
        days, before = defaultdict(list), self._days
        quiet: list[Segment] = []
        for segment in segments:
            days[segment.day].append(segment)
        self._days = {}
        for day, own in days.items():
            names = {segment.name for segment in own}
            self._days[day] = before[day] if day in before and before[day][0] == names else (names, now)
            if now - self._days[day][1] > _QUIET_DAY_SECONDS:
                quiet += filter(_is_small, own)
        return [group for group in packed(quiet, _MERGED_BYTES) if len(group) > 1]


def crowded(segments: Iterable[Segment]) -> list[list[Segment]]:
    """Tiny segments are merged often. Larger ones wait, so that under heavy traffic a run is rewritten just once."""
    tiers = defaultdict(list)
    for segment in filter(_is_small, segments):
        tiers[segment.day, FAN_IN if segment.size < _TINY_BYTES else 3 * FAN_IN].append(segment)
    due = [own for (_, most), own in tiers.items() if len(own) >= most or sum(s.size for s in own) > _MERGED_BYTES]
    return [group for own in due for group in packed(own, _MERGED_BYTES)[:1] if len(group) > 1]


def _is_small(segment: Segment) -> bool:
    return segment.size < _MERGED_BYTES // 2
