"""Runs files through the same pipeline as the receiver."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from replaygate.ingest.assembler import Assembler
from replaygate.ingest.compaction import purge
from replaygate.ingest.files import files_in, requests_in
from replaygate.ingest.otlp import has_ids, spans_of
from replaygate.ingest.writer import Writer
from replaygate.schemas.config import Config
from replaygate.schemas.store.store import Store
from replaygate.schemas.store.views import publish_views

_SPANS_PER_WRITE = 20_000


@dataclass
class Imported:
    records: int = 0
    """Spans and log records read, whether or not the store had them already."""
    skipped: list[str] = field(default_factory=list)


def import_files(paths: Sequence[Path], store: Store, config: Config) -> Imported:
    writer, assembler, imported = Writer(store, config), Assembler(), Imported()
    publish_views(store, config.task)
    written = 0
    for path in files_in(paths):
        for request in requests_in(path):
            if isinstance(request, str):
                imported.skipped.append(request)
                continue
            imported.records += assembler.add(request)
            if rejected := sum(not has_ids(span) for span in spans_of(request)):
                imported.skipped.append(f"{path}: {rejected} spans lack a valid trace id or span id.")
            if imported.records - written >= _SPANS_PER_WRITE:
                assembler.flush(writer.write, lambda pending: pending.reader.has_root)
                written = imported.records
    assembler.flush(writer.write, lambda pending: True)
    purge(store)
    return imported
