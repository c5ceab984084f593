"""Replays the trials that a comparison asks for. Which of them run depends on neither timing nor machines."""

import asyncio
from collections import deque

from replaygate.replay.bench import Bench, Measure
from replaygate.schemas.scores import Result
from replaygate.scoring.comparison import Comparison

_STEPS_OF_A_LONG_CASE = 4


async def replay_until_decided(comparison: Comparison, bench: Bench, measure: Measure) -> None:
    """In batches, unless half a batch sends enough requests at once to keep the model busy.

    That half is then topped up after each result. It goes past the verdict as far as a whole batch does on average.
    """
    steps = sum(len(run.steps) for case in bench.cases for run in case.runs)
    if bench.candidate.mode == "step" and steps >= _STEPS_OF_A_LONG_CASE * len(bench.cases):
        top_up = _top_up_together if bench.executor else _top_up_at_once
        await top_up(comparison, measure, (bench.config.replay.concurrency + 1) // 2)
    else:
        while jobs := comparison.next_jobs():
            comparison.add(await measure(jobs))


async def _top_up_at_once(comparison: Comparison, measure: Measure, width: int) -> None:
    under_way: deque[asyncio.Future[list[Result]]] = deque()
    try:
        while True:
            under_way += (asyncio.ensure_future(measure([job])) for job in comparison.next_jobs(width))
            if not under_way:
                return
            comparison.add(await under_way.popleft())
    finally:
        for trial in under_way:
            trial.cancel()
        await asyncio.gather(*under_way, return_exceptions=True)


async def _top_up_together(comparison: Comparison, measure: Measure, width: int) -> None:
    """The same trials for a cluster, whose tasks are too dear to hold one each."""
    jobs = comparison.next_jobs(width)
    while jobs:
        results, jobs = await measure(jobs), []
        for result in results:
            comparison.add([result])
            jobs += comparison.next_jobs(width)
