"""Spreads trials over the workers of an executor."""

import asyncio
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass

from replaygate.replay.spending import Wallet
from replaygate.schemas.scores import Result
from replaygate.schemas.trial import Mode
from replaygate.scoring.comparison import Job

Work = Callable[[Sequence[Job], Wallet | None], list[Result]]

_MOST_TASKS = 32
_FEWEST_JOBS_PER_TASK: dict[Mode, int] = {"step": 4, "trajectory": 8}
"""In trajectory mode a task has to start the agent first."""


@dataclass(frozen=True, repr=False)
class _Task:
    """Has no repr, since schedulers log theirs, and `work` may hold real values."""

    work: Work
    jobs: Sequence[Job]
    allowance: float | None

    def __call__(self) -> tuple[list[Result], float]:
        wallet = None if self.allowance is None else Wallet(self.allowance)
        return self.work(self.jobs, wallet), wallet.spent if wallet else 0.0


async def spread(
    executor: Executor,
    mode: Mode,
    work: Work,
    wallet: Wallet | None,
    finished: Callable[[Result, float], None],
    jobs: Sequence[Job],
) -> list[Result]:
    """A task's results arrive whole or not at all, so one that is run again after a lost worker doubles nothing."""
    left = wallet.cap - wallet.spent if wallet else None

    async def run(part: Sequence[Job]) -> list[Result]:
        began, allowance = time.monotonic(), None if left is None else left * len(part) / len(jobs)
        results, spent = await asyncio.wrap_future(executor.submit(_Task(work, part, allowance)))
        if wallet:
            wallet.spent += spent
        for result in results:
            finished(result, time.monotonic() - began)
        return results

    size = max(_FEWEST_JOBS_PER_TASK[mode], -(-len(jobs) // _MOST_TASKS))
    parts = await asyncio.gather(*(run(jobs[start : start + size]) for start in range(0, len(jobs), size)))
    return [result for part in parts for result in part]
