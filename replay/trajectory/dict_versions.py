"""Shows that dicts were not written to, without reading what they hold.

Up to 3.12, CPython gives a dict a new version at each change, for guards like this one: https://peps.python.org/pep-0509/
"""

import ctypes
import struct
import sys
from collections.abc import Callable, Sequence
from functools import cache
from itertools import pairwise
from typing import Any

_VERSION = struct.Struct("=Q")
_OFFSET = object.__basicsize__ + struct.calcsize("n")
"""The version follows the object's header and the dict's length."""


def watch(dicts: Sequence[dict[Any, Any]]) -> Callable[[], bool]:
    """A function that says whether they are all sure to be untouched since now. The caller keeps them alive."""
    return _watch(dicts) if _has_versions() else lambda: False


def _watch(dicts: Sequence[dict[Any, Any]]) -> Callable[[], bool]:
    places = sorted({id(one) + _OFFSET for one in dicts})
    layout = struct.Struct("=Q" + "".join(f"{to - at - _VERSION.size}xQ" for at, to in pairwise(places)))
    memory = (ctypes.c_char * layout.size).from_address(places[0])
    versions = layout.unpack(memory)
    return lambda: layout.unpack(memory) == versions


@cache
def _has_versions() -> bool:
    if sys.implementation.name != "cpython" or sys.version_info >= (3, 13):
        return False
    probe = {"key": 0}
    is_untouched = _watch([probe])
    before, probe["key"] = is_untouched(), 1
    return before and not is_untouched()
