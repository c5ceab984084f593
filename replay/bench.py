"""Replays cases against one candidate and scores them. Gate, baseline, calibration and drift all use this."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from typing import Protocol

from replaygate.ingest.scrubbing.scrubber import Scrubber
from replaygate.replay.disguise import Disguise
from replaygate.replay.freezing import load_conversations
from replaygate.replay.providers.pool import ModelPool
from replaygate.replay.step import StepReplayer
from replaygate.schemas.case import Case
from replaygate.schemas.config import Config
from replaygate.schemas.decision import Versions
from replaygate.schemas.errors import UserError
from replaygate.schemas.jsontext import content_hash
from replaygate.schemas.scores import Result
from replaygate.schemas.store.store import Store
from replaygate.schemas.tokens import values_by_token
from replaygate.schemas.trial import Candidate, Trial
from replaygate.scoring.comparison import Job
from replaygate.scoring.scorer import Scorer

Progress = Callable[[int, int], None]
"""Called with how many more trials are planned, and how many more are done."""
Measure = Callable[[Sequence[Job]], Awaitable[list[Result]]]


class Replayer(Protocol):
    async def replay(self, case: Case, repeat: int, disguise: Disguise) -> Trial: ...

    async def close(self) -> None: ...


@dataclass(frozen=True)
class Bench:
    """All that measuring takes. It can be pickled, and holds real values only under `--rehydrate`."""

    candidate: Candidate
    config: Config
    cases: Sequence[Case] = field(repr=False)
    """Every case that may be replayed, or borrowed from."""
    real_values: dict[str, str] = field(default_factory=dict, repr=False)
    baseline: Versions | None = None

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
    async def open(self, progress: Progress = lambda planned, done: None) -> AsyncIterator[Measure]:
        """Gives a function that replays and scores jobs, and returns their results in order."""
        # What a candidate newly reveals is kept nowhere, so its tokens need no lasting key.
        scrubber = Scrubber(os.urandom(32), self.config.scrub)
        in_progress = asyncio.Semaphore(self.config.replay.concurrency)
        async with AsyncExitStack() as opened:
            models = ModelPool(self.config.replay)
            opened.push_async_callback(models.close)
            replayer = self._replayer(models)
            opened.push_async_callback(replayer.close)
            scorer = Scorer(self.config, models, self.versions, self.baseline)

            async def one(case: Case, repeat: int) -> Result:
                async with in_progress:
                    trial = await replayer.replay(case, repeat, Disguise(case, scrubber, self.real_values))
                    result = await scorer.score(case, trial)
                progress(0, 1)
                return result

            async def measure(jobs: Sequence[Job]) -> list[Result]:
                progress(len(jobs), 0)
                return await asyncio.gather(*(one(*job) for job in jobs))

            yield measure

    def _replayer(self, models: ModelPool) -> Replayer:
        return StepReplayer(self.candidate, models)


def real_values(location: str, config: Config, cases: Sequence[Case]) -> dict[str, str]:
    """The value of each token in the cases, from the store's vault. Forgotten ones are left out."""
    groups = [[run.trace_id for run in case.runs] for case in cases]
    conversations = load_conversations(Store(location), config, groups)
    if missing := sum(not runs for runs, _ in conversations):
        raise UserError(f"{location} lacks the runs of {missing} cases; use their store, or drop --rehydrate.")
    return values_by_token(identifier for _, identifiers in conversations for identifier in identifiers)
