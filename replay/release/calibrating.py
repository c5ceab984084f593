"""Gates known changes, to learn how often the gate is wrong about them."""

import asyncio
import math
import random
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace

import msgspec

from replaygate.replay.bench import Bench, Measure, Progress
from replaygate.replay.providers.pool import ModelPool
from replaygate.replay.spending import CappedModels, Wallet
from replaygate.schemas.calibration import Calibration, Truth
from replaygate.schemas.case import Case
from replaygate.schemas.decision import Baseline, Decision
from replaygate.schemas.scores import Result
from replaygate.schemas.trial import Candidate
from replaygate.scoring import faults
from replaygate.scoring.calibration import Gated, error_rate, floors, trustworthy
from replaygate.scoring.comparison import Comparison, Job
from replaygate.scoring.conclusion import gate_hash
from replaygate.scoring.readings import errors_in
from replaygate.scoring.scorer import Scorer, judge_rubrics


class UnmeasuredError(Exception):
    """Trials errored, so the rates would describe an outage."""


@dataclass(frozen=True)
class Change:
    name: str
    truth: Truth
    candidate: Candidate
    gates: int


@dataclass
class _Round:
    """One gate's own replays. They are kept, so that faults can be planted in them and thresholds tried on them."""

    seed: int
    measure: Measure
    results: dict[tuple[str, int], Result] = field(default_factory=dict)

    async def __call__(self, jobs: Sequence[Job]) -> list[Result]:
        if fresh := [(case, repeat) for case, repeat in jobs if (case.id, repeat) not in self.results]:
            self.results |= {(r.trial.case_id, r.trial.repeat): r for r in await self.measure(fresh)}
        return [self.results[case.id, repeat] for case, repeat in jobs]


async def calibrate(bench: Bench, baseline: Baseline, changes: Sequence[Change], progress: Progress) -> Calibration:
    """`bench` holds the agent of the baseline. Raises UnmeasuredError."""
    config = bench.config
    bench = replace(bench, baseline=baseline.candidate, cache_scope=None, resume_as=None)
    wallet = Wallet(config.replay.max_cost_usd) if config.replay.max_cost_usd else None
    unchanged = Change("the agent as it is", "benign", bench.candidate, config.calibrate.gates)
    async with AsyncExitStack() as opened:
        rounds: dict[tuple[str, Truth], list[_Round]] = {}
        for change in (unchanged, *changes):
            measure = await opened.enter_async_context(bench.with_candidate(change.candidate).open(progress, wallet))
            rounds[change.name, change.truth] = [_Round(seed, measure) for seed in range(change.gates)]
        pool = ModelPool(config.replay)
        opened.push_async_callback(pool.close)
        scorer = Scorer(config, CappedModels(pool, wallet) if wallet else pool, bench.versions, baseline.candidate)
        sound = rounds[unchanged.name, "benign"]
        # A gate comes first, since it notices an outage before every case is sent.
        await _gate(unchanged.name, sound[0], bench, baseline, None)
        await sound[0]([(case, 0) for case in bench.cases])
        for kind in faults.KINDS:
            rounds[f"planted {kind.replace('_', ' ')}", "regression"] = list(_with_fault(kind, sound, bench, scorer))

        async def gate_all(calibration: Calibration) -> list[Gated]:
            return [
                Gated(name, truth, [await _gate(name, own, bench, baseline, calibration) for own in each])
                for (name, truth), each in rounds.items()
            ]

        def summary(gated: Sequence[Gated], floors: dict[str, float], trusted: list[str]) -> Calibration:
            return Calibration(
                suite_hash=baseline.suite_hash,
                scoring_hash=baseline.scoring_hash,
                mode=baseline.candidate.mode,
                gate_hash=gate_hash(config),
                false_blocks=error_rate(gated, "benign", "block"),
                misses=error_rate(gated, "regression", "pass"),
                floors=floors,
                trusted=trusted,
                changes=[change.summary() for change in gated],
            )

        # The judge decides on trial. The rates are then measured again, for the gate as it will be.
        on_trial = sorted(judge_rubrics(config))
        gated = await gate_all(summary([], {}, on_trial))
        thresholds = floors(gated, config.gate.margin), trustworthy(on_trial, gated)
        return summary(await gate_all(summary([], *thresholds)), *thresholds)


async def _gate(name: str, own: _Round, bench: Bench, baseline: Baseline, calibration: Calibration | None) -> Decision:
    settings = bench.config.gate.model_copy(update={"seed": bench.config.gate.seed + own.seed})
    comparison = Comparison(bench.cases, baseline, bench.config.model_copy(update={"gate": settings}), calibration)
    while jobs := comparison.next_jobs():
        comparison.add(await own(jobs))
    if errors := errors_in(comparison.results):
        raise UnmeasuredError(f"with {name}, {errors}")
    return msgspec.structs.replace(comparison.decision(), baseline_rates={})


def _with_fault(kind: str, rounds: Sequence[_Round], bench: Bench, scorer: Scorer) -> Iterator[_Round]:
    """No rounds, if no trial of the first has a place for the fault: a gate cannot miss what is not there."""
    config, trials = bench.config, rounds[0].results
    places = [c.id for c in bench.cases if faults.plant(kind, c, trials[c.id, 0].trial, config, random.Random(0))]
    count = min(len(places), math.ceil(config.calibrate.share * len(bench.cases)))
    for sound in rounds if places else ():
        chosen = set(random.Random(f"{kind} {sound.seed}").sample(places, count))
        yield _Round(sound.seed, _planting(kind, chosen, sound, bench, scorer))


def _planting(kind: str, chosen: set[str], sound: _Round, bench: Bench, scorer: Scorer) -> Measure:
    async def spoil(case: Case, result: Result) -> Result:
        rng = random.Random(f"{kind} {sound.seed} {case.id}")
        planted = faults.plant(kind, case, result.trial, bench.config, rng) if case.id in chosen else None
        return await scorer.score(case, planted.trial) if planted else result

    async def measure(jobs: Sequence[Job]) -> list[Result]:
        results = await sound(jobs)
        return await asyncio.gather(*(spoil(case, result) for (case, _), result in zip(jobs, results, strict=True)))

    return measure
