"""`--scheduler`: runs a command's work on an existing Dask cluster."""

import functools
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from typing import Any

import click

from replaygate.schemas.errors import UserError

_CONNECT_SECONDS = 10


def scheduler_option(command: Callable[..., None]) -> Callable[..., None]:
    """Gives the command an argument `executor`, which is None on one machine."""

    @click.option("--scheduler", metavar="ADDRESS", help="A Dask scheduler whose workers do the work.")
    @functools.wraps(command)
    def with_executor(scheduler: str | None, **rest: Any) -> None:
        if scheduler is None:
            return command(executor=None, **rest)
        with _executor_at(scheduler) as executor:
            return command(executor=executor, **rest)

    return with_executor


@contextmanager
def _executor_at(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client
    except ImportError:
        raise UserError("--scheduler needs dask.distributed; install replaygate with its `dask` extra.") from None
    try:
        client: Any = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        raise UserError(f"No Dask scheduler answers at {address}; check the address.") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=6 * _CONNECT_SECONDS)
        except TimeoutError:
            raise UserError(f"The scheduler at {address} has no workers; start one with `dask worker`.") from None
        # Not pure: two repeats of a replay look alike, and must both run.
        yield client.get_executor(pure=False)
