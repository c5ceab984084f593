"""Replays a gate in shards, one for each job of a CI matrix, and merges them into one verdict."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import msgspec

from replaygate.replay.bench import Progress
from replaygate.replay.documents import read_json, write_json
from replaygate.replay.gate import Gate, is_unsafe
from replaygate.replay.release.base import head_commit
from replaygate.schemas.errors import UserError
from replaygate.schemas.packing import packed_result, unpacked_result
from replaygate.schemas.report import Report
from replaygate.schemas.trial import Candidate

FORMAT = 1


class Shard(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    number: int
    count: int
    gate: str
    """A hash of the suite, baseline and configuration."""
    candidate: Candidate
    commit: str | None = None
    """Of the agent's code, in trajectory mode."""
    results: list[dict[str, Any]]


async def replay_shard(gate: Gate, number: int, count: int, folder: Path, progress: Progress) -> Path:
    path = folder / f"shard-{number}-of-{count}.json"
    # If this replay fails, an earlier one's shard must not stand in for it.
    path.unlink(missing_ok=True)
    async with gate.bench.open(progress) as measure:
        results = await measure(gate.jobs()[number - 1 :: count])
    candidate = msgspec.structs.replace(gate.bench.candidate, directory=".")
    packed = list(map(packed_result, results))
    shard = Shard(number=number, count=count, gate=gate.identity, candidate=candidate, results=packed)
    shard.commit = head_commit() if candidate.mode == "trajectory" else None
    write_json(path, shard)
    return path


def read_shards(paths: Iterable[Path]) -> list[Shard]:
    files = {file for path in paths for file in (path.rglob("shard-*-of-*.json") if path.is_dir() else [path])}
    shards = [read_json(file, Shard, FORMAT) for file in sorted(files) if file.exists()]
    if len({(shard.count, shard.gate, shard.candidate, shard.commit) for shard in shards}) > 1:
        raise UserError("The shards are from different gates; merge only those of one candidate and one commit.")
    if len({shard.number for shard in shards}) < len(shards):
        raise UserError("A shard is there twice; keep one copy of each.")
    return shards


def merged(gate: Gate, shards: Sequence[Shard]) -> Report:
    if not shards:
        return gate.inconclusive("no shard was found")
    if shards[0].gate != gate.identity:
        raise UserError("The shards were replayed on another suite, baseline or configuration; use the same --base.")
    results = [unpacked_result(document) for shard in shards for document in shard.results]
    missing = sorted(set(range(1, shards[0].count + 1)) - {shard.number for shard in shards})
    if missing and not is_unsafe(results):
        return gate.inconclusive(f"shards are missing: {', '.join(map(str, missing))} of {shards[0].count}", results)
    return gate.report_on(results)
