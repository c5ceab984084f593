"""Shows that a trial left nothing behind, so that its process may play another and save a fork.

If each object that was there refers to what it referred to, then nothing that the trial made can be reached.
"""

import _thread
import gc
import os
import sys
import threading
import types
from collections.abc import Container, Iterable, Iterator
from itertools import chain, compress, islice
from operator import is_, ne
from typing import Any

from replaygate.replay.trajectory.dict_versions import has_versions, version_reader
from replaygate.replay.trajectory.imports import is_users

_MOST_OBJECTS, _MOST_REFERENCES = 50_000, 150_000
"""Comparing more takes longer than a fork."""
_DICTS_TOGETHER = 128
_ATOMS = frozenset({str, bytes, int, float, bool, type(None), types.CodeType})
_FIXED = (tuple, frozenset, type, types.ModuleType, types.BuiltinFunctionType, types.MethodType, types.GenericAlias)
_FIXED_MEMBERS = (property, classmethod, staticmethod)
_NATIVE = (types.WrapperDescriptorType, types.MethodDescriptorType)
_TRANSPARENT = frozenset(
    """object type module function cell method builtin_function_or_method method-wrapper classmethod staticmethod
    property getset_descriptor member_descriptor method_descriptor wrapper_descriptor _tuplegetter dict list set
    frozenset tuple str int float mappingproxy OrderedDict defaultdict deque partial _lru_cache_wrapper _lru_list_elem
    SimpleNamespace GenericAlias UnionType Pattern range date datetime timedelta timezone tzinfo Decimal lock RLock
    ContextVar Random""".split()
)
"""Native types that hide nothing from the garbage collector. Each trial has a context and a seed of its own."""


class _Dicts:
    """A few, so that one that was written to is soon found among them."""

    def __init__(self, dicts: list[dict[Any, Any]]) -> None:
        self._dicts, self._copies = dicts, [one.copy() for one in dicts]
        self._read_versions = version_reader(dicts)
        self._versions = self._read_versions() if self._read_versions else ()

    def match(self) -> bool:
        if not self._read_versions:
            return self._dicts == self._copies
        if (versions := self._read_versions()) == self._versions:
            return True
        is_written = list(map(ne, versions, self._versions))
        written = zip(compress(self._dicts, is_written), compress(self._copies, is_written), strict=True)
        return all(_are_same([*now, *now.values()], [*before, *before.values()]) for now, before in written)


class Snapshot:
    def __init__(self, objects: list[Any], own: Iterable[Any] = ()) -> None:
        """The agent's own objects are compared by identity: `==` overlooks order, and what an equal object hides."""
        self._own = [one for one in own if _may_change(one) and not (type(one) is dict and has_versions())]
        self._own_dicts = [one for one in self._own if issubclass(type(one), dict)]
        self._own_references = self._references()
        dicts = sorted((one for one in objects if type(one) is dict), key=id)
        self._dicts = [_Dicts(dicts[at : at + _DICTS_TOGETHER]) for at in range(0, len(dicts), _DICTS_TOGETHER)]
        plain = [one for one in objects if type(one) in (list, set, bytearray)]
        derived = [dict.items(one) for one in objects if issubclass(type(one), dict) and type(one) is not dict]
        self._containers = [*plain, *derived]
        self._copies = [*(one.copy() for one in plain), *(dict(items).items() for items in derived)]
        self._others = [one for one in objects if type(one) not in (dict, list, set, bytearray) and _may_change(one)]
        self._rest = self._beside_containers()
        self.size = sum(map(len, [*dicts, *self._containers])) + len(self._rest[0])

    def still_holds(self) -> bool:
        return self._matches() or (gc.collect() > 0 and self._matches())  # Weak references may point at garbage.

    def _matches(self) -> bool:
        try:
            return (
                all(map(_Dicts.match, self._dicts))
                and self._containers == self._copies
                and self._rest == self._beside_containers()
                and _are_same(self._own_references, self._references())
            )
        except Exception:  # Something new was put in, which cannot be compared.
            return False

    def _references(self) -> list[Any]:
        return [*gc.get_referents(*self._own), *chain.from_iterable(map(dict.keys, self._own_dicts))]

    def _beside_containers(self) -> tuple[list[Any], str, int, int]:
        thread = vars(threading.current_thread())
        return gc.get_referents(*self._others), os.getcwd(), _thread._count(), len(thread)  # noqa: PTH109


def snapshot_of_process(ours: Container[str]) -> Snapshot | None:
    """None if native code may hold some of the agent's state. `ours` are the modules that came before the agent."""
    own = {name: module for name, module in sys.modules.items() if name not in ours and not _is_known(name)}
    files = [vars(module).get("__file__") or ".py" for module in own.values() if type(module) is types.ModuleType]
    if len(files) < len(own) or not all(file.endswith(".py") and is_users(file) for file in files):
        return None
    libraries = [one for name, one in sys.modules.items() if name not in own and isinstance(one, types.ModuleType)]
    held = list(islice(_reached(own.values(), [*libraries, *map(vars, libraries)], classes_of=own), _MOST_OBJECTS))
    if len(held) == _MOST_OBJECTS or not all(map(_is_transparent, set(map(type, held)))):
        return None
    # A fork renews what `threading` holds.
    snapshot = Snapshot(list(_reached([sys.modules], [*_memos(), vars(threading)], classes_of=None)), held)
    return snapshot if snapshot.size <= _MOST_REFERENCES else None


def _are_same(these: list[Any], those: list[Any]) -> bool:
    """The very same objects, or equal atoms."""
    if len(these) != len(those):
        return False
    return all(map(is_, these, those)) or all(
        a is b or (type(a) is type(b) and type(a) in _ATOMS and a == b) for a, b in zip(these, those, strict=True)
    )


def _memos() -> Iterator[Any]:
    """What the standard library remembers of its own pure functions changes no result."""
    for module, name in (("re", "_cache"), ("re", "_cache2"), ("asyncio.coroutines", "_iscoroutine_typecache")):
        yield getattr(sys.modules.get(module), name, None)
    for finder in sys.path_importer_cache.values():
        yield getattr(finder, "_path_cache", None)
    if logging := sys.modules.get("logging"):
        for logger in (logging.root, *logging.root.manager.loggerDict.values()):
            yield getattr(logger, "_cache", None)


def _is_known(module: str) -> bool:
    package = module.partition(".")[0]
    return package in sys.stdlib_module_names or package == "replaygate" or package.startswith("_sysconfigdata")


def _reached(roots: Iterable[Any], avoided: list[Any], classes_of: Container[str] | None) -> Iterator[Any]:
    seen, level = set(map(id, avoided)), list(roots)
    while level:
        new = {id(one): one for one in level if type(one) not in _ATOMS and id(one) not in seen}
        seen.update(new)
        kept = [one for one in new.values() if not _is_passed_over(one, classes_of)]
        yield from kept
        level = gc.get_referents(*kept)


def _is_passed_over(one: Any, classes_of: Container[str] | None) -> bool:
    """Other people's classes, if `classes_of` is given; and more of the standard library's memos."""
    if issubclass(type(one), type):
        return classes_of is not None and one.__module__ not in classes_of
    kind = type(one).__name__
    return kind == "_abc_data" or (kind == "_lru_cache_wrapper" and _is_known(one.__module__ or ""))


def _may_change(one: Any) -> bool:
    if type(one) is types.FunctionType:
        return is_users(one.__code__.co_filename) or hasattr(one, "__wrapped__")
    return type(one) not in _FIXED + _FIXED_MEMBERS and not type(one).__name__.endswith(("_descriptor", "_tuplegetter"))


def _is_transparent(kind: type) -> bool:
    members = (member for base in kind.__mro__ for member in vars(base).values())
    return all(member.__objclass__.__name__ in _TRANSPARENT for member in members if type(member) in _NATIVE)
