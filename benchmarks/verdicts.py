"""How often the gate is wrong, and how many candidate runs it takes, on simulated agents.

    python benchmarks/verdicts.py [--gates 1000]

Each gate draws a new suite and baseline, and goes through the product's own `Comparison` with default settings.
The fixed-size tests are simulated on the same suites, with as many baseline repeats.
"""

import argparse
import random
import sys
from bisect import bisect_left
from collections import Counter
from statistics import fmean

import numpy as np

from replaygate.schemas.case import Case
from replaygate.schemas.config import Config
from replaygate.schemas.decision import Versions
from replaygate.schemas.scores import Result, Score
from replaygate.schemas.trial import Trial
from replaygate.scoring.baselines import baseline_of
from replaygate.scoring.comparison import Comparison

SUITES = {"Beta(0.72, 1)": (0.72, 1.0), "Beta(2, 0.35)": (2.0, 0.35)}
CASES, BASELINE_REPEATS = 200, 4
FIXED_DRAWS = 20_000
CONFIG = Config()
MARGIN = CONFIG.gate.margin
VERSIONS = Versions(mode="step", model="simulated", prompt="", tools="")
SCORES = {True: [Score("effects", "passed")], False: [Score("effects", "failed")]}


def unchanged(chances, rng):
    return chances


def worse_everywhere(chances, rng):
    """Every case loses the same share of its chance."""
    kept = 1 - MARGIN / fmean(chances)
    return [chance * kept for chance in chances]


def worse_in_places(chances, rng):
    """Random cases break outright, and the others are untouched."""
    after, owed = list(chances), MARGIN * len(chances)
    for index in rng.sample(range(len(after)), len(after)):
        lost = min(after[index], owed)
        after[index], owed = after[index] - lost, owed - lost
    return after


def simulate(shape, change, gates, seed):
    """The verdicts, the mean number of candidate runs, and each gate's pass chances before and after."""
    rng = random.Random(f"{seed} {shape} {change.__name__}")
    cases = [Case(id=str(number), task="", trajectory="", runs=[]) for number in range(CASES)]
    trials = [
        [Trial(case_id=case.id, repeat=r, mode="step", runs=[]) for r in range(BASELINE_REPEATS)] for case in cases
    ]

    def replay(number, repeat, own):
        return Result(trials[number][repeat], SCORES[rng.random() < own[number]])

    verdicts, runs, chances = Counter(), 0, []
    for _ in range(gates):
        before = [rng.betavariate(*shape) for _ in cases]
        after = change(before, rng)
        measured = [replay(number, repeat, before) for number in range(CASES) for repeat in range(BASELINE_REPEATS)]
        baseline = baseline_of(measured, suite_hash="", scoring_hash="", candidate=VERSIONS)
        comparison = Comparison(cases, baseline, CONFIG)
        while jobs := comparison.next_jobs():
            comparison.add([replay(int(case.id), repeat, after) for case, repeat in jobs])
            runs += len(jobs)
        verdicts[comparison.decision().verdict] += 1
        chances.append((before, after))
    return verdicts, runs / gates, np.array(chances)


def t_statistic(differences):
    return differences.mean(axis=1) / np.maximum(differences.std(axis=1), 1e-9)


def mean_difference(differences):
    """Its threshold holds only for an agent exactly as noisy as the baseline, so no real test could set it."""
    return differences.mean(axis=1)


def fixed_size(same, worse, statistic):
    """The fewest candidate runs with which one look passes either agent as often as the gate did."""
    alarms, misses = 1 - same[0]["pass"] / same[0].total(), worse[0]["pass"] / worse[0].total()

    def drawn(chances, runs):
        rng, size = np.random.default_rng(runs), min(runs, CASES)
        repeats = runs // CASES + (np.arange(size) < runs % CASES)
        before, after = np.resize(chances, (FIXED_DRAWS, 2, CASES))[:, :, :size].transpose(1, 0, 2)
        baseline = rng.binomial(BASELINE_REPEATS, before) / BASELINE_REPEATS
        return statistic(rng.binomial(repeats, after) / repeats - baseline)

    def is_enough(runs):
        return np.mean(drawn(worse[2], runs) >= np.quantile(drawn(same[2], runs), alarms)) <= misses

    sizes = range(20, 6 * CASES, 5)
    return sizes[bisect_left(sizes[:-1], True, key=is_enough)]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--gates", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    gates, holds = options.gates, True
    for name, shape in SUITES.items():
        print(f"{name}: {CASES} cases, {BASELINE_REPEATS} baseline repeats, {gates} gates a row")
        rows = {
            change: simulate(shape, change, gates, options.seed)
            for change in (unchanged, worse_everywhere, worse_in_places)
        }
        for change, (verdicts, runs, _) in rows.items():
            shares = "  ".join(f"{verdict} {verdicts[verdict] / gates:5.1%}" for verdict in ("pass", "flag", "block"))
            print(f"  {change.__name__.replace('_', ' '):<17} {shares}  {runs:4.0f} runs")
        same = rows.pop(unchanged)
        holds &= same[0]["block"] <= 0.02 * gates and same[0]["pass"] >= 0.9 * gates
        for change, worse in rows.items():
            runs = (same[1] + worse[1]) / 2
            paired, ideal = (fixed_size(same, worse, statistic) for statistic in (t_statistic, mean_difference))
            print(
                f"  unchanged or {change.__name__.replace('_', ' ')}: {runs:.0f} runs; a paired t-test needs {paired}"
                f" ({runs / paired:.0%}), and one that is told the noise {ideal} ({runs / ideal:.0%})"
            )
            holds &= worse[0]["pass"] <= 0.1 * gates and runs <= paired / 2
    sys.exit(not holds)


if __name__ == "__main__":
    main()
