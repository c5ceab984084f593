"""Reads parts of remote files in blocks, because each request costs a round trip."""

import io
import threading
from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache

ReadRange = Callable[[str, int, int], tuple[bytes, int]]
"""From a name, a start and an end, to those bytes and the file's size."""


class Blocks:
    """Keeps the latest blocks for all threads. Files never change, so no block goes stale."""

    def __init__(self, read_range: ReadRange, block_bytes: int, kept: int) -> None:
        self._read_range, self._block_bytes = read_range, block_bytes
        self._locks: dict[tuple[str, int], threading.Lock] = defaultdict(threading.Lock)
        self._sizes: dict[str, int] = {}
        self._cached = lru_cache(kept)(lambda name, at: read_range(name, at * block_bytes, (at + 1) * block_bytes))

    def size(self, name: str) -> int:
        if name not in self._sizes:
            self._sizes[name] = self._block(name, 0)[1]
        return self._sizes[name]

    def read(self, name: str, start: int, end: int) -> bytes:
        numbers = range(start // self._block_bytes, -(-end // self._block_bytes))
        if len(numbers) > 2:
            return self._read_range(name, start, end)[0]
        offsets = [(number, number * self._block_bytes) for number in numbers]
        return b"".join(self._block(name, number)[0][max(start - at, 0) : end - at] for number, at in offsets)

    def _block(self, name: str, number: int) -> tuple[bytes, int]:
        with self._locks[name, number]:
            return self._cached(name, number)


class RangedFile(io.RawIOBase):
    def __init__(self, blocks: Blocks, name: str) -> None:
        self._blocks, self._name = blocks, name
        self._size, self._position = blocks.size(name), 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        start, end = self._position, self._size if size < 0 else min(self._position + size, self._size)
        self._position = max(start, end)
        return self._blocks.read(self._name, start, end) if start < end else b""
