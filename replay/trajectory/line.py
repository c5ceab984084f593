"""The gate's line to one process of the agent."""

import asyncio
import os
from collections.abc import Callable
from typing import Any

from replaygate.replay.trajectory import protocol
from replaygate.replay.trajectory.playback import Playback

_PIPE_SIZE = 1 << 16


class Line:
    """A pipe for each direction. Over one socket, each read would also wake the other side for nothing."""

    def __init__(self, number: int, imported: Callable[[list[str]], None]) -> None:
        self.number, self._imported = number, imported
        self.playback: Playback | None = None
        self.is_open = True
        self._loop = asyncio.get_running_loop()
        self._ending: asyncio.Future[bool] | None = None
        self._received, self._unsent = bytearray(), bytearray()
        (self._incoming, their_outgoing), (their_incoming, self._outgoing) = os.pipe(), os.pipe()
        self.far_ends = [their_incoming, their_outgoing]
        """For the process. They are to be closed here once it has them."""
        os.set_blocking(self._outgoing, False)
        self._loop.add_reader(self._incoming, self._read)

    def say(self, messages: list[dict[str, Any]]) -> None:
        self._send(protocol.Speak(messages))

    async def wind_down(self) -> None:
        await self.end_with(protocol.Proceed(), 2 * protocol.GRACE)

    async def end_with(self, event: protocol.Event, patience: float = protocol.GRACE) -> bool:
        """Whether the process is then ready for another trial."""
        if not self.is_open or self._ending:
            return False
        self._ending, timer = self._loop.create_future(), self._loop.call_later(patience, self._end, False)
        self._send(event)
        is_ready = await self._ending
        timer.cancel()
        if is_ready:
            self._ending = None
        return is_ready

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            self._loop.remove_reader(self._incoming)
            self._loop.remove_writer(self._outgoing)
            os.close(self._incoming)
            os.close(self._outgoing)

    def _read(self) -> None:
        if not (piece := os.read(self._incoming, _PIPE_SIZE)):
            self._lose("the agent's process ended without an answer")
        buffer, start = self._received, protocol.LENGTH.size
        buffer += piece
        while len(buffer) >= start and len(buffer) >= (end := start + protocol.LENGTH.unpack_from(buffer)[0]):
            try:
                event = protocol.decode(buffer[start:end])
            except ValueError:
                return self._lose("the agent wrote to a descriptor of replaygate's")
            del buffer[:end]
            if isinstance(event, protocol.Imported):
                self._imported(event.modules)
            elif self._ending and isinstance(event, protocol.Ready):
                self._end(True)
            elif self.playback and (reply := self.playback.hear(event)):
                self._send(reply)
        return None

    def _lose(self, why: str) -> None:
        self.close()
        if self._ending:
            self._end(False)
        elif self.playback:
            self.playback.crash(why)

    def _end(self, is_ready: bool) -> None:
        if self._ending and not self._ending.done():
            self._ending.set_result(is_ready)

    def _send(self, event: protocol.Event) -> None:
        if self.is_open:
            self._unsent += protocol.frame(event)
            if not self._write():
                self._loop.add_writer(self._outgoing, self._write_more)

    def _write_more(self) -> None:
        if self._write():
            self._loop.remove_writer(self._outgoing)

    def _write(self) -> bool:
        """Whether nothing is left to send. A process that does not read must not hold up the gate."""
        try:
            del self._unsent[: os.write(self._outgoing, self._unsent)]
        except BlockingIOError:
            pass
        except BrokenPipeError:  # The other pipe tells of it too.
            self._unsent.clear()
        return not self._unsent
