"""Calls the agent's function, whatever its kind, and gets its answer as text."""

import inspect
import sys
import threading
from collections.abc import AsyncIterator, Callable
from typing import Any

from replaygate.replay.trajectory.outcomes import text_of
from replaygate.replay.trajectory.protocol import Answer

Agent = Callable[[list[dict[str, Any]]], Any]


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
        return Answer(str(answer), busy=bool(self._tasks()) or _other_threads())

    def drain(self) -> None:
        """What the agent left running would have gone on in production, so its calls count."""
        if tasks := self._tasks():
            self._run(sys.modules["asyncio"].wait(tasks))
        threading._shutdown()  # type: ignore[attr-defined]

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

    def _tasks(self) -> set[Any]:
        return sys.modules["asyncio"].all_tasks(self._loop) if self._loop else set()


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
