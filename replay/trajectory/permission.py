"""The stretches of the agent's work in which the guard stands aside, or is stricter."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

from replaygate.replay.trajectory.imports import when_imported

checked_request: ContextVar[bool] = ContextVar("checked_request", default=False)
"""An HTTP request is being sent whose URL is allowed, so it may go through a proxy."""
unintercepted: ContextVar[str | None] = ContextVar("unintercepted", default=None)
"""A framework is running a tool of this kind, which no recording answers. It is held to a side effect's limits."""
_working_for: ContextVar[str | None] = ContextVar("working_for", default=None)
_running: list[str] = []


def live_tool() -> str | None:
    """The live tool whose work this is. A thread or task that it left behind is guarded again once it has returned."""
    return name if (name := _working_for.get()) in _running else None


@contextmanager
def running_live(name: str) -> Iterator[None]:
    token = _working_for.set(name)
    _running.append(name)
    try:
        yield
    finally:
        _running.remove(name)
        _working_for.reset(token)


def install() -> None:
    """Tasks inherit a live tool's permission. This hands it to the tool's threads and its jobs in pools too."""
    start = threading.Thread.start

    def start_for_tool(self: Any) -> None:
        if name := live_tool():
            self.run = partial(_work_for, name, self.run)
        start(self)

    def hand_to_jobs(module: Any) -> None:
        submit = module.ThreadPoolExecutor.submit

        def submit_for_tool(pool: Any, job: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
            # Also for no tool, since the pool's thread may have been started by one.
            return submit(pool, _work_for, live_tool(), partial(job, *args, **kwargs))

        module.ThreadPoolExecutor.submit = submit_for_tool

    threading.Thread.start = start_for_tool  # type: ignore[method-assign]
    when_imported("concurrent.futures.thread", hand_to_jobs)


def _work_for(name: str | None, work: Callable[[], Any]) -> Any:
    _working_for.set(name)
    return work()
