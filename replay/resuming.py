"""Lets an interrupted command go on where it stopped, provided that nothing it depends on has changed."""

import os
import sysconfig
from contextlib import suppress
from pathlib import Path

from replaygate.replay.cache import Cache, key_of
from replaygate.replay.repository import repository_of
from replaygate.schemas.packing import packed_result, unpacked_result
from replaygate.schemas.scores import Result
from replaygate.scoring.comparison import Job
from replaygate.scoring.readings import error_in

_RESUMED = "trials were carried over from an interrupted run"
_QUICKER_TO_REPEAT_SECONDS = 0.25
_SHELL_VARIABLES = {"_", "OLDPWD", "SHLVL", "PYTEST_CURRENT_TEST", "UV_RUN_RECURSION_DEPTH"}
_NOT_SOURCE = {"node_modules", "__pycache__", "site-packages"}


class Checkpoint:
    """The results of one unfinished command. `finish` forgets them, so they never stand in for a new measurement."""

    def __init__(self, cache: Cache, *identity: object) -> None:
        self._cache, self._scope = cache, key_of(*identity)
        self._is_complete = True

    def result_of(self, job: Job) -> Result | None:
        if (document := self._cache.get(self._scope, f"{job[0].id}:{job[1]}")) is None:
            return None
        result = unpacked_result(document)
        result.trial.notes.append(_RESUMED)
        return result

    def keep(self, result: Result, seconds: float) -> None:
        trial = result.trial
        if error_in(result):
            self._is_complete = False
        elif seconds > _QUICKER_TO_REPEAT_SECONDS or any(run.output_tokens for run in trial.runs):
            self._cache.put(self._scope, f"{trial.case_id}:{trial.repeat}", packed_result(result))

    def finish(self) -> None:
        """An outage or a spending cap interrupts a command too."""
        if self._is_complete:
            self._cache.clear(self._scope)


def agent_state(folder: str) -> str:
    """Changes with the environment, the installed packages, and any file in the agent's repository or PYTHONPATH."""
    repository = repository_of(Path(folder).resolve())
    paths = [sysconfig.get_path("purelib")]
    for root in (str(repository), *filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))):
        for parent, folders, names in os.walk(root):
            folders[:] = sorted(name for name in folders if not name.startswith(".") and name not in _NOT_SOURCE)
            paths += (f"{parent}/{name}" for name in sorted(names) if not name.endswith((".log", ".parquet")))
    files = []
    for path in paths:
        with suppress(OSError):
            files.append((ascii(path), os.stat(path).st_mtime_ns))  # noqa: PTH116 - a Path costs more than the call.
    return key_of(files, sorted(ascii(item) for item in os.environ.items() if item[0] not in _SHELL_VARIABLES))
