import asyncio
from concurrent.futures import Executor
from dataclasses import replace
from pathlib import Path

import click

from replaygate.cli.candidate import bench_for, candidate_options, replaying
from replaygate.cli.cluster import scheduler_option
from replaygate.cli.options import store_option
from replaygate.cli.verdict import advisory_option, base_option, cache_option, conclude, report_option
from replaygate.replay.gate import Gate
from replaygate.replay.release.base import reference_at
from replaygate.schemas.trial import Candidate


@click.command()
@candidate_options
@report_option
@base_option
@advisory_option
@cache_option
@store_option
@scheduler_option
def command(
    candidate: Candidate,
    folder: Path | None,
    base: str | None,
    advisory: bool,
    cache: bool,
    location: str,
    executor: Executor | None,
) -> None:
    """Replay the gate set against a candidate. Exit 0: pass, 1: block, 3: inconclusive, 4: flag."""
    with reference_at(base) as reference:
        bench = bench_for(candidate, reference.config, reference.suite.cases(), location)
        gate = Gate(reference, replace(bench, executor=executor), cache=cache, advisory=advisory)
    if gate.settled:
        conclude(gate.settled, folder)
    with replaying(gate.bench, gate.bench.config.gate.repeats) as progress:
        report = asyncio.run(gate.run(progress))
    conclude(report, folder)
