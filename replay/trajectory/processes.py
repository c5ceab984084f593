"""Starts, talks to and kills the processes in which a Python agent runs."""

import asyncio
import os
import socket
import subprocess
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from itertools import count
from pathlib import Path
from typing import cast

from replaygate.replay.trajectory import protocol
from replaygate.replay.trajectory.line import Line
from replaygate.replay.trajectory.playback import Playback
from replaygate.replay.trajectory.telemetry import SWITCHED_OFF
from replaygate.schemas.config.trajectory import TrajectoryConfig
from replaygate.schemas.errors import UserError
from replaygate.schemas.jsontext import dumps
from replaygate.schemas.trial import Candidate

_SHORT_TRIAL = 0.025
_OPEN_FILES = 4096
_FORKS_PER_FIRST_RESET = 3
"""What the first check of a process costs, as it copies the heap. Where that does not pay, processes are not reused."""


def agent_environment() -> dict[str, str]:
    return {**os.environ, **SWITCHED_OFF, protocol.REPLAYING: "1", "OBJC_DISABLE_INITIALIZE_FORK_SAFETY": "YES"}


def agent_directory(candidate: Candidate) -> str:
    return candidate.directory if Path(candidate.directory).is_dir() else "."


class PythonAgent:
    def __init__(self, candidate: Candidate, config: TrajectoryConfig) -> None:
        module, _, function = (candidate.agent or "").partition(":")
        if not all(name.isidentifier() for name in (*module.split("."), *function.split("."))):
            raise UserError(f"--agent {candidate.agent} is not MODULE:FUNCTION; for shop/bot.py write shop.bot:answer.")
        if not hasattr(os, "fork"):
            raise UserError("--agent needs Linux or macOS; use WSL, or --agent-command.")
        self._candidate, self._config = candidate, config
        self._template: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self._started: asyncio.Task[None] | None = None
        self._warm = asyncio.Event()
        self._imports_in_trial = False
        self._ready = protocol.Ready()
        self._trials, self._numbers = count(), count()
        self._starting = asyncio.Lock()
        self._idle: list[Line] = []
        self._forks_to_spare = 16 * _FORKS_PER_FIRST_RESET
        self._imported: set[str] = set()
        self._to_import: list[str] = []

    @asynccontextmanager
    async def conversation(self, playback: Playback) -> AsyncIterator[Line]:
        self._started = self._started or asyncio.create_task(self._start())
        await asyncio.shield(self._started)
        if self._ready.tools:
            playback.hear(self._ready)
        if next(self._trials) and not self._warm.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(self._warm.wait(), protocol.GRACE)
            self._warm.set()
        async with self._paced(), self._line_for(playback) as line:
            yield line
        # It queues again, so that several trials are played and then several scored, while that code is cached.
        async with self._starting:
            pass

    @asynccontextmanager
    async def _paced(self) -> AsyncIterator[None]:
        """Short trials take turns in one process, which stays in the CPU's caches. A longer one makes way."""
        if self._forks_to_spare <= 0:
            yield
            return
        await self._starting.acquire()
        with ExitStack() as place:
            place.callback(self._starting.release)
            place.callback(asyncio.get_running_loop().call_later(_SHORT_TRIAL, place.close).cancel)
            yield

    @asynccontextmanager
    async def _line_for(self, playback: Playback) -> AsyncIterator[Line]:
        is_new = not (self._idle and self._idle[-1].is_open)
        line = Line(next(self._numbers), self._note_imports) if is_new else self._idle.pop()
        line.playback, is_reusable = playback, False
        playback.allow(self._config.timeout + self._config.import_timeout * self._imports_in_trial)
        try:
            if is_new:
                self._order(line.number, line.far_ends)
            yield line
            line.playback = None
            self._forks_to_spare += -_FORKS_PER_FIRST_RESET if is_new else 1
            is_reusable = self._forks_to_spare > 0 and await line.end_with(protocol.Reset())
        finally:
            self._warm.set()
            line.playback = None
            if is_reusable:
                self._idle.append(line)
            else:
                self._kill(line)

    def _note_imports(self, modules: list[str]) -> None:
        self._to_import += [name for name in modules if name not in self._imported]
        self._imported.update(modules)

    def _kill(self, line: Line) -> None:
        line.close()
        self._order(line.number)

    async def close(self) -> None:
        if self._started:
            self._started.cancel()
        while self._idle:
            self._kill(self._idle.pop())
        self._stop()

    def _order(self, number: int, pipes: Sequence[int] = ()) -> None:
        """Has the template fork a process and hand it the pipes or, without any, kill it."""
        modules, self._to_import = " ".join(self._to_import).encode(), []
        try:
            if self._template:
                socket.send_fds(self._template[1], [protocol.ORDER.pack(bool(pipes), number, len(modules))], pipes)
            if self._template and modules:
                self._template[1].sendall(modules)
        finally:
            for pipe in pipes:
                os.close(pipe)

    async def _start(self) -> None:
        import resource

        # Each trial under way holds two pipes.
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < _OPEN_FILES:
            resource.setrlimit(resource.RLIMIT_NOFILE, (min(_OPEN_FILES, hard) if hard >= 0 else _OPEN_FILES, hard))
        self._ready = await self._start_template(import_first=True)
        if not self._ready.forkable:
            # Importing it left threads or open connections, which a fork would lose or share.
            self._stop()
            self._imports_in_trial = True
            await self._start_template(import_first=False)

    async def _start_template(self, import_first: bool) -> protocol.Ready:
        config, agent = self._config, self._candidate.agent or ""
        setup = protocol.Setup(agent, config.allow_hosts, config.allow_programs, import_first)
        control, theirs = socket.socketpair()
        output = sys.__stderr__ if config.show_output else subprocess.DEVNULL
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "replaygate.replay.trajectory.worker", str(theirs.fileno()), dumps(setup)],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=agent_directory(self._candidate),
                env=agent_environment(),
                start_new_session=True,
            )
        self._template = process, control
        control.setblocking(False)
        try:
            received = await asyncio.wait_for(_readiness(control), config.import_timeout)
        except TimeoutError:
            process.kill()
            received = protocol.Ready(problem=f"it took over {config.import_timeout:g} s ([trajectory] import_timeout)")
        control.setblocking(True)
        if received.problem:
            cause = " ".join(received.problem.split())
            raise UserError(f"--agent {agent} must be a function that takes the messages, but did not load: {cause}")
        return received

    def _stop(self) -> None:
        if self._template:
            (process, control), self._template = self._template, None
            control.close()
            try:
                process.wait(protocol.GRACE)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()


async def _readiness(control: socket.socket) -> protocol.Ready:
    data, start = b"", protocol.LENGTH.size
    while len(data) < start or len(data) < start + protocol.LENGTH.unpack_from(data)[0]:
        if not (piece := await asyncio.get_running_loop().sock_recv(control, 65536)):
            return protocol.Ready(problem="its process ended; set [trajectory] show_output = true to see why")
        data += piece
    return cast(protocol.Ready, protocol.decode(data[start:]))
