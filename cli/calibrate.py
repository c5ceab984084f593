import asyncio
import re
import sys
from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

import click
import msgspec

from replaygate.cli.candidate import bench_for, candidate_options, read_part, replaying
from replaygate.cli.cluster import scheduler_option
from replaygate.cli.main import INCONCLUSIVE
from replaygate.cli.options import next_step, store_option
from replaygate.cli.tables import print_table
from replaygate.replay.bench import Bench
from replaygate.replay.release.calibrating import Change, UnmeasuredError, calibrate
from replaygate.replay.release.calibration import CALIBRATION_FILE, save_calibration
from replaygate.replay.release.ledger import approved_baseline
from replaygate.replay.release.quarantine import quarantined
from replaygate.replay.suite import open_suite
from replaygate.schemas.calibration import Calibration, Truth
from replaygate.schemas.config import Config, load_config
from replaygate.schemas.decision import EXIT_CODES, Baseline
from replaygate.schemas.errors import UserError
from replaygate.schemas.printable import one_line
from replaygate.schemas.trial import Candidate
from replaygate.scoring.baselines import too_little
from replaygate.scoring.scorer import judge_rubrics, scoring_hash


@click.command()
@candidate_options
@click.option("--gates", type=click.IntRange(1, 1000), help="Gates of the agent against itself; [calibrate] has 10.")
@store_option
@scheduler_option
def command(candidate: Candidate, gates: int | None, location: str, executor: Executor | None) -> None:
    """Gate known benign changes and regressions, and save the error rates. Name the agent as for `baseline`."""
    config = load_config()
    if gates:
        config = config.model_copy(update={"calibrate": config.calibrate.model_copy(update={"gates": gates})})
    suite = open_suite(Path(config.suite.path))
    cases = suite.cases()
    aside = quarantined(cases, config).ids
    cases = [case for case in cases if case.id not in aside]
    baseline = approved_baseline(suite, candidate.mode)
    if baseline is None or baseline.scoring_hash != scoring_hash(config):
        _give_up(f"these settings have no baseline in {candidate.mode} mode; run `replaygate baseline` first")
    if shortfall := too_little(baseline, [case.id for case in cases], config.gate.margin):
        _give_up(shortfall[1])
    if candidate.model is None and re.match(r"\w+:", baseline.candidate.model):
        candidate = msgspec.structs.replace(candidate, model=baseline.candidate.model)
    changes = list(_known_changes(candidate, config))
    bench = replace(bench_for(candidate, config, cases, location), executor=executor)
    _require_same_agent(bench, baseline)
    try:
        with replaying(bench, config.calibrate.gates + sum(change.gates for change in changes)) as progress:
            calibration = asyncio.run(calibrate(bench, baseline, changes, progress))
    except UnmeasuredError as error:
        _give_up(str(error))
    save_calibration(suite, calibration)
    _print(calibration, sorted(judge_rubrics(config)))
    next_step(f"commit {suite.folder / CALIBRATION_FILE}; `replaygate gate` now quotes these rates.")


def _give_up(cause: str) -> NoReturn:
    click.echo(f"Not calibrated: {one_line(cause, 400)}", err=True)
    sys.exit(INCONCLUSIVE)


def _require_same_agent(bench: Bench, baseline: Baseline) -> None:
    for part in ("model", "prompt", "tools", "agent"):
        if (theirs := getattr(baseline.candidate, part)) != getattr(bench.versions, part):
            raise UserError(f"The baseline has another {part} ({theirs}); give the options that it was measured with.")


def _known_changes(current: Candidate, config: Config) -> Iterator[Change]:
    truths: tuple[Truth, Truth] = ("benign", "regression")
    for truth, changes in zip(truths, (config.calibrate.benign, config.calibrate.regressions), strict=True):
        for name, change in changes.items():
            if change.agent and current.mode == "step":
                raise UserError(f"The known change {name} names an agent; calibrate with --agent, or remove it.")
            candidate = msgspec.structs.replace(
                current,
                model=change.model or current.model,
                prompt=read_part(change.prompt) or current.prompt,
                tools=read_part(change.tools) or current.tools,
                agent=change.agent or current.agent,
                command=None if change.agent else current.command,
            )
            yield Change(name, truth, candidate, change.gates)


def _print(calibration: Calibration, judged: list[str]) -> None:
    gated = [change for change in calibration.changes if change.verdicts]
    rows = [[c.name, c.truth, *(c.verdicts.get(verdict, 0) for verdict in EXIT_CODES)] for c in gated]
    print_table(["change", "known as", *EXIT_CODES], rows)
    lines = [
        f"False blocks: {calibration.false_blocks}. Misses: {calibration.misses}. The intervals are at 95%.",
        "Floors: " + (", ".join(f"{rubric} {floor:.1%}" for rubric, floor in calibration.floors.items()) or "none"),
    ]
    if untried := [change.name for change in calibration.changes if not change.verdicts]:
        lines.append(f"Not tried, since no replay has a place for them: {', '.join(untried)}")
    if calibration.trusted:
        lines.append(f"The judge now decides on: {', '.join(calibration.trusted)}")
    if advisory := [rubric for rubric in judged if rubric not in calibration.trusted]:
        lines.append(
            f"Still advisory: {', '.join(advisory)}. To decide, a rubric must block no benign change, "
            "and catch one of [calibrate.regressions]"
        )
    for line in lines:
        click.echo(one_line(line, 400))
