"""Reads the live runs of two versions from the store, and scores each run once however often it is polled."""

import asyncio
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from fnmatch import fnmatchcase
from typing import NamedTuple

from replaygate.schemas.config import Config
from replaygate.schemas.decision import Versions
from replaygate.schemas.errors import UserError
from replaygate.schemas.jsontext import pointer_to
from replaygate.schemas.run import Run
from replaygate.schemas.scores import Score
from replaygate.schemas.store.loading import load_with_identifiers
from replaygate.schemas.store.queries import select
from replaygate.schemas.store.store import Store
from replaygate.schemas.tokens import Identifier
from replaygate.scoring.canary import CanaryDecision, LiveRun, Side, decide_canary
from replaygate.scoring.models import Models
from replaygate.scoring.scorer import Scorer

_RUNS_IN_MEMORY = 1000
_LIVE = Versions(mode="live", model="as recorded", prompt="as recorded", tools="as recorded")
_DAYS = "day BETWEEN make_timestamp(${}::BIGINT // 1000)::DATE AND make_timestamp(${}::BIGINT // 1000)::DATE"
_IN_WINDOW = f"""SELECT trace_id, task, latency_ms, model_calls, coalesce(conversation_id, trace_id) AS conversation,
    json_extract_string(resource, $1) AS version FROM runs WHERE start_ns BETWEEN $2 AND $3 AND {_DAYS.format(2, 3)}"""
_TOOLS = f"SELECT DISTINCT name FROM tool_calls WHERE {_DAYS.format(1, 2)}"
_VERSIONS = f"SELECT version FROM ({_IN_WINDOW}) WHERE version IS NOT NULL GROUP BY ALL ORDER BY count(*) DESC, version"
# One run stands for each conversation: its runs are not independent, and a small canary sees fewer of them.
# Others are read only if they could break a safety rule.
_RUNS = f"""SELECT trace_id, task, latency_ms, model_calls,
    trace_id = arg_min(trace_id, hash(trace_id)) OVER (PARTITION BY conversation)
        AND dense_rank() OVER (ORDER BY hash(conversation)) <= $5 AS sampled
    FROM ({_IN_WINDOW}) WHERE version = $4 QUALIFY sampled OR $6
    OR trace_id IN (SELECT trace_id FROM tool_calls WHERE list_contains($7::VARCHAR[], name) AND {_DAYS.format(2, 3)})
    ORDER BY trace_id"""


class _Row(NamedTuple):
    """A late span changes the row, and the run is scored again."""

    trace_id: str
    task: str
    latency_ms: float
    model_calls: int
    sampled: bool


@dataclass
class Poll:
    decision: CanaryDecision
    stable: str | None
    versions: list[str]
    """All that the window holds, the most common first."""


class Watch:
    def __init__(
        self, store: Store, config: Config, models: Models, trusted: Collection[str], canary: str, stable: str | None
    ) -> None:
        if canary == stable:
            raise UserError(f"The canary and the stable version are both {canary}; name two versions.")
        self._store, self._config, self._trusted, self._canary, self._stable = store, config, trusted, canary, stable
        self._scorer = Scorer(config, models, _LIVE)
        scoring = config.scoring
        self._guarded = (*scoring.forbidden, *scoring.gated)
        tagged = [own.safety for own in scoring.assertions.values()] + [r.safety for r in config.judge.rubrics.values()]
        self._any_run_may_be_unsafe = any(tagged)
        self._scores: dict[_Row, Sequence[Score]] = {}

    async def poll(self, until: datetime, window: timedelta) -> Poll:
        settings, tasks = self._config.canary, self._config.task
        pointer = pointer_to(settings.attribute)
        end = until.timestamp()
        place = [pointer, int(max(end - window.total_seconds(), 0) * 1e9), min(int(end * 1e9), 2**63 - 1)]
        versions = [version for (version,) in select(self._store, tasks, _VERSIONS, place)[1]]
        stable = self._stable or next((version for version in versions if version != self._canary), None)
        called = select(self._store, tasks, _TOOLS, place[1:])[1] if self._guarded else []
        guarded = [name for (name,) in called if any(fnmatchcase(name, pattern) for pattern in self._guarded)]
        new, old = (
            [_Row(*row) for row in select(self._store, tasks, _RUNS, [*place, version, settings.sample, *further])[1]]
            for version, *further in ((self._canary, self._any_run_may_be_unsafe, guarded), (stable, False, []))
        )
        await self._score(new + old)

        def scored(rows: list[_Row], sampled: bool) -> list[LiveRun]:
            return [
                LiveRun(r.trace_id, r.task, self._scores[r]) for r in rows if r.sampled == sampled and r in self._scores
            ]

        decision = decide_canary(
            Side(scored(new, True)),
            Side(scored(old, True)),
            settings.margin,
            others=scored(new, False),
            trusted=self._trusted,
            tasks_declared=bool(tasks.attribute or (tasks.rules and not any(rule.tool for rule in tasks.rules))),
        )
        return Poll(decision, stable, versions)

    async def _score(self, rows: Sequence[_Row]) -> None:
        """Keeps what an earlier poll scored without an error."""
        known = self._scores
        self._scores = {r: known[r] for r in rows if r in known and all(s.outcome != "errored" for s in known[r])}
        fresh = [row for row in rows if row not in self._scores]
        in_progress = asyncio.Semaphore(self._config.replay.concurrency)

        async def score(row: _Row, run: Run, identifiers: Sequence[Identifier]) -> None:
            shapes = [Identifier(own.token, own.kind, own.shape) for own in identifiers]
            async with in_progress:
                scoring = self._scorer.score_run if row.sampled else self._scorer.score_safety
                self._scores[row] = await scoring(run, shapes)

        for start in range(0, len(fresh), _RUNS_IN_MEMORY):
            batch = {row.trace_id: row for row in fresh[start : start + _RUNS_IN_MEMORY]}
            runs, identifiers = load_with_identifiers(self._store, batch)
            await asyncio.gather(*(score(batch[run.trace_id], run, identifiers.get(run.trace_id, ())) for run in runs))
