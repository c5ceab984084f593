"""An agent in any language: a command that is started for each turn, and gets its tools over MCP."""

import asyncio
import os
import shlex
import shutil
import signal
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from subprocess import PIPE
from typing import Any

from replaygate.replay.trajectory import protocol
from replaygate.replay.trajectory.hosts import address_of, reachable, refusal
from replaygate.replay.trajectory.playback import Playback
from replaygate.replay.trajectory.processes import agent_directory, agent_environment
from replaygate.schemas.case import Case
from replaygate.schemas.config import Config
from replaygate.schemas.errors import UserError
from replaygate.schemas.jsontext import dumps
from replaygate.schemas.trial import Candidate

_LONGEST_OUTPUT = 16 << 20
_NO_EXPORT = {f"OTEL_{signal}_EXPORTER": "none" for signal in ("TRACES", "LOGS", "METRICS")} | {
    "OTEL_SDK_DISABLED": "true"
}


class CommandAgent:
    def __init__(self, candidate: Candidate, config: Config, cases: Sequence[Case]) -> None:
        try:
            from replaygate.replay.trajectory.mcp_server import ToolServer
        except ModuleNotFoundError:
            raise UserError("--agent-command needs the MCP SDK; install replaygate[mcp].") from None
        try:
            self._words = shlex.split(candidate.command or "") or [""]
        except ValueError as error:
            raise UserError(f"--agent-command cannot be split into words: {error}; check its quotes.") from None
        self._directory, self._config = agent_directory(candidate), config.trajectory
        if not (shutil.which(self._words[0]) or shutil.which(Path(self._directory, self._words[0]).absolute())):
            raise UserError(f"--agent-command: no program `{self._words[0]}` was found; no shell reads the command.")
        if live := [name for name, tool in config.tools.items() if tool.live]:
            raise UserError(
                f"Under --agent-command replaygate has no {live[0]} to run; drop `live` from [tools.{live[0]}], "
                "and let the agent run that tool itself."
            )
        self._server = ToolServer(cases, config)

    @asynccontextmanager
    async def conversation(self, playback: Playback) -> AsyncIterator["Command"]:
        async def refuse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            with suppress(IndexError, ValueError, ConnectionError):
                target = (await reader.readline()).decode(errors="replace").split()[1]
                address = "{}:{}".format(*address_of(target))
                playback.hear(protocol.Refused(refusal(address, "take the tool that opens it from REPLAYGATE_MCP_URL")))
            writer.close()

        async with self._server.serving(playback) as url, await asyncio.start_server(refuse, "127.0.0.1") as proxy:
            direct = ",".join(host.removeprefix("*") for host in ("127.0.0.1", *reachable(self._config.allow_hosts)))
            proxies = dict.fromkeys(
                ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"), f"http://127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
            ) | {"NO_PROXY": direct}
            environment = {
                **agent_environment(),
                **_NO_EXPORT,
                **proxies,
                **{name.lower(): value for name, value in proxies.items()},
                "NODE_USE_ENV_PROXY": "1",
                "REPLAYGATE_MCP_URL": f"{url}/mcp",
                "OPENAI_BASE_URL": f"{url}/openai",
                "ANTHROPIC_BASE_URL": f"{url}/anthropic",
            }
            stderr = sys.__stderr__ if self._config.show_output else PIPE
            command = Command(playback, self._words, cwd=self._directory, env=environment, stderr=stderr)
            try:
                yield command
            finally:
                await command.stop()

    async def close(self) -> None:
        await self._server.close()


class Command:
    def __init__(self, playback: Playback, words: list[str], **options: Any) -> None:
        self._playback, self._words, self._options = playback, words, options
        self._turn: asyncio.Task[None] | None = None

    def say(self, messages: list[dict[str, Any]]) -> None:
        self._turn = asyncio.create_task(self._run(dumps(messages).encode()))

    async def wind_down(self) -> None:
        """The command has exited."""

    async def stop(self) -> None:
        if self._turn:
            self._turn.cancel()
            await asyncio.wait([self._turn])

    async def _run(self, messages: bytes) -> None:
        try:
            process = await asyncio.create_subprocess_exec(
                *self._words, stdin=PIPE, stdout=PIPE, start_new_session=True, **self._options
            )
        except OSError as error:
            self._playback.fail(UserError(f"--agent-command did not start: {error.strerror}."))
            return
        try:
            assert process.stdin
            process.stdin.write(messages + b"\n")
            process.stdin.close()
            output, errors = await asyncio.gather(_text_of(process.stdout), _text_of(process.stderr))
            status = await process.wait()
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL) if hasattr(os, "killpg") else process.kill()
            await process.wait()
        last = errors.rpartition("\n")[2]
        why = f"the command exited with status {status}{': ' if last else ''}{last}"
        self._playback.hear(protocol.Crashed(why) if status else protocol.Answer(output))


async def _text_of(stream: asyncio.StreamReader | None) -> str:
    """The end of it, so that a command that prints without end cannot fill the memory."""
    kept = bytearray()
    while stream and (piece := await stream.read(1 << 16)):
        kept += piece
        del kept[:-_LONGEST_OUTPUT]
    return kept.decode(errors="replace").strip()
