"""Refuses the agent's connections and child processes, so that a tool that nobody wrapped cannot act.

It is built on Python's audit hooks, which cannot be removed, and sees nothing that native code does on its own.
"""

import os
import re
import socket
import sys
from collections.abc import Sequence
from pathlib import PurePath
from traceback import walk_stack
from types import FrameType
from typing import Any, NoReturn

from replaygate.replay.trajectory import link, permission
from replaygate.replay.trajectory.hosts import is_reachable, refusal
from replaygate.replay.trajectory.imports import is_users, when_imported
from replaygate.replay.trajectory.protocol import Acting, Refused

_SENDS = frozenset({"socket.connect", "socket.sendto", "socket.sendmsg"})
_PROGRAM_ARGUMENT = {"subprocess.Popen": 0, "os.posix_spawn": 0, "os.exec": 0, "os.system": 0, "os.spawn": 1}
_CHANGE_FILES = frozenset("open os.remove os.rename os.mkdir os.rmdir os.truncate os.link os.symlink os.chmod".split())
_WATCHED = _SENDS | _CHANGE_FILES | _PROGRAM_ARGUMENT.keys() | {"os.fork", "os.forkpty"}
_DESCRIBE_THE_MACHINE = frozenset({"platform", "ctypes.util", "uuid", "distro.distro"})
"""These run `uname`, `ldconfig` and the like, on behalf of the model clients among others."""


class Guard:
    def __init__(self, hosts: Sequence[str], programs: Sequence[str]) -> None:
        self._hosts, self._programs = hosts, programs
        self._names: dict[str, set[str]] = {}
        self._fork, self._forking = os.fork, False

    def install(self) -> None:
        resolve = socket.getaddrinfo

        def remembering(host: Any, *args: Any, **kwargs: Any) -> Any:
            found = resolve(host, *args, **kwargs)
            for *_, address in found if host else ():
                self._names.setdefault(str(address[0]), set()).add(os.fsdecode(host))
            return found

        def hook(event: str, arguments: tuple[Any, ...]) -> None:
            if event in _WATCHED:
                self._check(event, arguments)

        def guard_start(module: Any) -> None:
            """Its `spawn` and `forkserver` methods raise no audit event."""
            start = module.BaseProcess.start

            def checked(process: Any) -> None:
                self._check("os.fork", ())
                start(process)

            module.BaseProcess.start = checked

        socket.getaddrinfo = remembering
        sys.addaudithook(hook)
        when_imported("multiprocessing.process", guard_start)

    def fork(self) -> int:
        """For replaygate's own use."""
        self._forking = True
        try:
            return self._fork()
        finally:
            self._forking = False

    def check_address(self, host: str, port: int | str | None) -> None:
        names = [*sorted(self._names.get(host, ())), host]
        if not permission.live_tool() and not any(is_reachable(name, port, self._hosts) for name in names):
            _refuse(refusal(names[0] if port is None else f"{names[0]}:{port}"))
        vet(f"reach {names[0]}")

    def _check(self, event: str, arguments: tuple[Any, ...]) -> None:
        if self._forking or permission.live_tool():
            return
        if event in _CHANGE_FILES:
            if event != "open" or arguments[2] & (os.O_WRONLY | os.O_RDWR):
                vet("change a file")
            return
        if event in _SENDS:
            if (address := arguments[1]) is not None and not permission.checked_request.get():
                host, port = address[:2] if isinstance(address, tuple) else (os.fsdecode(address), None)
                self.check_address(str(host), port)
            return
        program = "python"
        if event in _PROGRAM_ARGUMENT:
            program = "sh" if event == "os.system" else PurePath(os.fsdecode(arguments[_PROGRAM_ARGUMENT[event]])).name
        spellings = {program, re.sub(r"[\d.]+$", "", program)}
        if spellings.isdisjoint(self._programs) and not _describing_the_machine():
            _refuse(
                f"starting `{program}`; wrap the tool that starts it in @tool, "
                "or list it in [trajectory] allow_programs"
            )
        vet(f"start `{program}`")


def vet(deed: str) -> None:
    """For what the agent may do, but a side effect that nobody wrapped may not. Such a tool is known by its name."""
    if link.current is None or permission.live_tool():
        return
    if kind := permission.unintercepted.get():
        _refuse(f"to let the {kind} tool {deed}; put @tool on the function that does so")
    callers = {frame.f_code.co_name for frame, _ in walk_stack(sys._getframe()) if is_users(frame.f_code.co_filename)}
    if callers:
        link.current.ask(Acting(deed, sorted(callers)))


def _describing_the_machine() -> bool:
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__name__") in (__name__, "subprocess", "os"):
        frame = frame.f_back
    return frame is not None and frame.f_globals.get("__name__") in _DESCRIBE_THE_MACHINE


def _refuse(what: str) -> NoReturn:
    if link.current:
        link.current.ask(Refused(what))
    raise PermissionError(f"replay refused {what}")
