"""Tells, from their stacks, whether the threads, tasks and timers that outlive an answer may still call a tool."""

import inspect
import linecache
import re
import sys
import threading
from collections.abc import Iterator
from functools import partial
from types import FrameType, ModuleType
from typing import Any

from replaygate.replay.trajectory.imports import is_users
from replaygate.replay.trajectory.protocol import Leftover

_WAITS = re.compile(r"\b(?:sleep|wait|get)\(")
_INERT = {"builtins", "datetime", "time", "threading", "_thread", "queue", "_queue", "logging", "asyncio"}


def other_threads() -> list[threading.Thread]:
    """Without OpenTelemetry's exporters, which call no tool."""
    threads = threading.enumerate() if threading.active_count() > 1 else []
    return [one for one in threads if one is not threading.current_thread() and not one.name.startswith("Otel")]


def pending(loop: Any) -> list[Any]:
    """An event loop's tasks, and the callbacks that it has yet to run and that are the agent's own."""
    if loop is None:
        return []
    handles = (*getattr(loop, "_ready", ()), *getattr(loop, "_scheduled", ()))
    callbacks = [one for one in handles if not one.cancelled() and any(map(_is_agents, (one._callback, *one._args)))]
    return [*sys.modules["asyncio"].all_tasks(loop), *callbacks]


def leftover(loop: Any) -> Leftover | None:
    """`work` is on its way to an end; a `loop`, as any library's code may be, need have none."""
    tops = sys._current_frames()
    threads = (_of_thread(thread, tops[thread.ident]) for thread in other_threads() if thread.ident in tops)
    return _most({*threads, _of_loop(loop)})


def _most(found: set[Leftover | None]) -> Leftover | None:
    return "work" if "work" in found else "loop" if "loop" in found else None


def _of_thread(thread: threading.Thread, top: FrameType) -> Leftover | None:
    frames = [top]
    while outer := frames[-1].f_back:
        frames.append(outer)
    if top.f_code.co_name == "select" and frames[1].f_code.co_name == "_run_once":  # An event loop that waits.
        loop = frames[1].f_locals["self"]
        return "loop" if loop._ready else _of_loop(loop)
    if top.f_code is threading.Condition.wait.__code__:
        names = top.f_locals
        is_waiting = names.get("waiter") in names["self"]._waiters
        if is_waiting and names["timeout"] is None:
            return None  # Only other work can wake it.
    else:
        is_waiting = bool(_WAITS.search(linecache.getline(top.f_code.co_filename, top.f_lineno)))
    if isinstance(thread, threading.Timer) and is_waiting:
        return None if _is_librarys(thread.function) else "work"
    return _of_stack(frames, is_waiting)


def _of_loop(loop: Any) -> Leftover | None:
    return _most({_of_task(one) if hasattr(one, "get_coro") else _of_callback(one._callback) for one in pending(loop)})


def _of_callback(callback: Any) -> Leftover:
    """One that names itself may schedule itself for ever."""
    code = getattr(callback, "__code__", None) if _is_agents(callback) else None
    return "loop" if code and code.co_name in (*code.co_names, *code.co_freevars) else "work"


def _of_task(task: Any) -> Leftover | None:
    frames, awaited = [], task.get_coro()
    while frame := getattr(awaited, "cr_frame", None):
        frames.append(frame)
        awaited = awaited.cr_await
    future = getattr(task, "_fut_waiter", None)
    is_pausing = bool(frames) and frames[-1].f_globals["__name__"] in ("asyncio.tasks", "asyncio.queues")
    return _of_stack(frames, is_pausing and future is not None and not future.done())


def _of_stack(frames: list[FrameType], is_waiting: bool) -> Leftover | None:
    """A loop that waits, and has nothing of the agent's at hand, is a heartbeat or a library's poller."""
    own = [frame for frame in frames if is_users(frame.f_code.co_filename)]
    if own and not any(map(_is_endless, own)):
        return "work"
    if is_waiting and all(_is_inert(value) for frame in own for value in _at_hand(frame)):
        return None
    return "loop"


def _is_endless(frame: FrameType) -> bool:
    """Whether it is inside a `while` loop, going by indentation. A `for` loop is taken to end."""
    depth = sys.maxsize
    for number in range(frame.f_lineno, frame.f_code.co_firstlineno, -1):
        line = linecache.getline(frame.f_code.co_filename, number)
        if (text := line.lstrip()) and not text.startswith("#") and (indent := len(line) - len(text)) < depth:
            if text.startswith("while "):
                return True
            depth = indent
    return False


def _at_hand(frame: FrameType) -> Iterator[Any]:
    yield from frame.f_locals.values()
    yield from (frame.f_globals[name] for name in frame.f_code.co_names if name in frame.f_globals)


def _is_inert(value: Any) -> bool:
    """Whether it neither is the agent's code nor holds work for it."""
    if isinstance(value, ModuleType):
        return not is_users(getattr(value, "__file__", None) or "<frozen")
    module = getattr(value, "__module__", None) if callable(value) else type(value).__module__
    if (module or "builtins").partition(".")[0] not in _INERT:
        return False
    return not (value if isinstance(value, list | tuple | dict | set) else hasattr(value, "qsize") and value.qsize())


def _is_agents(value: Any) -> bool:
    """Whether it is a function or coroutine of the agent's, perhaps under a decorator such as `@tool`."""
    if isinstance(value, partial):
        return any(map(_is_agents, (value.func, *value.args)))
    code = getattr(value, "cr_code", None) or getattr(inspect.unwrap(value), "__code__", None)
    return code is not None and is_users(code.co_filename)


def _is_librarys(function: Any) -> bool:
    module = sys.modules.get(getattr(function, "__module__", None) or "")
    return "-packages" in (getattr(module, "__file__", None) or "")
