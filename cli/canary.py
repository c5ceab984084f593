import asyncio
import os
import re
import shlex
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import click
import msgspec

from replaygate.cli.options import next_step, store_option
from replaygate.cli.tables import print_table
from replaygate.replay.providers.pool import ModelPool
from replaygate.replay.release.calibration import trusted_rubrics
from replaygate.replay.release.canary import Poll, Watch
from replaygate.schemas.config import Config, load_config
from replaygate.schemas.decision import EXIT_CODES
from replaygate.schemas.errors import UserError
from replaygate.schemas.printable import one_line
from replaygate.schemas.store.store import Store

_EXITS = {"promote": EXIT_CODES["pass"], "rollback": EXIT_CODES["block"], "hold": EXIT_CODES["inconclusive"]}
_HEADLINES = {"promote": ("PROMOTE", "green"), "rollback": ("ROLL BACK", "red"), "hold": ("HOLD", "yellow")}
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def _duration(_: click.Context, __: click.Parameter, text: str) -> timedelta:
    if not re.fullmatch(r"0|(\d{1,6}(\.\d+)?[smhd]){1,4}", text := text.replace(" ", "").lower()):
        raise click.BadParameter("give a number and a unit, such as 90s, 30m, 1h30m or 7d.")
    return timedelta(seconds=sum(float(n) * _SECONDS[unit] for n, unit in re.findall(r"([\d.]+)(\w)", text)))


def _moment(_: click.Context, __: click.Parameter, text: str | None) -> datetime | None:
    try:
        moment = datetime.fromisoformat(text) if text else None
    except ValueError:
        raise click.BadParameter("give a time such as 2026-10-27T09:30:00Z.") from None
    return moment and moment.replace(tzinfo=moment.tzinfo or UTC)


def _words(_: click.Context, __: click.Parameter, text: str | None) -> list[str]:
    try:
        return shlex.split(text or "")
    except ValueError as error:
        raise click.BadParameter(f"{error}; mend the quotes.") from None


@click.command()
@click.argument("version")
@click.option("--stable", metavar="VERSION", help="By default, the most common other version in the window.")
@click.option("--by", metavar="ATTRIBUTE", help="The resource attribute that holds the version: service.version.")
@click.option("--window", default="24h", callback=_duration, help="How far back to look.")
@click.option(
    "--until", metavar="TIME", callback=_moment, help="The window's end, in UTC unless it says. By default, now."
)
@click.option("--wait", default="0s", callback=_duration, help="Keep polling this long while the answer is hold.")
@click.option("--every", default="1m", callback=_duration, help="The time between those polls.")
@click.option("--on-promote", metavar="COMMAND", callback=_words, help="Run this, without a shell, on promote.")
@click.option("--on-rollback", metavar="COMMAND", callback=_words, help="Run this, without a shell, on roll back.")
@click.option("--format", "form", type=click.Choice(["table", "json"]), default="table")
@store_option
def command(
    version: str, by: str | None, on_promote: list[str], on_rollback: list[str], form: str, **watching: Any
) -> None:
    """Compare live runs of VERSION with the stable one. Exit 0: promote, 1: roll back, 3: hold."""
    config = load_config()
    if by:
        config = config.model_copy(update={"canary": config.canary.model_copy(update={"attribute": by})})
    poll = asyncio.run(_watch(config, version, **watching))
    action = poll.decision.action
    if form == "json":
        document = msgspec.to_builtins(poll.decision) | {"canary": version, "stable": poll.stable}
        click.echo(msgspec.json.encode(document))
    else:
        _print(poll, version, config)
    if words := {"promote": on_promote, "rollback": on_rollback}.get(action):
        _act(words, action, version, poll.stable)
    next_step(one_line(_advice(poll, version, config), 400))
    sys.exit(_EXITS[action])


async def _watch(
    config: Config,
    version: str,
    stable: str | None,
    location: str,
    window: timedelta,
    until: datetime | None,
    wait: timedelta,
    every: timedelta,
) -> Poll:
    deadline, models = time.monotonic() + wait.total_seconds(), ModelPool(config.replay)
    try:
        trusted = trusted_rubrics(Path(config.suite.path), config)
        watch = Watch(Store(location), config, models, trusted, version, stable)
        while True:
            poll = await watch.poll(until or datetime.now(UTC), window)
            if poll.decision.action != "hold" or (left := deadline - time.monotonic()) <= 0:
                return poll
            click.echo(one_line(f"Holding: {poll.decision.reason}.", 400), err=True)
            await asyncio.sleep(min(every.total_seconds(), left))
    finally:
        await models.close()


def _print(poll: Poll, version: str, config: Config) -> None:
    decision = poll.decision
    headline, colour = _HEADLINES[decision.action]
    click.secho(one_line(f"{headline}: {decision.reason}.", 400), fg=colour, bold=True)
    new = f"{decision.canary_conversations} conversations of {version}"
    click.echo(one_line(f"Compared {new} with {decision.stable_conversations} of {poll.stable or 'no other'}.", 400))
    rows = [
        [
            check.rubric,
            f"{check.stable:.1%}",
            f"{check.canary:.1%}",
            "" if check.rise is None else f"{check.rise:+.1%}",
            f"{check.action} (advisory)" if check.advisory else check.action,
        ]
        for check in decision.checks
    ]
    if rows:
        print_table(["check", "stable fails", "canary fails", "on the same tasks", "says"], rows)
    judge = "no judge read the answers" if config.judge.model is None else "the judge can be wrong"
    safety = "" if decision.safety_checked else "; no safety rule was checked"
    click.echo(f"Limits: live runs have no reference, so a wrong but well-formed action passes; {judge}{safety}.")


def _act(words: list[str], action: str, version: str, stable: str | None) -> None:
    """A failed command never reads as a promotion, and never hides a roll back."""
    told = {"REPLAYGATE_ACTION": action, "REPLAYGATE_CANARY": version, "REPLAYGATE_STABLE": stable or ""}
    try:
        done = subprocess.run(words, env=os.environ | told, stdout=subprocess.PIPE, text=True, errors="replace")
        click.echo(done.stdout, err=True, nl=False)
        failure = f"exited with {done.returncode}" if done.returncode else None
    except OSError as error:
        failure = f"could not be started ({error.strerror})"
    if failure:
        message = f"The command of --on-{action} {failure}; mend it, or do that step yourself."
        if action == "promote":
            raise UserError(message)
        click.echo(f"Error: {message}", err=True)


def _advice(poll: Poll, version: str, config: Config) -> str:
    if poll.decision.examples:
        run = poll.decision.examples[0][:16]
        return f"`replaygate show {run}`, then `replaygate promote {run}` to make it a case."
    if poll.decision.action == "promote":
        return "finish the rollout, and let `replaygate drift` watch it."
    if version not in poll.versions or poll.stable not in poll.versions:
        found = ", ".join(poll.versions[:5]) or "nothing"
        return f"in this window {config.canary.attribute} is {found}; check the versions, --by and --window."
    return "ask again when more runs have come in, or give --wait."
