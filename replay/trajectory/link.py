"""The agent's line to the gate. A process plays one trial at a time, so its threads and tasks all share it."""

import os
import sys
from _thread import RLock
from typing import Any

from replaygate.replay.trajectory.protocol import LENGTH, REPLAYING, Event, Imported, decode, frame

_USUAL_SIZE = 1 << 14


class Link:
    def __init__(self, incoming: int, outgoing: int) -> None:
        self._incoming, self._outgoing = incoming, outgoing
        os.set_inheritable(incoming, False)
        os.set_inheritable(outgoing, False)
        self._lock = RLock()
        self._modules = len(sys.modules)

    def tell(self, event: Event) -> None:
        with self._lock:
            data = frame(event)
            if len(sys.modules) > self._modules:
                names = list(sys.modules)
                data, self._modules = frame(Imported(names[self._modules :])) + data, len(names)
            while data:
                data = data[os.write(self._outgoing, data) :]

    def ask(self, event: Event) -> Any:
        """Where the trial ends, no reply comes and the process is killed, so there is no exception to swallow."""
        with self._lock:
            self.tell(event)
            return self.hear()

    def hear(self) -> Any:
        """One message is under way at a time, so the first read takes nothing of another."""
        data = os.read(self._incoming, _USUAL_SIZE)
        if len(data) < LENGTH.size:
            data += read(self._incoming, LENGTH.size - len(data))
        if missing := LENGTH.size + LENGTH.unpack_from(data)[0] - len(data):
            data += read(self._incoming, missing)
        return decode(data[LENGTH.size :])


def read(descriptor: int, size: int) -> bytes:
    """Ends the process if the gate has gone."""
    data = bytearray()
    while len(data) < size:
        if not (piece := os.read(descriptor, size - len(data))):
            os._exit(0)
        data += piece
    return bytes(data)


current: Link | None = None
replaying = REPLAYING in os.environ


def to_gate() -> Link:
    if current is None:
        raise RuntimeError("a tool was called outside a replayed turn, so it was not run; call it from the agent")
    return current
