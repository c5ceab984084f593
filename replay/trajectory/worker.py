"""The agent's side of trajectory replay. A template process imports the agent once, and forks for each trial.

So a trial starts from a clean agent, shares no cache, thread or global with another, and can be killed.
"""

import gc
import importlib
import inspect
import os
import signal
import socket
import stat
import sys
import threading
import traceback
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Any, NoReturn

import msgspec

from replaygate.replay import adapters
from replaygate.replay.trajectory import link, native, telemetry, wire
from replaygate.replay.trajectory.guard import Guard
from replaygate.replay.trajectory.imports import is_users
from replaygate.replay.trajectory.outcomes import text_of
from replaygate.replay.trajectory.protocol import ORDER, Answer, Crashed, Ready, Setup, Speak, frame
from replaygate.replay.trajectory.tool import declared

Agent = Callable[[list[dict[str, Any]]], Any]


def main(descriptor: int, setup: Setup) -> None:
    control = socket.socket(fileno=descriptor)
    control.set_inheritable(False)
    guard = Guard(setup.allow_hosts, setup.allow_programs)
    guard.install()
    native.install(guard)
    wire.install(guard)
    telemetry.install()
    adapters.install()
    sys.path.insert(0, str(Path.cwd()))
    sys.argv = [setup.agent]
    agent, inherited = None, _shared_descriptors()
    try:
        agent = _load(setup.agent) if setup.import_first else None
    except BaseException as error:
        control.sendall(frame(Ready(problem=_describe(error))))
        return
    control.sendall(frame(Ready(forkable=_shared_descriptors() <= inherited and not _has_threads(guard))))
    gc.freeze()
    _serve(control, guard, agent, setup.agent)


def _load(name: str) -> Agent:
    module, _, function = name.partition(":")
    agent: Any = reduce(getattr, function.split("."), importlib.import_module(module))
    inspect.signature(agent).bind([])
    for tool in declared.values():
        tool.read_result  # noqa: B018 - worked out once, and not in each fork.
    return agent  # type: ignore[no-any-return]


def _shared_descriptors() -> set[int]:
    """Sockets, pipes and files open for reading: forks would take each other's bytes."""
    import fcntl

    shared = set()
    for descriptor in (int(entry.name) for entry in Path("/dev/fd").iterdir()):
        with suppress(OSError):
            write_only = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_WRONLY
            if not write_only and not stat.S_ISCHR(os.fstat(descriptor).st_mode):
                shared.add(descriptor)
    return shared


def _has_threads(guard: Guard) -> bool:
    """Threads that a fork would lose. OpenTelemetry restarts its own, and BLAS stops its own at the first fork."""
    if (child := guard.fork()) == 0:
        os._exit(0)
    os.waitpid(child, 0)
    native = Path("/proc/self/task")
    count = len(list(native.iterdir())) if native.exists() else threading.active_count()
    return count - sum(thread.name.startswith("Otel") for thread in threading.enumerate()) > 1


def _serve(control: socket.socket, guard: Guard, agent: Agent | None, name: str) -> None:
    children: dict[int, int] = {}
    try:
        while True:
            order, descriptors, _, _ = socket.recv_fds(control, ORDER.size, 1)
            if not order:
                return
            start, trial, size = ORDER.unpack(order)
            if size:
                _preload(link.read(control.fileno(), size).decode().split(), name.partition(":")[0].partition(".")[0])
            if not start:
                _kill(children.pop(trial))
            elif child := guard.fork():
                children[trial] = child
                os.close(descriptors[0])
            else:
                control.close()
                _play(descriptors[0], agent, name)
    finally:
        for child in children.values():
            _kill(child)


def _kill(child: int) -> None:
    for kill in (os.kill, os.killpg):
        with suppress(ProcessLookupError, PermissionError):
            kill(child, signal.SIGKILL)
    with suppress(ChildProcessError):  # The agent's module may have had children reaped for it.
        os.waitpid(child, 0)


def _preload(modules: list[str], own_package: str) -> None:
    """Libraries that a trial imported late, as the model clients do, so that later trials need not."""
    for name in modules:
        package = name.partition(".")[0]
        with suppress(Exception):
            spec = importlib.util.find_spec(package)
            if package != own_package and spec and not (spec.origin and spec.has_location and is_users(spec.origin)):
                importlib.import_module(name)
    gc.freeze()


def _play(descriptor: int, agent: Agent | None, name: str) -> NoReturn:
    gate = link.Link(descriptor)
    try:
        os.setpgid(0, 0)
        os.set_inheritable(descriptor, False)
        if agent is None:
            agent = _load(name)
            gate.tell(Ready())
        link.current, loop = gate, _Loop()
        heard = gate.hear()
        while isinstance(heard, Speak):
            answer = agent(heard.messages)
            answer = _collected(answer) if inspect.isasyncgen(answer) else answer
            text = _text(loop.run(answer) if inspect.isawaitable(answer) else answer)
            heard = gate.ask(Answer(text, busy=bool(loop.tasks()) or _other_threads()))
        # What the agent left running would have gone on in production, so its calls count.
        loop.drain()
        threading._shutdown()  # type: ignore[attr-defined]
    except BaseException as error:
        gate.tell(Crashed(_describe(error)))
    finally:
        os._exit(0)


class _Loop:
    """One event loop for all turns, made if the agent is async."""

    def __init__(self) -> None:
        self._loop: Any = None

    def run(self, work: Any) -> Any:
        import asyncio

        self._loop = self._loop or asyncio.new_event_loop()
        asyncio.set_event_loop(self._loop)
        return self._loop.run_until_complete(work)

    def tasks(self) -> set[Any]:
        return sys.modules["asyncio"].all_tasks(self._loop) if self._loop else set()

    def drain(self) -> None:
        if tasks := self.tasks():
            self.run(sys.modules["asyncio"].wait(tasks))


def _other_threads() -> bool:
    return threading.active_count() > 1 and sum(not thread.daemon for thread in threading.enumerate()) > 1


async def _collected(pieces: AsyncIterator[Any]) -> str:
    return "".join([_text(piece) async for piece in pieces])


def _text(answer: Any) -> str:
    """The answer may be a text, an assistant's message, or structured output."""
    if inspect.isgenerator(answer):
        return "".join(map(_text, answer))
    if isinstance(answer, dict) and answer.get("role") == "assistant":
        answer = answer.get("content")
    elif isinstance(getattr(answer, "content", None), str):
        answer = answer.content
    return "" if answer is None else text_of(answer)


def _describe(error: BaseException) -> str:
    """The exception, and the innermost line of the user's own code."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    places = [
        f" ({os.path.relpath(name)}:{line})"
        for stack, line in traceback.walk_tb(error.__traceback__)
        if is_users(name := stack.f_code.co_filename) and Path(name).is_absolute()
    ]
    return f"{type(error).__name__}: {error}{places[-1] if places else ''}".encode(errors="replace").decode()


if __name__ == "__main__":
    with suppress(ConnectionError):  # The gate has gone.
        main(int(sys.argv[1]), msgspec.json.decode(sys.argv[2], type=Setup))
    os._exit(0)  # Without the agent's exit handlers, which may flush or send.
