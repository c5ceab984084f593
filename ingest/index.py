"""Tells quickly where the store already holds a trace or a conversation."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from replaygate.schemas.store.files import Files
from replaygate.schemas.store.manifest import Manifest, Revision, Segment
from replaygate.schemas.store.segments import read_table

_KEYS = ["trace_id", "conversation_id"]


class Index:
    """Keeps a hash of each segment's keys, and reads a segment only when one of them matches."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self._hashes: dict[str, NDArray[np.int64]] = {}

    def find(self, manifest: Manifest, keys: Collection[str]) -> dict[Segment, list[Revision]]:
        """The runs whose trace id or conversation token is among the keys."""
        self._hashes = {segment.name: self._hashes_of(segment) for segment in manifest.segments}
        wanted, places = _hashed(keys), {}
        for segment in manifest.segments:
            hashes = self._hashes[segment.name]
            if len(hashes) and (hashes.take(hashes.searchsorted(wanted), mode="clip") == wanted).any():
                rows = read_table(self._files, segment, "vault", [*_KEYS, "revision"])
                matches = [pc.is_in(rows[key], pa.array(list(keys))) for key in _KEYS]
                if found := rows.filter(pc.or_(*matches)).to_pylist():
                    places[segment] = [(row["trace_id"], row["revision"]) for row in found]
        return places

    def _hashes_of(self, segment: Segment) -> NDArray[np.int64]:
        if segment.name in self._hashes:
            return self._hashes[segment.name]
        rows = read_table(self._files, segment, "vault", [*_KEYS, "revision"])
        return np.unique(_hashed([key for name in _KEYS for key in rows[name].to_pylist() if key]))


def _hashed(keys: Collection[str]) -> NDArray[np.int64]:
    return np.fromiter(map(hash, keys), np.int64, len(keys))
