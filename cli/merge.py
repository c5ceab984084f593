from pathlib import Path

import click

from replaygate.cli.verdict import advisory_option, base_option, conclude, report_option
from replaygate.replay.bench import Bench
from replaygate.replay.gate import Gate
from replaygate.replay.release.base import reference_at
from replaygate.replay.shards import merged, read_shards
from replaygate.schemas.trial import Candidate


@click.command()
@click.argument("paths", nargs=-1, required=True, type=click.Path(path_type=Path))
@report_option
@base_option
@advisory_option
def command(paths: tuple[Path, ...], folder: Path | None, base: str | None, advisory: bool) -> None:
    """Give one verdict on the shards in PATHS, with the exit codes of `gate`. A missing shard is inconclusive."""
    shards = read_shards(paths)
    with reference_at(base) as reference:
        candidate = shards[0].candidate if shards else Candidate()
        bench = Bench.of(candidate, reference.config, reference.suite.cases())
        gate = Gate(reference, bench, advisory=advisory)
    conclude(merged(gate, shards), folder)
