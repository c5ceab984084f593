"""Calls the agent's function, whatever its kind, and gets its answer as text."""

import inspect
import sys
import threading
import time
from collections.abc import AsyncIterator, Callable
from types import FrameType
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
        return Answer(str(answer), busy=bool(self._tasks() or _other_threads()))

    def drain(self) -> None:
        """What the agent left running would have gone on in production, so its calls count."""
        while tasks := self._tasks():
            self._run(sys.modules["asyncio"].wait(tasks))
        _await_daemons()
        threading._shutdown()  # type: ignore[attr-defined]
        _await_daemons()  # The others may have given them work.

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


def _other_threads() -> list[threading.Thread]:
    """Without OpenTelemetry's exporters, which call no tool."""
    threads = threading.enumerate() if threading.active_count() > 1 else []
    return [one for one in threads if one is not threading.current_thread() and not one.name.startswith("Otel")]


def _await_daemons() -> None:
    """They need never end, so it is enough that all of them wait for work."""
    while True:
        frames = sys._current_frames()
        if all(_is_idle(frames.get(thread.ident or 0)) for thread in _other_threads() if thread.daemon):
            return
        time.sleep(0.005)


def _is_idle(frame: FrameType | None) -> bool:
    """Whether it waits without a deadline, as on an empty queue, and has not been woken."""
    if frame is None or frame.f_code is not threading.Condition.wait.__code__:
        return frame is None
    names = frame.f_locals
    return names["timeout"] is None and names.get("waiter") in names["self"]._waiters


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
