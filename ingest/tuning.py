"""Settings for a process that does nothing but ingest."""

import ctypes
import gc
import platform

import pyarrow as pa

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def tune_process() -> None:
    """Call it before any thread starts."""
    # Records form no cycles, so frequent collections would only walk them in vain.
    gc.freeze()
    gc.set_threshold(100_000, 20, 20)
    if platform.libc_ver()[0] == "glibc":
        # One heap for every thread and for Arrow, which keeps freed blocks: fresh pages cost more than parsing.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_MMAP_THRESHOLD, 16 * 2**20)
        mallopt(_M_TRIM_THRESHOLD, 64 * 2**20)
        pa.set_memory_pool(pa.system_memory_pool())
