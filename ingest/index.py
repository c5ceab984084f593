"""Tells quickly where the store already holds a trace or a conversation.

Each segment has a sorted array of hashes of its keys. A large segment's array is kept as a file beside it and
mapped, so neither starting nor looking up reads what the store holds, and the arrays take no heap.
"""

import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace
from numpy.typing import NDArray

from replaygate.schemas.store.files import Files
from replaygate.schemas.store.manifest import Manifest, Revision, Segment
from replaygate.schemas.store.segments import _REVISION_COLUMN, _opened, each, read_table, revisions_in
from replaygate.schemas.store.tables import TRACE_TABLES

KEYS_FOLDER = "keys"
_KEYS = ["trace_id", "conversation_id"]
_RUNS_WORTH_A_FILE = 2000

Hashes = NDArray[np.uint64]


def keys_file(segment: Segment) -> str:
    return f"{KEYS_FOLDER}/{segment.name}.v1"


class Index:
    def __init__(self, files: Files) -> None:
        self.files = files
        self._hashes: dict[str, Hashes] = {}
        self._groups: dict[str, NDArray[np.int64]] = {}

    def learn(self, segment: Segment, vault: pa.Table) -> Hashes:
        """Spare reading back a segment whose vault is at hand."""
        keys = [key for name in _KEYS for key in vault[name].to_pylist() if key]
        hashes = self._hashes[segment.name] = np.sort(_hashed(keys))
        return hashes

    def holds(self, manifest: Manifest, keys: Collection[str]) -> NDArray[np.bool_]:
        """For each key, whether the store has it, but for a collision of hashes."""
        wanted, held = _hashed(keys), np.zeros(len(keys), bool)
        for hashes in self.hashes(manifest):
            held |= _among(wanted, hashes)
        return held

    def hashes(self, manifest: Manifest) -> list[Hashes]:
        new = [segment for segment in manifest.segments if segment.name not in self._hashes]
        self._hashes.update(zip([segment.name for segment in new], each(self._load, new), strict=True))
        if len(self._hashes) > len(manifest.segments) + 32:  # Slack for segments that are about to be committed.
            self._hashes = {segment.name: self._hashes[segment.name] for segment in manifest.segments}
            self._groups = {name: groups for name, groups in self._groups.items() if name in self._hashes}
        return [self._hashes[segment.name] for segment in manifest.segments]

    def sizes(self, segment: Segment, revisions: NDArray[np.int64]) -> NDArray[np.float64]:
        """Given all the segment's revisions, the size of each: an even share of the row groups that it lies in."""
        if segment.name not in self._groups:
            self._groups[segment.name] = np.array(list(_row_groups(self.files, segment)))
        ordered, sizes = np.sort(revisions), np.zeros(len(revisions))
        first, last, size = self._groups[segment.name].T
        starts, stops = ordered.searchsorted(first), ordered.searchsorted(last, "right")
        for start, stop, shared in zip(starts, stops, size, strict=True):
            sizes[start:stop] += shared / (stop - start)
        return sizes[ordered.searchsorted(revisions)]

    def _load(self, segment: Segment) -> Hashes:
        large = segment.runs >= _RUNS_WORTH_A_FILE
        if large:
            with suppress(FileNotFoundError):
                return self._mapped(keys_file(segment))
        hashes = self.learn(segment, _keys_of(self.files, segment))
        if large:
            with suppress(FileNotFoundError):  # A sweep may take the file's draft.
                self.files.write(keys_file(segment), hashes.tobytes())
                return self._mapped(keys_file(segment))
        return hashes

    def _mapped(self, name: str) -> Hashes:
        if self.files.folder:
            return _map(self.files.folder / name)
        with tempfile.TemporaryDirectory() as folder:
            (copy := Path(folder) / "keys").write_bytes(self.files.read(name))
            return _map(copy)


class Search:
    """Finds the runs whose trace id or conversation token is among the keys. It reads no segment twice."""

    def __init__(self, index: Index, keys: set[str]) -> None:
        self.keys, self._index, self._wanted = keys, index, np.sort(_hashed(keys))
        self._found: dict[str, list[Revision]] = {}
        self.sizes: dict[Revision, float] = {}
        """Roughly how many bytes of text each run that was found holds."""

    def places(self, manifest: Manifest) -> dict[Segment, list[Revision]]:
        unseen = [
            segment
            for segment, hashes in zip(manifest.segments, self._index.hashes(manifest), strict=True)
            if segment.name not in self._found and _among(self._wanted, hashes).any()
        ]
        self._found.update(zip([segment.name for segment in unseen], each(self._read, unseen), strict=True))
        places = {}
        for segment in manifest.segments:
            if current := set(self._found.get(segment.name, ())).difference(segment.superseded):
                places[segment] = sorted(current)
        return places

    def _read(self, segment: Segment) -> list[Revision]:
        rows, keys = _keys_of(self._index.files, segment), pa.array(list(self.keys))
        rows = rows.append_column("size", [self._index.sizes(segment, rows["revision"].to_numpy())])
        rows = rows.filter(pc.or_(*[pc.is_in(rows[key], keys) for key in _KEYS]))
        self.sizes.update(zip(found := revisions_in(rows), rows["size"].to_pylist(), strict=True))
        return found


def _row_groups(files: Files, segment: Segment) -> Iterator[tuple[int, int, int]]:
    """Of each that holds texts: its first and last revision, and its size before compression."""
    for table in TRACE_TABLES:
        with _opened(files, segment, table) as file:
            for group in map(file.metadata.row_group, range(file.num_row_groups)):
                if revisions := group.column(_REVISION_COLUMN).statistics:
                    yield revisions.min, revisions.max, group.total_byte_size


def _keys_of(files: Files, segment: Segment) -> pa.Table:
    return read_table(files, replace(segment, superseded=()), "vault", [*_KEYS, "revision"])


def _map(path: Path) -> Hashes:
    """Arrow's mapping, unlike Python's, outlives its file descriptor."""
    with pa.memory_map(str(path)) as file:
        return np.frombuffer(file.read_buffer(), "<u8")


def _hashed(keys: Iterable[str]) -> Hashes:
    return np.frombuffer(b"".join([blake2b(key.encode(), digest_size=8).digest() for key in keys]), "<u8")


def _among(wanted: Hashes, hashes: Hashes) -> NDArray[np.bool_]:
    found: NDArray[np.bool_] = hashes.take(hashes.searchsorted(wanted), mode="clip") == wanted
    return found
