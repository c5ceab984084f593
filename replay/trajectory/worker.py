"""The agent's side of trajectory replay. A template process imports the agent once, and forks for trials.

So a trial starts from a clean agent, shares no cache, thread or global with another, and can be killed.
"""

import array  # noqa: F401 - `recv_fds` would import it after the snapshot, which would then never hold.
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
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import copy_context
from functools import reduce
from pathlib import Path
from typing import Any, NoReturn

import msgspec

from replaygate.replay import adapters
from replaygate.replay.trajectory import link, native, permission, telemetry, wire
from replaygate.replay.trajectory.answers import Agent, Caller
from replaygate.replay.trajectory.chance import reseeders
from replaygate.replay.trajectory.failures import lacks_recording
from replaygate.replay.trajectory.guard import Guard
from replaygate.replay.trajectory.imports import is_users
from replaygate.replay.trajectory.protocol import ORDER, Crashed, Drained, Ready, Reset, Setup, Speak, frame
from replaygate.replay.trajectory.snapshot import Snapshot, snapshot_of_process
from replaygate.replay.trajectory.tool import declarations, declared


def main(descriptor: int, setup: Setup) -> None:
    control = socket.socket(fileno=descriptor)
    control.set_inheritable(False)
    guard = Guard(setup.allow_hosts, setup.allow_programs)
    guard.install()
    permission.install()
    native.install(guard)
    wire.install(guard)
    telemetry.install()
    adapters.install()
    sys.path.insert(0, str(Path.cwd()))
    sys.argv = [setup.agent]
    inherited = _shared_descriptors()
    try:
        template = Template(setup)
    except BaseException as error:
        control.sendall(frame(Ready(problem=_describe(error))))
        return
    forkable = _shared_descriptors() <= inherited and not _has_threads(guard)
    control.sendall(frame(Ready(forkable, tools=declarations())))
    template.settle()
    _serve(control, guard, template)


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


def _serve(control: socket.socket, guard: Guard, template: "Template") -> None:
    children: dict[int, int] = {}
    try:
        while True:
            order, descriptors, _, _ = socket.recv_fds(control, ORDER.size, 2)
            if not order:
                return
            start, trial, size = ORDER.unpack(order)
            if size:
                template.settle(link.read(control.fileno(), size).decode().split())
            if not start:
                _kill(children.pop(trial))
            elif child := guard.fork():
                children[trial] = child
                for descriptor in descriptors:
                    os.close(descriptor)
            else:
                control.close()
                template.play(*descriptors)
    finally:
        for child in children.values():
            _kill(child)


def _kill(child: int) -> None:
    for kill in (os.kill, os.killpg):
        with suppress(ProcessLookupError, PermissionError):
            kill(child, signal.SIGKILL)
    with suppress(ChildProcessError):  # The agent's module may have had children reaped for it.
        os.waitpid(child, 0)


class Template:
    """The imported agent, as each trial finds it."""

    def __init__(self, setup: Setup) -> None:
        self._name, self._ours = setup.agent, set(sys.modules)
        self._agent = _load(setup.agent) if setup.import_first else None
        self._reseeders: list[Callable[[], None]] = []
        self._snapshot: Snapshot | None = None

    def settle(self, modules: Sequence[str] = ()) -> None:
        """Imports the libraries that a trial imported late, as the model clients do, so that later trials need not."""
        for name in modules:
            package = name.partition(".")[0]
            with suppress(Exception):
                spec = importlib.util.find_spec(package)
                is_library = spec and spec.origin and not (spec.has_location and is_users(spec.origin))
                if is_library and package != self._name.partition(":")[0].partition(".")[0]:
                    importlib.import_module(name)
        self._reseeders += reseeders()
        self._snapshot = None
        with suppress(Exception):  # The agent's objects may do anything when they are looked at.
            self._snapshot = snapshot_of_process(self._ours) if self._agent else None
        gc.freeze()

    def play(self, incoming: int, outgoing: int) -> NoReturn:
        """In a fork. It plays trials for as long as they leave it as it was."""
        gate = link.Link(incoming, outgoing)
        try:
            os.setpgid(0, 0)
            if not (agent := self._agent):
                agent = _load(self._name)
                self._reseeders += reseeders()
                gate.tell(Ready())
            while copy_context().run(self._trial, gate, Caller(agent)):
                gate.tell(Ready())
        except BaseException as error:
            gate.tell(Crashed(_describe(error), lacks_recording(error)))
        finally:
            os._exit(0)

    def _trial(self, gate: link.Link, caller: Caller) -> bool:
        """Whether the process is fit for another."""
        for reseed in self._reseeders:
            reseed()
        link.current, heard = gate, gate.hear()
        while isinstance(heard, Speak):
            heard = gate.ask(caller.answer(heard.messages))
        if not isinstance(heard, Reset):
            gate.tell(Drained(caller.drain()))
            return False
        link.current = None
        caller.close()
        return self._snapshot is not None and self._snapshot.still_holds()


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
