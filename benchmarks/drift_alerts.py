"""How often `drift` raises an alert on an unchanged agent, and how soon on a worse one, by its own test.

uv run python benchmarks/drift_alerts.py [--years 5] [--drops 50]
"""

import sys
from pathlib import Path
from statistics import median

import click
import numpy as np

from replaygate.schemas.config.drift import DriftConfig

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.nights import simulate

AGENTS = {"noisy": (0.72, 1), "reliable": (2, 0.35)}
"""The beta distribution of the cases' chances to pass."""
QUIET_NIGHTS, WATCHED_NIGHTS = 14, 14
# A real night tests about this many signals, which share the allowance. The simulation has one.
SIGNALS = 15
CONFIG = DriftConfig(false_alarms=DriftConfig().false_alarms / SIGNALS)


def nights_to_alert(random, chances, drop):
    worse = chances * (1 - drop / chances.mean())
    nights = simulate(random, [chances] * QUIET_NIGHTS + [worse] * WATCHED_NIGHTS, CONFIG)[QUIET_NIGHTS:]
    return next((number for number, night in enumerate(nights, 1) if night.shifts), None)


@click.command()
@click.option("--years", default=5)
@click.option("--drops", default=50, help="Simulations of each drop.")
def main(years, drops):
    random = np.random.default_rng(0)
    for name, shape in AGENTS.items():
        for cases in (50, 200):
            quiet = [simulate(random, [random.beta(*shape, cases)] * 365, CONFIG) for _ in range(years)]
            alarms = sum(bool(night.shifts) for year in quiet for night in year)
            doubts = sum(night.is_doubtful for year in quiet for night in year)
            print(f"{name}, {cases} cases: {alarms} false alarms and {doubts} doubtful nights in {years} years")
            for drop in (0.1, 0.2):
                waits = [nights_to_alert(random, random.beta(*shape, cases), drop) for _ in range(drops)]
                found = [wait for wait in waits if wait]
                when = f", on night {median(found):g} at the median" if found else ""
                print(f"  {drop:.0%} worse: {len(found) / drops:.0%} found within {WATCHED_NIGHTS} nights{when}")


if __name__ == "__main__":
    main()
