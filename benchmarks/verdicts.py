"""How often the gate is wrong, and how many candidate runs it takes, on simulated agents.

    python benchmarks/verdicts.py [--gates 1000]

Each gate draws a new suite and baseline, and goes through the product's own `Comparison` with default settings.
"""

import argparse
import math
import random
import sys
from collections import Counter
from statistics import NormalDist, fmean

from replaygate.schemas.case import Case
from replaygate.schemas.config import Config
from replaygate.schemas.decision import Versions
from replaygate.schemas.scores import Result, Score
from replaygate.schemas.trial import Trial
from replaygate.scoring.baselines import baseline_of
from replaygate.scoring.comparison import Comparison

SUITES = {"Beta(0.72, 1)": (0.72, 1.0), "Beta(2, 0.35)": (2.0, 0.35)}
CASES, BASELINE_REPEATS = 200, 4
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
    """The verdicts, the mean number of candidate runs, and the variances that a fixed-size test would face."""
    rng = random.Random(f"{seed} {shape} {change.__name__}")
    cases = [Case(id=str(number), task="", trajectory="", runs=[]) for number in range(CASES)]
    trials = [
        [Trial(case_id=case.id, repeat=r, mode="step", runs=[]) for r in range(BASELINE_REPEATS)] for case in cases
    ]

    def replay(number, repeat, chances):
        return Result(trials[number][repeat], SCORES[rng.random() < chances[number]])

    verdicts, runs, variances = Counter(), 0, []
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
        shift = fmean(after) - fmean(before)
        between = fmean((b - a - shift) ** 2 for a, b in zip(before, after, strict=True))
        variances.append((fmean(p * (1 - p) for p in before), fmean(p * (1 - p) for p in after), between))
    return verdicts, runs / gates, [fmean(column) for column in zip(*variances, strict=True)]


def fixed_size(same, worse, gates, baseline_repeats):
    """The pairs that a one-look paired z-test needs to block and pass as the gate did, with a run a case."""

    def z(count):
        return -NormalDist().inv_cdf(min(max(count, 0.5), gates - 0.5) / gates)

    def deviation(variances):
        before, after, between = variances
        return math.sqrt(before / baseline_repeats + after + between)

    (same_verdicts, _, same_variances), (worse_verdicts, _, worse_variances) = same, worse
    thresholds = [
        (gates - same_verdicts["pass"], worse_verdicts["pass"]),
        (same_verdicts["block"], gates - worse_verdicts["block"]),
    ]
    return max(
        ((z(alarms) * deviation(same_variances) + z(misses) * deviation(worse_variances)) / MARGIN) ** 2
        for alarms, misses in thresholds
    )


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
            single, repeated = (fixed_size(same, worse, gates, repeats) for repeats in (1, BASELINE_REPEATS))
            print(
                f"  unchanged or {change.__name__.replace('_', ' ')}: {runs:.0f} runs; a fixed size needs {single:.0f}"
                f" ({runs / single:.0%}), or {repeated:.0f} given the baseline's repeats ({runs / repeated:.0%})"
            )
            holds &= worse[0]["pass"] <= 0.1 * gates and runs <= single / 2
    sys.exit(not holds)


if __name__ == "__main__":
    main()
