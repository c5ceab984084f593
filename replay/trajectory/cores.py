"""Keeps two processes that take turns on one core. On two, each core would sleep and lose its caches at every turn."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_CORE_FIELD = 36
"""After the command's name, in https://man7.org/linux/man-pages/man5/proc_pid_stat.5.html"""


@contextmanager
def sharing_core_with(process: int) -> Iterator[None]:
    """The one that the system has chosen for this thread. Where that cannot be done, nothing changes."""
    with ExitStack() as pinned:
        if sys.platform == "linux":
            with suppress(OSError):
                core = int(Path("/proc/thread-self/stat").read_bytes().rpartition(b")")[2].split()[_CORE_FIELD])
                pinned.callback(_free_threads_since, set(threading.enumerate()), os.sched_getaffinity(0))
                for own in (0, process):
                    pinned.callback(_allow, own, os.sched_getaffinity(own))
                    _allow(own, {core})
        yield


def _free_threads_since(before: set[threading.Thread], cores: set[int]) -> None:
    """A thread inherits the core of the one that starts it."""
    for thread in set(threading.enumerate()) - before:
        _allow(thread.native_id or 0, cores)


def _allow(process: int, cores: set[int]) -> None:
    if sys.platform == "linux":
        with suppress(OSError):
            os.sched_setaffinity(process, cores)
