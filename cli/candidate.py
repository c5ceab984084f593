"""The options that name a candidate, and what a user sees while it is replayed."""

import functools
import json
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from replaygate.cli.options import EXISTING_FILE
from replaygate.ingest.reading.shapes import read_tools
from replaygate.replay.bench import Bench, Progress, unreported
from replaygate.replay.estimate import estimate
from replaygate.replay.providers.pool import split_model
from replaygate.schemas.case import Case
from replaygate.schemas.config import Config
from replaygate.schemas.errors import UserError
from replaygate.schemas.jsontext import parsed
from replaygate.schemas.printable import one_line
from replaygate.schemas.trial import Candidate, Mode


def candidate_options(command: Callable[..., None]) -> Callable[..., None]:
    """Gives the command one argument, `candidate`."""

    @click.option("--model", metavar="PROVIDER:NAME", help="openai:NAME or anthropic:NAME. By default, as recorded.")
    @click.option("--prompt", type=EXISTING_FILE, help="A file with the system prompt.")
    @click.option("--tools", type=EXISTING_FILE, help="A JSON file with the tool definitions.")
    @click.option("--mode", type=click.Choice(["step", "trajectory"]), help="Step, unless an agent is named.")
    @click.option("--agent", metavar="MODULE:FUNCTION", help="The agent to run in trajectory mode.")
    @click.option("--agent-command", metavar="COMMAND", help="Starts an agent that gets its tools over MCP.")
    @click.option("--rehydrate", is_flag=True, help="Send real values, not stand-ins. Needs store and key.")
    @functools.wraps(command)
    def with_candidate(
        model: str | None,
        prompt: Path | None,
        tools: Path | None,
        mode: Mode | None,
        agent: str | None,
        agent_command: str | None,
        rehydrate: bool,
        **rest: Any,
    ) -> None:
        if model is not None:
            split_model(model)
        if agent and agent_command:
            raise UserError("--agent and --agent-command both name the agent; give one of them.")
        implied: Mode = "trajectory" if agent or agent_command else "step"
        if mode not in (None, implied):
            raise UserError("--mode trajectory goes with --agent or --agent-command; give both, or neither.")
        candidate = Candidate(
            mode=implied,
            model=model,
            prompt=read_part(prompt),
            tools=_read_tools(tools),
            agent=agent,
            command=agent_command,
            directory=str(Path.cwd()),
            rehydrate=rehydrate,
        )
        command(candidate=candidate, **rest)

    return with_candidate


def bench_for(candidate: Candidate, config: Config, cases: Sequence[Case], location: str) -> Bench:
    bench = Bench.of(candidate, config, cases)
    if not candidate.rehydrate:
        return bench
    from replaygate.replay.rehydration import real_values
    from replaygate.schemas.store.store import Store

    return replace(bench, real_values=real_values(Store(location), config, cases))


@contextmanager
def replaying(bench: Bench, repeats: int = 1) -> Iterator[Progress]:
    """Print the cost estimate, then show progress."""
    notes = (f"Note: {one_line(note, 300)}." for note in bench.swap.notes)
    for line in (*estimate(bench, repeats), *notes):
        click.echo(line, err=True)
    try:
        with _progress_bar() as progress:
            yield progress
    except SystemExit:
        # Its status would be taken for a verdict.
        raise UserError("A Python scorer called sys.exit; make it return or raise instead.") from None


@contextmanager
def _progress_bar() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield unreported
        return
    from rich import console, progress

    with progress.Progress(console=console.Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Replaying", total=0)
        yield lambda planned, done: bar.update(task, total=(bar.tasks[0].total or 0) + planned, advance=done)


def read_part(path: Path | None) -> str | None:
    try:
        text = path.read_text(encoding="utf-8-sig") if path else None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8; save it as UTF-8.") from None
    if text is not None and not text.strip():
        raise UserError(f"{path} is empty; fill it, or leave its option out.")
    return text


def _read_tools(path: Path | None) -> str | None:
    if (text := read_part(path)) is None:
        return None
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        raise UserError(f"{path} is not JSON ({error.msg} on line {error.lineno}); mend it.") from None
    if (tools := read_tools(text)) is None:
        raise UserError(f"{path} holds no tool definitions; give a JSON array of them.")
    for tool in tools.parts:
        if not isinstance(parsed(tool.content).get("parameters", {}), dict):
            raise UserError(f"{path}: the parameters of {tool.name} are not a JSON Schema; mend them.")
    return text
