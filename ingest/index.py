"""Tells quickly where the store already holds a trace or a conversation.

Each segment has a sorted array of hashes of its keys. A large segment's array is kept as a file beside it and
mapped, so neither starting nor looking up reads what the store holds, and the arrays take no heap.
"""

import tempfile
from collections.abc import Collection, Iterable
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
from replaygate.schemas.store.segments import each, read_table, revisions_in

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
        return [self._hashes[segment.name] for segment in manifest.segments]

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
        rows = rows.filter(pc.or_(*[pc.is_in(rows[key], keys) for key in _KEYS]))
        return revisions_in(rows)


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
