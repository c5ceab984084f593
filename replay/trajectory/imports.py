"""Acts on a library if the agent imports it, however late, and never imports it otherwise."""

import importlib.util
import os
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

Action = Callable[[Any], None]

_NOT_USERS = (str(Path(os.__file__).parent), str(Path(__file__).parents[1]), "<frozen")


def is_users(file: str) -> bool:
    """Whether the code is the user's own, and no library's."""
    return not (file.startswith(_NOT_USERS) or "-packages" in file)


class _Watcher:
    def __init__(self) -> None:
        self.actions: dict[str, Action] = {}
        self._finding: set[str] = set()

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in self.actions or name in self._finding:
            return None
        self._finding.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._finding.remove(name)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_act(module: ModuleType) -> None:
                execute(module)
                self.actions[name](module)

            spec.loader.exec_module = execute_and_act  # type: ignore[method-assign]
        return spec


_watcher = _Watcher()


def when_imported(name: str, action: Action) -> None:
    if name in sys.modules:
        action(sys.modules[name])
        return
    if _watcher not in sys.meta_path:
        sys.meta_path.insert(0, _watcher)
    _watcher.actions[name] = action
