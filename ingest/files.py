"""Reads OTLP requests from the files that users bring. A file's content tells its format, not its name."""

import gzip
import io
import json
import re
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain, count, islice
from pathlib import Path
from typing import IO, Any, cast

import zstandard

from replaygate.ingest.otlp import Request, Signal, Undecodable, decoded, from_protobuf, request_from

LARGEST_RECORD = 2**30
"""The most bytes in one line, frame or document, after decompression."""

_GZIP, _ZSTD = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"
_BOM = b"\xef\xbb\xbf"
_HEAD = 256
_BUFFER = 2**20
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x19]")
_NEXT_DOCUMENT = re.compile(rb"(?<=\n\})(?=\s*\{)")
_REQUEST_START = re.compile(rb'\{ ?"(?:resource_?(?:[Ss]pans|[Ll]ogs)|batches|data|trace)"')
_OPENING_LINES = 16
_NOT_TRACES = re.compile(r"^\.|^__MACOSX$|^(?:README|LICENSE|Thumbs\.db$|desktop\.ini$)|\.md$")
_REMEDY = "export it again as OTLP protobuf, JSON or JSON Lines"

Record = tuple[int, str, int, bytes]
"""Its offset; whether it is a `line`, a `frame` or the whole `file`; its number as such; and its bytes."""


def files_in(paths: Iterable[Path]) -> list[Path]:
    """Folders are searched at any depth, but for hidden files and notes."""
    found = []
    for path in paths:
        inside = (f for f in path.rglob("*") if not any(map(_NOT_TRACES.search, f.relative_to(path).parts)))
        found += sorted(file for file in inside if file.is_file()) if path.is_dir() else [path]
    return found


def requests_in(path: Path, start: int = 0, stop: int | None = None) -> Iterator[Request | str]:
    """Each request in the file, and for each part that had to be skipped, a line that says where and why.

    Only records that begin between the offsets `start` and `stop`, after decompression, are decoded.
    """
    signal: Signal = "logs" if re.search(r"\.logs\.|^logs?\b", path.name) else "traces"
    offset, stop = 0, sys.maxsize if stop is None else stop
    try:
        with ExitStack() as stack:
            for offset, unit, number, body in _records(_opened(path, stack)):
                if offset >= stop:
                    break
                if offset >= start:
                    yield from _requests(path, unit, number, body, signal)
    except (OSError, EOFError, UnicodeError, zlib.error, zstandard.ZstdError, Undecodable) as error:
        cause = str(error) if isinstance(error, Undecodable) else getattr(error, "strerror", None)
        if offset >= start:
            yield f"{path}: {cause or 'the file is damaged or cut short'}; nothing more was read from it."


def _opened(path: Path, stack: ExitStack) -> io.BufferedReader:
    file: io.BufferedReader[Any] = stack.enter_context(io.BufferedReader(io.FileIO(path), _BUFFER))
    magic = file.peek(4)[:4]
    if magic.startswith(_GZIP):
        return io.BufferedReader(cast(Any, stack.enter_context(gzip.GzipFile(fileobj=file))))
    if magic == _ZSTD:
        return io.BufferedReader(_Unzstd(file))
    return file


class _Unzstd(io.RawIOBase):
    """Unlike zstandard's own stream, it tells when the last frame is cut short."""

    _CHUNK = 4096

    def __init__(self, source: IO[bytes]) -> None:
        self._source, self._ready = source, io.BytesIO()
        self._frame = zstandard.ZstdDecompressor().decompressobj()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not (size := self._ready.readinto(buffer)):
            chunk = (self._frame.eof and self._frame.unused_data) or self._source.read(self._CHUNK)
            if not chunk and self._frame.eof:
                break
            if not chunk:
                raise EOFError
            if self._frame.eof:
                self._frame = zstandard.ZstdDecompressor().decompressobj()
            self._ready = io.BytesIO(self._frame.decompress(chunk))
        return size


def _records(file: io.BufferedReader) -> Iterator[Record]:
    head = file.peek(_HEAD)[:_HEAD]
    if head.startswith((b"\xff\xfe", b"\xfe\xff")):
        body = _rest(file)
        yield from _texts(io.BytesIO(body.decode(json.detect_encoding(body)).encode()))
    elif not _CONTROL.search(head):
        yield from _texts(file)
    elif head[0] < ord("\t"):
        yield from _frames(file)
    elif head.startswith((b"{", b"[")):
        yield from _texts(file)
    else:
        yield 0, "file", 1, _rest(file)


def _frames(file: IO[bytes]) -> Iterator[Record]:
    """The Collector's file exporter writes a length before each request that is protobuf or compressed."""
    offset = 0
    for number in count(1):
        if not (header := file.read(4)):
            return
        size = int.from_bytes(header)
        body = file.read(_checked(size))
        if len(header) < 4 or len(body) < size or not size:
            raise Undecodable(f"frame {number} is cut short")
        yield offset, "frame", number, body
        offset += 4 + size


def _texts(file: IO[bytes]) -> Iterator[Record]:
    lines = _lines(file)
    if not (opening := list(islice(lines, _OPENING_LINES))):
        raise Undecodable("the file is empty")
    if _is_json_lines([line.rstrip() for *_, line in opening]):
        yield from chain(opening, lines)
        return
    number = opening[0][2]
    for document in _NEXT_DOCUMENT.split(b"".join(line for *_, line in opening) + _rest(file)):
        yield 0, "line", number, document
        number += document.count(b"\n")


def _is_json_lines(opening: list[bytes]) -> bool:
    """The first lines may be the broken ones."""
    first = opening[0]
    if first.startswith((b'{"', b"[{")) and first.endswith((b"}", b"]")):
        return True
    is_array = first == b"[" or first.startswith(b"[{")
    return not is_array and any(_REQUEST_START.match(line) and line.endswith(b"}") for line in opening)


def _lines(file: IO[bytes]) -> Iterator[Record]:
    offset = 0
    for number, line in enumerate(iter(lambda: file.readline(LARGEST_RECORD + 1), b""), 1):
        if (text := line.removeprefix(_BOM)) and not text.isspace():
            yield offset, "line", number, text
        offset += _checked(len(line))


def _rest(file: IO[bytes]) -> bytes:
    body = io.BytesIO()
    while chunk := file.read(_BUFFER):
        body.write(chunk)
        _checked(body.tell())
    return body.getvalue()


def _checked(size: int) -> int:
    if size > LARGEST_RECORD:
        raise Undecodable(f"one request is larger than {LARGEST_RECORD >> 20} MiB, so split it into JSON Lines")
    return size


def _requests(path: Path, unit: str, number: int, body: bytes, signal: Signal) -> Iterator[Request | str]:
    def skipped(error: Undecodable, item: str = "") -> str:
        place = {"line": f":{number + error.line - 1}", "frame": f", frame {number}"}.get(unit, "")
        return f"{path}{place}{item}: {error}; {_REMEDY}."

    if unit == "frame" and body.startswith(_ZSTD):
        body = _rest(io.BufferedReader(_Unzstd(io.BytesIO(body))))
    try:
        if unit != "line" and not body.startswith(b"{"):
            yield from_protobuf(signal, body)
            return
        document = decoded(body.rstrip())
    except Undecodable as error:
        yield skipped(error)
        return
    is_array = isinstance(document, list)
    for index, item in enumerate(document if is_array else [document], 1):
        try:
            yield request_from(item)
        except Undecodable as error:
            yield skipped(error, f", item {index}" if is_array else "")
