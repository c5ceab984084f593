"""Calls the agent's function, whatever its kind, and gets its answer as text."""

import inspect
import sys
import time
from collections.abc import AsyncIterator, Callable
from typing import Any

from replaygate.replay.trajectory.background import leftover, other_threads, pending
from replaygate.replay.trajectory.outcomes import text_of
from replaygate.replay.trajectory.protocol import GRACE, Answer, Leftover

Agent = Callable[[list[dict[str, Any]]], Any]
_PAUSE = 0.005


class Caller:
    """For one trial. Its turns share one event loop, made if the agent is async."""

    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._loop: Any = None

    def answer(self, messages: list[dict[str, Any]]) -> Answer:
        answer = self._agent(messages)
        if not isinstance(answer, str):
            answer = _collected(answer) if inspect.isasyncgen(answer) else answer
            answer = _text(self._run(answer) if inspect.isawaitable(answer) else answer)
        return Answer(str(answer), busy=bool(pending(self._loop) or other_threads()))

    def drain(self) -> Leftover | None:
        """What the agent left running would have gone on in production, so its calls count. Gives what remains."""
        deadline, was_calm = time.monotonic() + GRACE, False
        while True:
            # Twice, since a thread that has just been given work still looks idle.
            if ((left := leftover(self._loop)) is None and was_calm) or time.monotonic() > deadline:
                return left
            was_calm = left is None
            self._run(sys.modules["asyncio"].sleep(_PAUSE)) if self._loop else time.sleep(_PAUSE)

    def close(self) -> None:
        if self._loop:
            self._loop.close()
        if events := sys.modules.get("asyncio.events"):
            vars(events)["_event_loop_policy"] = None

    def _run(self, work: Any) -> Any:
        import asyncio

        self._loop = self._loop or asyncio.new_event_loop()
        asyncio.set_event_loop(self._loop)
        return self._loop.run_until_complete(work)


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
