"""Settings for a process that does nothing but ingest."""

import ctypes
import gc
import itertools
import platform
import threading
import time
from functools import cache

import pyarrow as pa

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_COLLECT_SECONDS, _COLLECTIONS_PER_FULL = 20, 15


@cache
def tune_process() -> None:
    """Call it before any thread starts."""
    # Records form no cycles, so collecting whenever many have been made would only walk them in vain.
    gc.freeze()
    gc.disable()
    if platform.libc_ver()[0] == "glibc":
        # One heap for every thread and for Arrow, which keeps freed blocks: fresh pages cost more than parsing.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_MMAP_THRESHOLD, 16 * 2**20)
        mallopt(_M_TRIM_THRESHOLD, 64 * 2**20)
        pa.set_memory_pool(pa.system_memory_pool())
    threading.Thread(target=_collect, daemon=True).start()


def _collect() -> None:
    for number in itertools.count(1):
        time.sleep(_COLLECT_SECONDS)
        gc.collect(0 if number % _COLLECTIONS_PER_FULL else 2)
