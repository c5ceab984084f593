import asyncio
import random
from concurrent.futures import Executor
from dataclasses import replace

import pytest

from replaygate.replay.bench import Bench
from replaygate.replay.pacing import replay_until_decided
from replaygate.schemas.config import Config
from replaygate.schemas.errors import UserError
from replaygate.schemas.run import Run, Step
from replaygate.schemas.trial import Candidate
from replaygate.scoring.comparison import Comparison
from support.gates import approve, flawless, gate, replay, score, suite

CASES = suite(200)
for case in CASES:
    case.runs = [Run(trace_id="", steps=[Step(seq=seq, prompt=[], reply=None) for seq in range(6)])]


def decided(measure, executor=None):
    config = Config()
    comparison = Comparison(CASES, approve(CASES), config)
    bench = replace(Bench.of(Candidate(), config, CASES), executor=executor)
    asyncio.run(replay_until_decided(comparison, bench, measure))
    return comparison.decision()


def unevenly(agent, seed=0):
    dice = random.Random(seed)

    async def measure(jobs):
        for _ in range(dice.randrange(50)):
            await asyncio.sleep(0)
        return replay(agent, jobs)

    return measure


@pytest.mark.parametrize("every", [2, 9, 1000])
def test_neither_timing_nor_a_cluster_changes_which_trials_run(every):
    def agent(number, repeat):
        return [score("effects", (number + repeat) % every != 1)]

    here = decided(unevenly(agent))
    assert here == decided(unevenly(agent, seed=1)) == decided(unevenly(agent), Executor())
    assert here.verdict == gate(CASES, agent).verdict


def test_long_cases_start_while_others_are_under_way():
    starts, running = [], set()

    async def measure(jobs):
        starts.append(len(running))
        running.add(number := len(starts))
        for _ in range(10 * number):
            await asyncio.sleep(0)
        running.remove(number)
        return replay(flawless, jobs)

    assert decided(measure).trials < 30 + 8
    assert starts[7:] == [7] * len(starts[7:])


def test_an_outage_ends_it_promptly():
    decision = decided(unevenly(lambda number, repeat: ("errored", [])))
    assert (decision.verdict, decision.trials <= 16) == ("inconclusive", True)


def test_a_failure_is_raised_once(caplog):
    async def measure(jobs):
        raise UserError("no key")

    with pytest.raises(UserError):
        decided(measure)
    assert not caplog.records
