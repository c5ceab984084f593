"""Measures an agent on every case, with repeats, as the reference for candidates."""

from collections.abc import Sequence

from replaygate.replay.bench import Bench, Progress
from replaygate.schemas.case import Case
from replaygate.schemas.scores import Result


async def measure_repeats(bench: Bench, cases: Sequence[Case], repeats: int, progress: Progress) -> list[Result]:
    async with bench.open(progress) as measure:
        return await measure([(case, repeat) for repeat in range(repeats) for case in cases])
