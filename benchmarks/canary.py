"""How often a canary that is polled 50 times is wrongly rolled back or promoted, on simulated traffic.

    python benchmarks/canary.py [--canaries 1000]

Every poll goes through the product's own `decide_canary` with default settings.
"""

import argparse
import random
import sys
from collections import Counter
from statistics import median

from replaygate.schemas.config import Config
from replaygate.schemas.scores import Score
from replaygate.scoring.canary import LiveRun, Side, decide_canary

POLLS, CANARY_RUNS, STABLE_RUNS = 50, 20, 40
MARGIN = Config().canary.margin
FAILURE_RATES = {
    "lookup": {"errors": 0.01, "schema": 0.002, "facts": 0.03},
    "refund": {"errors": 0.04, "schema": 0.01, "facts": 0.08},
    "dispute": {"errors": 0.20, "schema": 0.02, "facts": 0.15},
}
USUAL_MIX, HARDER_MIX = (0.6, 0.3, 0.1), (0.2, 0.3, 0.5)
SCORES = {(r, f): Score(r, "failed" if f else "passed") for r in FAILURE_RATES["lookup"] for f in (True, False)}


def traffic(count, mix, rise, rng):
    def run(task):
        rates = FAILURE_RATES[task] | {"errors": FAILURE_RATES[task]["errors"] + rise}
        return LiveRun("", task, [SCORES[rubric, rng.random() < rate] for rubric, rate in rates.items()])

    return [run(task) for task in rng.choices(list(FAILURE_RATES), mix, k=count)]


def watch(mix, rise, rng):
    """The first answer that is not hold, with its poll, and whether any of all the polls rolled back."""
    canary, stable, first = Side(), Side(), None
    for poll in range(1, POLLS + 1):
        canary.add(traffic(CANARY_RUNS, mix, rise, rng))
        stable.add(traffic(STABLE_RUNS, USUAL_MIX, 0, rng))
        action = decide_canary(canary, stable, MARGIN).action
        first = first or (None if action == "hold" else (action, poll))
        if action == "rollback":
            return *first, True
    return *(first or ("hold", POLLS)), False


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--canaries", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    count, holds = options.canaries, True
    print(
        f"{POLLS} polls, each with {CANARY_RUNS} new canary runs and {STABLE_RUNS} stable ones; {count} canaries a row"
    )
    for name, mix, rise in [
        ("unchanged", USUAL_MIX, 0),
        ("unchanged, harder tasks", HARDER_MIX, 0),
        (f"errors up {MARGIN:.0%}", USUAL_MIX, MARGIN),
        ("errors up 30%", USUAL_MIX, 0.3),
    ]:
        rng = random.Random(f"{options.seed} {name}")
        answers, polls, rolled_back = zip(*(watch(mix, rise, rng) for _ in range(count)), strict=True)
        first, ever = Counter(answers), sum(rolled_back) / count
        shares = "  ".join(f"{action} {first[action] / count:6.1%}" for action in ("promote", "hold", "rollback"))
        print(
            f"  {name:<24} {shares}  after {median(polls) * CANARY_RUNS:4.0f} runs; rolled back at any poll {ever:.1%}"
        )
        holds &= first["promote"] <= 0.05 * count if rise else ever <= 0.05
    sys.exit(not holds)


if __name__ == "__main__":
    main()
