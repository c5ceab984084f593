"""Reads OTLP requests from the files that users bring."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from replaygate.ingest.otlp import Request, Undecodable, from_json, from_protobuf


def files_in(paths: Iterable[Path]) -> list[Path]:
    found = []
    for path in paths:
        found += sorted(file for file in path.rglob("*") if file.is_file()) if path.is_dir() else [path]
    return found


def requests_in(path: Path) -> Iterator[Request | str]:
    """Each request in the file, and for each part that had to be skipped, a line that says where and why."""
    try:
        if path.suffix == ".pb":
            yield from_protobuf("logs" if path.name.endswith(".logs.pb") else "traces", path.read_bytes())
        else:
            yield from_json(path.read_bytes())
    except Undecodable as error:
        yield f"{path}: {error}; export it as OTLP protobuf (.pb) or JSON."
