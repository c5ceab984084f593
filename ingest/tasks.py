"""Work on a store that may run in another process, or on another machine."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

from replaygate.schemas.keys import key_path, unwrap
from replaygate.schemas.store.store import Store

T = TypeVar("T")


@dataclass(frozen=True)
class StoreAddress:
    """Opens the store whatever the working directory and environment. The key itself never travels."""

    location: str
    key_file: Path

    @classmethod
    def of(cls, store: Store) -> Self:
        return cls(store.files.location, key_path().resolve())

    def open(self, *, with_key: bool = False) -> Store:
        store = Store(self.location)
        if with_key:
            store.keys = unwrap(store.header.wrapped_key, self.key_file)
        return store


def run_tasks(task: Callable[..., T], arguments: Sequence[tuple[Any, ...]], executor: Executor | None) -> list[T]:
    if executor is None:
        return [task(*own) for own in arguments]
    futures = [executor.submit(task, *own) for own in arguments]
    try:
        return [future.result() for future in futures]
    finally:
        for future in futures:
            future.cancel()
