"""The journal's format.

A file is `RGJ1`, then frames: a mark, a 4-byte length, and that many sealed bytes, which are the signal's initial
and the request in zstd. The seal detects damage, and the mark finds the next frame after it.
"""

import mmap
import threading
from collections.abc import Iterator
from pathlib import Path

import zstandard
from cryptography.exceptions import InvalidTag

from replaygate.ingest.otlp import Signal
from replaygate.schemas.errors import UserError
from replaygate.schemas.keys import Cipher

HEADER = b"RGJ1"
_MARK = b"\xf5\x9d\xc1\x07\xe8\x8b"
_PREFIX = len(_MARK) + 4
# Prompts repeat each other over long distances, so a wide window does more than careful matching.
_COMPRESSION = zstandard.ZstdCompressionParameters.from_level(-30, window_log=21, hash_log=14, min_match=7)


class Frames:
    def __init__(self, cipher: Cipher) -> None:
        self._cipher = cipher
        self._compressor = zstandard.ZstdCompressor(compression_params=_COMPRESSION)
        self._compressing = threading.Lock()

    def pack(self, signal: Signal, body: bytes) -> bytes:
        with self._compressing:
            packed = self._compressor.compress(body)
        sealed = self._cipher.seal(signal[:1].encode() + packed)
        return _MARK + len(sealed).to_bytes(4) + sealed

    def read(self, path: Path) -> Iterator[tuple[Signal, bytes] | None]:
        """Each request, and None for each damaged stretch. An end cut off by a crash was never acknowledged."""
        if path.stat().st_size <= len(HEADER):
            return
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            if content[:3] == HEADER[:3] and HEADER < content[:4] <= b"RGJ9":
                raise UserError(f"{path} is from a newer replaygate; upgrade to recover it.")
            at = len(HEADER)
            while at < len(content):
                end = at + _PREFIX + int.from_bytes(content[at + len(_MARK) : at + _PREFIX])
                if plain := self._opened(content[at + _PREFIX : end]):
                    yield "logs" if plain[:1] == b"l" else "traces", zstandard.decompress(plain[1:])
                    at = min(end, len(content))
                    continue
                following = content.find(_MARK, at + 1)
                if following < 0 and (end > len(content) or not content[at:].strip(b"\0")):
                    return
                yield None
                at = len(content) if following < 0 else following

    def _opened(self, sealed: bytes) -> bytes | None:
        try:
            return self._cipher.open(sealed)
        except (InvalidTag, ValueError):
            return None
