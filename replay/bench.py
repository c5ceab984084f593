"""Replays cases against one candidate and scores them. Gate, baseline, calibration and drift all use this."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from concurrent.futures import Executor
from contextlib import AsyncExitStack, asynccontextmanager, closing
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING, Self

from replaygate.replay.cache import Cache
from replaygate.replay.disguise import Disguise
from replaygate.replay.providers.pool import ModelPool
from replaygate.replay.replayer import Replayer
from replaygate.replay.resuming import Checkpoint, agent_state
from replaygate.replay.spending import CappedModels, CappedReplayer, Wallet
from replaygate.replay.spreading import spread
from replaygate.replay.step import StepReplayer
from replaygate.replay.swap import Swap
from replaygate.schemas.case import Case
from replaygate.schemas.config import Config
from replaygate.schemas.config.replay import OPERATIONAL
from replaygate.schemas.decision import Versions
from replaygate.schemas.jsontext import content_hash
from replaygate.schemas.scores import Result
from replaygate.schemas.trial import Candidate
from replaygate.scoring.comparison import Job
from replaygate.scoring.models import Models
from replaygate.scoring.scorer import Scorer, scoring_hash

if TYPE_CHECKING:
    from replaygate.ingest.scrubbing.scrubber import Scrubber

Progress = Callable[[int, int], None]
"""Called with how many more trials are planned, and how many more are done."""
Measure = Callable[[Sequence[Job]], Awaitable[list[Result]]]

_FIRST_REQUESTS_SECONDS = 0.1


def unreported(planned: int, done: int) -> None:
    """The Progress of a replay that nobody watches."""


@dataclass(frozen=True)
class Bench:
    """All that measuring takes. It holds real values only under `--rehydrate`."""

    candidate: Candidate
    config: Config
    cases: Sequence[Case] = field(repr=False)
    """Every case that may be replayed, or borrowed from."""
    swap: Swap = field(repr=False)
    """Follows from the candidate and the cases. It is slow to work out, so the copies of a bench share it."""
    real_values: dict[str, str] = field(default_factory=dict, repr=False)
    baseline: Versions | None = None
    cache_scope: str | None = None
    """Replies are shared with other benches of this scope. None always reaches the model."""
    resume_as: str | None = None
    """Names the command and its suite, so that the same one can go on after an interruption."""
    executor: Executor | None = None
    """Runs the trials on other machines."""

    @classmethod
    def of(cls, candidate: Candidate, config: Config, cases: Sequence[Case]) -> Self:
        return cls(candidate, config, cases, Swap(candidate, cases))

    def with_candidate(self, candidate: Candidate) -> Self:
        swap = self.swap if candidate == self.candidate else Swap(candidate, self.cases)
        return replace(self, candidate=candidate, swap=swap)

    @property
    def versions(self) -> Versions:
        candidate = self.candidate
        unchanged = "as recorded" if candidate.mode == "step" else "the agent's own"
        return Versions(
            mode=candidate.mode,
            model=candidate.model or unchanged,
            prompt=unchanged if candidate.prompt is None else content_hash(candidate.prompt),
            tools=unchanged if candidate.tools is None else content_hash(candidate.tools),
            agent=candidate.agent or candidate.command,
            rehydrated=candidate.rehydrate,
        )

    @asynccontextmanager
    async def open(self, progress: Progress = unreported, wallet: Wallet | None = None) -> AsyncIterator[Measure]:
        """Gives a function that replays and scores jobs, and returns their results in order."""
        if wallet is None and (cap := self.config.replay.max_cost_usd):
            wallet = Wallet(cap)
        async with AsyncExitStack() as opened:
            cached = self.cache_scope or self.resume_as
            cache = opened.enter_context(closing(Cache(self.config.replay.cache_hours if cached else 0)))
            checkpoint = Checkpoint(cache, *self._identity)

            def finished(result: Result, seconds: float) -> None:
                if self.resume_as:
                    checkpoint.keep(result, seconds)
                progress(0, 1)

            if self.executor:
                work = partial(_measure_on_worker, replace(self, executor=None, resume_as=None))
                run: Measure = partial(spread, self.executor, self.candidate.mode, work, wallet, finished)
            else:
                run = self._here(opened, cache, wallet, finished)

            async def measure(jobs: Sequence[Job]) -> list[Result]:
                kept = list(map(checkpoint.result_of, jobs))
                progress(len(jobs), len(jobs) - kept.count(None))
                fresh = iter(await run([job for job, result in zip(jobs, kept, strict=True) if result is None]))
                return [result or next(fresh) for result in kept]

            yield measure
            checkpoint.finish()

    def forget_progress(self) -> None:
        """For a command that came to its end in spite of errors."""
        with closing(Cache(self.config.replay.cache_hours)) as cache:
            Checkpoint(cache, *self._identity).finish()

    @cached_property
    def _identity(self) -> list[object]:
        runs_agent = self.resume_as and self.candidate.mode == "trajectory"
        agent = agent_state(self.candidate.directory) if runs_agent else None
        settings = self.config.model_dump_json(exclude={"replay": OPERATIONAL})
        return [self.resume_as, self.candidate, settings, scoring_hash(self.config), self.baseline, agent]

    def _here(
        self, opened: AsyncExitStack, cache: Cache, wallet: Wallet | None, finished: Callable[[Result, float], None]
    ) -> Measure:
        pool = ModelPool(self.config.replay)
        opened.push_async_callback(pool.close)
        models = CappedModels(pool, wallet) if wallet else pool
        replayer = self._replayer(models, cache, wallet)
        opened.push_async_callback(replayer.close)
        scorer = Scorer(self.config, models, self.versions, self.baseline)
        # What a candidate newly reveals is kept nowhere, so its tokens need no lasting key.
        scrubber = lru_cache(partial(_ready_scrubber, os.urandom(32), self.config))
        if self.candidate.mode == "step":
            loop = asyncio.get_running_loop()
            opened.callback(loop.call_later(_FIRST_REQUESTS_SECONDS, loop.run_in_executor, None, scrubber).cancel)
        values = self.real_values | self.swap.values
        # Twice the requests in flight, so that the next ones are ready while replies are being scored.
        in_progress = asyncio.Semaphore(self.config.replay.concurrency * (2 if self.candidate.mode == "step" else 1))

        async def one(case: Case, repeat: int) -> Result:
            async with in_progress:
                began = time.monotonic()
                swapped = self.swap.applied_to(case)
                trial = await replayer.replay(swapped, repeat, Disguise(swapped, scrubber, values))
                result = await scorer.score(case, trial)
            finished(result, time.monotonic() - began)
            return result

        return lambda jobs: asyncio.gather(*(one(*job) for job in jobs))

    def _replayer(self, models: Models, cache: Cache, wallet: Wallet | None) -> Replayer:
        if self.candidate.mode == "step":
            scope = self.cache_scope and content_hash([self.cache_scope, self.swap.values])
            return StepReplayer(self.candidate, models, cache, scope)
        from replaygate.replay.trajectory.replayer import TrajectoryReplayer

        replayer = TrajectoryReplayer(self.candidate, self.config, models, self.cases, cache, self.cache_scope)
        return CappedReplayer(replayer, wallet) if wallet else replayer


def _ready_scrubber(key: bytes, config: Config) -> "Scrubber":
    """Compiling its patterns takes a tenth of a second or more, which can pass while the first replies are awaited."""
    from replaygate.ingest.scrubbing.scrubber import Scrubber

    scrubber = Scrubber(key, config.scrub)
    scrubber.scrub_texts(["."])
    return scrubber


def _measure_on_worker(bench: Bench, jobs: Sequence[Job], wallet: Wallet | None) -> list[Result]:
    async def run() -> list[Result]:
        async with bench.open(wallet=wallet) as measure:
            return await measure(jobs)

    return asyncio.run(run())
