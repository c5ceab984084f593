"""Shows which dicts were not written to, without reading what they hold.

Up to 3.12, CPython gives a dict a new version at each change, for guards like this: https://peps.python.org/pep-0509/
"""

import ctypes
import struct
import sys
from collections.abc import Callable, Sequence
from functools import cache
from itertools import pairwise
from typing import Any

Versions = tuple[int, ...]

_VERSION = struct.Struct("=Q")
_OFFSET = object.__basicsize__ + struct.calcsize("n")
"""The version follows the object's header and the dict's length."""


def version_reader(dicts: Sequence[dict[Any, Any]]) -> Callable[[], Versions] | None:
    """None where dicts have no versions. They must be in order of `id`, and the caller keeps them alive."""
    return _reader(dicts) if has_versions() else None


def _reader(dicts: Sequence[dict[Any, Any]]) -> Callable[[], Versions]:
    places = [id(one) + _OFFSET for one in dicts]
    layout = struct.Struct("=Q" + "".join(f"{to - at - _VERSION.size}xQ" for at, to in pairwise(places)))
    memory = (ctypes.c_char * layout.size).from_address(places[0])
    return lambda: layout.unpack(memory)


@cache
def has_versions() -> bool:
    if sys.implementation.name != "cpython" or sys.version_info >= (3, 13):
        return False
    probe = {"key": 0}
    read = _reader([probe])
    before, again = read(), read()
    probe["key"] = 1
    return before == again != read()
