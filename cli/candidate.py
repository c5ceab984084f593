"""The options that name a candidate, and the progress bar of a replay."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from replaygate.replay.bench import Bench, Progress, real_values
from replaygate.replay.providers.pool import split_model
from replaygate.schemas.case import Case
from replaygate.schemas.config import Config
from replaygate.schemas.errors import UserError
from replaygate.schemas.trial import Candidate

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def candidate_options(command: Callable[..., None]) -> Callable[..., None]:
    """Gives the command one argument, `candidate`."""

    @click.option("--model", metavar="PROVIDER:NAME", help="openai:NAME or anthropic:NAME. By default, as recorded.")
    @click.option("--prompt", type=_FILE, help="A file with the system prompt.")
    @click.option("--tools", type=_FILE, help="A JSON file with the tool definitions.")
    @click.option("--rehydrate", is_flag=True, help="Send real values, not stand-ins. Needs store and key.")
    @functools.wraps(command)
    def with_candidate(
        model: str | None, prompt: Path | None, tools: Path | None, rehydrate: bool, **rest: Any
    ) -> None:
        if model is not None:
            split_model(model)
        command(
            candidate=Candidate(model=model, prompt=_text(prompt), tools=_text(tools), rehydrate=rehydrate),
            **rest,
        )

    return with_candidate


def bench_for(candidate: Candidate, config: Config, cases: Sequence[Case], location: str) -> Bench:
    return Bench(candidate, config, cases, real_values(location, config, cases) if candidate.rehydrate else {})


@contextmanager
def progress_bar() -> Iterator[Progress]:
    from rich import console, progress

    stderr = console.Console(stderr=True)
    with progress.Progress(console=stderr, transient=True, disable=not stderr.is_terminal) as bar:
        task = bar.add_task("Replaying", total=0)
        yield lambda planned, done: bar.update(task, total=(bar.tasks[0].total or 0) + planned, advance=done)


def _text(path: Path | None) -> str | None:
    try:
        return path.read_text(encoding="utf-8-sig") if path else None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8; save it as UTF-8.") from None
