"""Starts, talks to and kills the processes in which a Python agent runs."""

import asyncio
import os
import socket
import subprocess
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any, cast

from replaygate.replay.trajectory import protocol
from replaygate.replay.trajectory.playback import Playback
from replaygate.replay.trajectory.telemetry import SWITCHED_OFF
from replaygate.schemas.config.trajectory import TrajectoryConfig
from replaygate.schemas.errors import UserError
from replaygate.schemas.jsontext import dumps
from replaygate.schemas.trial import Candidate

_GRACE = 2.0
"""Seconds for work that the agent left running, and for the first trial to show which libraries it imports late."""
_SHORT_TRIAL, _SHORT_TRIALS_AT_ONCE = 0.05, 2
_FORKS_PER_FIRST_RESET = 3
"""What the first check of a process costs, as it copies the heap. Where that does not pay, processes are not reused."""


def agent_environment() -> dict[str, str]:
    return {**os.environ, **SWITCHED_OFF, protocol.REPLAYING: "1", "OBJC_DISABLE_INITIALIZE_FORK_SAFETY": "YES"}


def agent_directory(candidate: Candidate) -> str:
    return candidate.directory if Path(candidate.directory).is_dir() else "."


class Line(asyncio.BufferedProtocol):
    """To one process of the agent."""

    _space = memoryview(bytearray(1 << 16))

    def __init__(self, number: int, imported: Callable[[list[str]], None]) -> None:
        self.number, self._imported, self._buffer = number, imported, bytearray()
        self.playback: Playback | None = None
        self.transport: asyncio.Transport | None = None
        self._ending: asyncio.Future[bool] | None = None

    def connection_made(self, transport: Any) -> None:
        self.transport = transport

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._space

    def buffer_updated(self, nbytes: int) -> None:
        buffer, start = self._buffer, protocol.LENGTH.size
        buffer += self._space[:nbytes]
        while len(buffer) >= start and len(buffer) >= (end := start + protocol.LENGTH.unpack_from(buffer)[0]):
            event = protocol.decode(buffer[start:end])
            del buffer[:end]
            if isinstance(event, protocol.Imported):
                self._imported(event.modules)
            elif self._ending and isinstance(event, protocol.Ready):
                self._end(True)
            elif self.playback and (reply := self.playback.hear(event)):
                self._send(reply)

    def connection_lost(self, error: Exception | None) -> None:
        self.transport = None
        if self._ending:
            self._end(False)
        elif self.playback:
            self.playback.crash("the agent's process ended without an answer")

    def say(self, messages: list[dict[str, Any]]) -> None:
        self._send(protocol.Speak(messages))

    async def wind_down(self) -> None:
        await self.end_with(protocol.Proceed())

    async def end_with(self, event: protocol.Event) -> bool:
        """Whether the process is then ready for another trial."""
        if not self.transport or self._ending:
            return False
        loop = asyncio.get_running_loop()
        self._ending, timer = loop.create_future(), loop.call_later(_GRACE, self._end, False)
        self._send(event)
        is_ready = await self._ending
        timer.cancel()
        if is_ready:
            self._ending = None
        return is_ready

    def _end(self, is_ready: bool) -> None:
        if self._ending and not self._ending.done():
            self._ending.set_result(is_ready)

    def _send(self, event: protocol.Event) -> None:
        if self.transport:
            self.transport.write(protocol.frame(event))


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
        self._trials, self._numbers = count(), count()
        self._starting = asyncio.Semaphore(_SHORT_TRIALS_AT_ONCE)
        self._idle: list[Line] = []
        self._forks_to_spare = 16 * _FORKS_PER_FIRST_RESET
        self._imported: set[str] = set()
        self._to_import: list[str] = []

    @asynccontextmanager
    async def conversation(self, playback: Playback) -> AsyncIterator[Line]:
        self._started = self._started or asyncio.create_task(self._start())
        await asyncio.shield(self._started)
        if next(self._trials) and not self._warm.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(self._warm.wait(), _GRACE)
            self._warm.set()
        async with self._paced(), self._line_for(playback) as line:
            yield line

    @asynccontextmanager
    async def _paced(self) -> AsyncIterator[None]:
        """Short trials take turns in a few processes, which stay in the CPU's caches. A longer one makes way."""
        with ExitStack() as place:
            if self._forks_to_spare > 0:
                await self._starting.acquire()
                place.callback(self._starting.release)
                place.callback(asyncio.get_running_loop().call_later(_SHORT_TRIAL, place.close).cancel)
            yield

    @asynccontextmanager
    async def _line_for(self, playback: Playback) -> AsyncIterator[Line]:
        is_new = not (self._idle and self._idle[-1].transport)
        line = Line(next(self._numbers), self._note_imports) if is_new else self._idle.pop()
        line.playback, is_reusable = playback, False
        playback.allow(self._config.timeout + self._config.import_timeout * self._imports_in_trial)
        try:
            if is_new:
                ours, theirs = socket.socketpair()
                with theirs:
                    self._order(line.number, theirs)
                await asyncio.get_running_loop().create_connection(lambda: line, sock=ours)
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
        self._order(line.number, None)
        if line.transport:
            line.transport.abort()

    async def close(self) -> None:
        if self._started:
            self._started.cancel()
        while self._idle:
            self._kill(self._idle.pop())
        self._stop()

    def _order(self, number: int, line: socket.socket | None) -> None:
        """Has the template fork a process for the line or, without one, kill it."""
        if self._template is None:
            return
        modules, self._to_import = " ".join(self._to_import).encode(), []
        order = protocol.ORDER.pack(line is not None, number, len(modules))
        socket.send_fds(self._template[1], [order], [line.fileno()] if line else [])
        if modules:
            self._template[1].sendall(modules)

    async def _start(self) -> None:
        if not (await self._start_template(import_first=True)).forkable:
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
                process.wait(_GRACE)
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
