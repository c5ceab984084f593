"""Runs files through the same pipeline as the receiver, on every core if they are large."""

import multiprocessing
import os
import threading
from collections.abc import Sequence
from concurrent.futures import Executor, ProcessPoolExecutor
from dataclasses import dataclass, field
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import NamedTuple

from replaygate.ingest.assembler import BATCH_BYTES, NO_IDS, Assembler, write_batch
from replaygate.ingest.compaction import merge_and_delete, purge, sweep
from replaygate.ingest.files import files_in, requests_in
from replaygate.ingest.pending import Pending
from replaygate.ingest.tasks import StoreAddress, run_tasks
from replaygate.ingest.tuning import tune_process
from replaygate.ingest.upkeep import crowded
from replaygate.ingest.writer import Writer
from replaygate.schemas.config import Config
from replaygate.schemas.store.manifest import latest
from replaygate.schemas.store.store import Store
from replaygate.schemas.store.views import publish_views

SHARE_BYTES = 96 * 2**20
"""Less input than this does not repay starting a process."""
_CLUSTER_SHARE_BYTES = 4 * SHARE_BYTES
_INFLATION = {".gz": 8, ".zst": 8, ".zstd": 8}


class Piece(NamedTuple):
    """The records of a file that begin within a range of its bytes, counted after decompression."""

    path: Path
    start: int = 0
    stop: int | None = None


@dataclass
class Imported:
    records: int = 0
    """Spans and log records read, whether or not the store had them already."""
    skipped: list[str] = field(default_factory=list)


def import_files(paths: Sequence[Path], store: Store, config: Config, executor: Executor | None = None) -> Imported:
    """An executor's workers must see the files, the store and the key file at the same paths."""
    _ = store.keys  # A wrong key stops the import here, not in each worker.
    sizes = {path: path.stat().st_size * _INFLATION.get(path.suffix, 1) for path in files_in(paths)}
    total, address = sum(sizes.values()), StoreAddress.of(store)
    publish_views(store, config.task)
    if executor:
        shares = shares_of({path.resolve(): size for path, size in sizes.items()}, total // _CLUSTER_SHARE_BYTES + 1)
        results = run_tasks(_import_task, [(address, config, share) for share in shares], executor)
    elif (workers := min(_cores(), total // SHARE_BYTES)) > 1:
        own, *others = shares_of(sizes, workers)
        with ProcessPoolExecutor(workers - 1, multiprocessing.get_context("spawn"), _start_worker) as pool:
            futures = [pool.submit(_import_task, address, config, share) for share in others]
            results = [_import(store, config, own), *(future.result() for future in futures)]
    else:
        results = [_import(store, config, list(map(Piece, sizes)))]
    purge(store)
    sweep(store, 0)  # What an interrupted import left uncommitted may show what this one has revealed.
    return Imported(sum(r.records for r in results), list(dict.fromkeys(s for r in results for s in r.skipped)))


def shares_of(sizes: dict[Path, int], count: int) -> list[list[Piece]]:
    """Equal, unbroken stretches of the input, so that few traces lie in two of them."""
    each = sum(sizes.values()) // count + 1
    shares: list[list[Piece]] = [[] for _ in range(count)]
    before = 0
    for path, size in sizes.items():
        first, last = before // each, (before + max(size - 1, 0)) // each
        for share in range(first, last + 1):
            stop = None if share == last else (share + 1) * each - before
            shares[share].append(Piece(path, max(share * each - before, 0), stop))
        before += size
    return shares


def _start_worker() -> None:
    """A pool's worker would otherwise outlive a killed import, and wait for its next task for ever."""

    def follow(parent: BaseProcess) -> None:
        parent.join()
        os._exit(1)

    tune_process()
    threading.Thread(target=follow, args=(multiprocessing.parent_process(),), daemon=True).start()


def _import_task(address: StoreAddress, config: Config, pieces: Sequence[Piece]) -> Imported:
    return _import(address.open(with_key=True), config, pieces)


def _import(store: Store, config: Config, pieces: Sequence[Piece]) -> Imported:
    writer, assembler, imported = Writer(store, config), Assembler(store.keys.token), Imported()

    def write(batch: dict[bytes, Pending]) -> None:
        assembler.note(written := write_batch(writer, batch))
        for trace_id, error in written.failed.items():
            imported.skipped.append(f"trace {trace_id}: replaygate failed on it ({type(error).__name__}).")
        for group in crowded(latest(store.files).segments):
            merge_and_delete(store, group)

    clock = 0
    for piece in pieces:
        for request in requests_in(*piece):
            if isinstance(request, str):
                imported.skipped.append(request)
                continue
            taken = assembler.add(request, clock := clock + 1)
            imported.records += taken.accepted
            # A log record outside any trace is no fault of the file.
            if taken.rejected and (hasattr(request, "resource_spans") or taken.reasons != {NO_IDS}):
                imported.skipped.append(f"{piece.path}: {taken.rejected} records; {'; '.join(sorted(taken.reasons))}.")
            while assembler.fresh >= BATCH_BYTES or assembler.behind:
                write(assembler.take(assembler.looks_whole))
    while assembler.pending:
        write(assembler.take(lambda trace_id, pending: True))
    return imported


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
