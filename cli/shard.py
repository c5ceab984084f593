import asyncio
import re
from pathlib import Path

import click

from replaygate.cli.candidate import bench_for, candidate_options, replaying
from replaygate.cli.options import next_step, store_option
from replaygate.cli.verdict import base_option, cache_option
from replaygate.replay.gate import Gate
from replaygate.replay.release.base import reference_at
from replaygate.replay.shards import replay_shard
from replaygate.schemas.errors import UserError
from replaygate.schemas.trial import Candidate


@click.command()
@click.argument("part", metavar="NUMBER/COUNT")
@candidate_options
@click.option("--out", default="shards", type=click.Path(file_okay=False, path_type=Path), help="Where to write it.")
@base_option
@cache_option
@store_option
def command(part: str, candidate: Candidate, out: Path, base: str | None, cache: bool, location: str) -> None:
    """Replay one part of a gate, such as 2/4. It gives no verdict: `merge` does."""
    match = re.fullmatch(r"(\d+)/(\d+)", part)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise UserError(f"`{part}` names no shard; write NUMBER/COUNT, from 1/4 to 4/4 for four shards.")
    with reference_at(base) as reference:
        gate = Gate(reference, bench_for(candidate, reference.config, reference.suite.cases(), location), cache=cache)
    with replaying(gate.bench, reference.config.gate.repeats) as progress:
        path = asyncio.run(replay_shard(gate, int(match[1]), int(match[2]), out, progress))
    click.echo(f"Wrote {path}. A shard is not a verdict.")
    next_step(f"gather every shard, then `replaygate merge {out}`.")
