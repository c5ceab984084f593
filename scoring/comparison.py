"""Compares a candidate with the baseline, replaying no more than the answer takes.

The trials are looked at in an order and at moments that the seed and the suite fix. Batches may overshoot a look,
but change none, so one machine, a cluster and merged shards come to the same verdict.
"""

import hashlib
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence

from replaygate.schemas.calibration import Calibration
from replaygate.schemas.case import Case
from replaygate.schemas.config import Config
from replaygate.schemas.decision import Baseline, Decision, Verdict
from replaygate.schemas.scores import Result
from replaygate.scoring.baselines import measured_cases, too_little
from replaygate.scoring.blind_spots import blind_spots, rate_of
from replaygate.scoring.budgets import budgets_of
from replaygate.scoring.conclusion import Evidence, applies, conclude
from replaygate.scoring.overruns import find_overruns
from replaygate.scoring.paired import PairedTest
from replaygate.scoring.power import fewest_cases
from replaygate.scoring.readings import Readings, error_in, is_clean, pooled, read
from replaygate.scoring.scorer import runs_in_full
from replaygate.scoring.strata import Key, find_collapses

Job = tuple[Case, int]
"""A case, and which repeat of it to replay."""

_FIRST_LOOK = 8
_OUTAGE_SPAN = 6
"""Half of a batch that errs is an outage. A smaller batch than this is counted with those before it."""


def all_jobs(cases: Sequence[Case], config: Config) -> list[Job]:
    """Every trial that a gate may ask for."""
    return [(case, repeat) for repeat in range(config.gate.repeats) for case in cases]


def _shuffled(cases: Sequence[Case], baseline: Baseline, seed: int) -> list[Case]:
    """At random, but so that any first part has its share of the cases that the baseline found easy or hard."""
    strata = defaultdict(list)
    for case in cases:
        strata[baseline.clean.get(case.id)].append(case)

    def lot(name: object) -> float:
        return int.from_bytes(hashlib.sha256(f"{seed} {name}".encode()).digest()[:6]) / 2**48

    places = {
        case.id: (rank + lot(clean)) / len(own)
        for clean, own in strata.items()
        for rank, case in enumerate(sorted(own, key=lambda case: lot(case.id)))
    }
    return sorted(cases, key=lambda case: places[case.id])


def decide(
    cases: Sequence[Case],
    baseline: Baseline,
    config: Config,
    results: Sequence[Result],
    calibration: Calibration | None = None,
) -> Decision:
    """For the results of `all_jobs`, gathered in any order. With one missing, nothing passes."""
    comparison = Comparison(cases, baseline, config, calibration)
    comparison.add(results)
    return comparison.decision(complete=True)


class Comparison:
    """Ask `next_jobs`, replay them, `add` the results, and repeat until no job is left; then ask `decision`.

    Jobs may be asked for while others are still under way.
    """

    def __init__(
        self, cases: Sequence[Case], baseline: Baseline, config: Config, calibration: Calibration | None = None
    ) -> None:
        self._baseline, self._config, self._calibration = baseline, config, calibration
        self._cases = _shuffled(cases, baseline, config.gate.seed)
        self._jobs = {(case.id, repeat): (case, repeat) for case, repeat in all_jobs(self._cases, config)}
        self._schedule = list(self._jobs)
        case_ids = [case.id for case in self._cases]
        self._measured = measured_cases(baseline, case_ids)
        self._evidence = Evidence(shortfall=too_little(baseline, case_ids, config.gate.margin))
        self._tests: dict[str, PairedTest] = {}
        self._results: dict[Key, Result] = {}
        self._readings: dict[Key, Readings] = {}
        self._errored: list[bool] = []
        self._outage = False
        self._ahead: list[Key] = []
        """What would be wanted next if the coming look decides nothing. It fills a batch."""
        self._plan = self._make_plan()
        self._wanted: dict[Key, None] = {}
        """What the plan waits for, in its order."""
        self._under_way: set[Key] = set()
        self._advance()

    @property
    def results(self) -> list[Result]:
        return [self._results[key] for key in self._schedule if key in self._results]

    def next_jobs(self, width: int | None = None) -> list[Job]:
        """With those under way, a batch: `width` trials or more. By default that is `[replay] concurrency`."""
        if self._outage or not self._wanted:
            return []
        # Batches grow, so that waiting for the slowest of each costs little on a long gate.
        size = max(width or self._config.replay.concurrency, len(self._results) // 20)
        jobs = []
        for keys, most in ((self._wanted, 4 * size), (self._ahead, size)):
            for key in keys:
                if len(self._under_way) >= most:
                    break
                if key not in self._results and key not in self._under_way:
                    self._under_way.add(key)
                    jobs.append(self._jobs[key])
        return jobs

    def add(self, results: Sequence[Result]) -> None:
        latest = max(len(results), len(self._under_way), _OUTAGE_SPAN)
        for result in results:
            if (key := (result.trial.case_id, result.trial.repeat)) in self._jobs:
                self._results[key] = result
                self._wanted.pop(key, None)
                self._under_way.discard(key)
                self._errored.append(error_in(result, self._trusted) is not None)
                if not self._errored[-1]:
                    self._readings[key] = read(result, self._baseline.advisory)
        self._outage |= 2 * sum(self._errored[-latest:]) >= latest
        self._advance()

    def decision(self, complete: bool = False) -> Decision:
        """`complete` asks for a result of every job, needed or not."""
        evidence = self._evidence
        evidence.planned, evidence.trusted = len(self._schedule), self._trusted
        evidence.missing = len(self._schedule) - len(self._results) if complete or self._wanted else 0
        evidence.tests = [self._tests[rubric] for rubric in sorted(self._tests)]
        evidence.unmet = sorted(self._config.scoring.assertions.keys() - self._tests.keys())
        evidence.blind = list(self._blind())
        return conclude(evidence, self.results, self._baseline, self._config, self._calibration)

    def _blind(self) -> Iterator[str]:
        """Where the baseline is no yardstick, a candidate must be within the margin of flawless."""
        for spot in (spot for spot in blind_spots(self._baseline, self._cases, self._config) if spot.is_wide):
            seen = (self._lookup(case_id, self._evidence.repeats.get(case_id, 0)) for case_id in spot.case_ids)
            rate = rate_of(pooled(repeats, spot.rubric) for repeats in seen if repeats)
            if rate < 1 - self._config.gate.margin:
                yield spot.words

    @property
    def _trusted(self) -> Sequence[str]:
        return self._calibration.trusted if applies(self._calibration, self._baseline) else ()

    def _advance(self) -> None:
        while not self._wanted and (wanted := next(self._plan, None)) is not None:
            self._wanted = {key: None for key in wanted if key not in self._results}

    def _make_plan(self) -> Iterator[list[Key]]:
        """Yields the trials that it needs before it goes on."""
        for rubric in sorted({rubric for case in self._cases for rubric in self._baseline.rates.get(case.id, {})}):
            self._start_test(rubric)
        guarded = {case.id for case in self._cases if runs_in_full(case, self._config)}
        # Left to the random order, the cases of a rare rubric would turn up only with most of the suite.
        few = min(len(self._cases) // 4, 2 * fewest_cases(self._config.gate.margin))
        rare = [test for test in self._deciding() if len(test.case_ids) <= few]
        self._ahead = self._schedule
        incidents = [case.id for case in self._cases if case.incident]
        first = incidents + [case_id for test in rare for case_id in test.case_ids]
        yield [key for key in self._schedule if key[0] in guarded] + [(case_id, 0) for case_id in first]
        yield from self._find_relapses(incidents)
        for test in rare:
            for case_id in test.case_ids:
                if repeats := self._lookup(case_id, 1):
                    test.see(case_id, repeats)
        yield from self._test_in_sequence(at_once=len(guarded) == len(self._cases))
        self._ahead = []
        if not any(self._evidence.verdicts[test.rubric] in ("block", "inconclusive") for test in self._deciding()):
            gate = self._config.gate
            self._evidence.collapses = yield from find_collapses(
                self._cases, self._deciding(), self._baseline, gate, self._evidence.repeats, self._lookup
            )
            if budgets_of(self._config, stepwise=self._baseline.candidate.mode == "step"):
                case_ids = [case.id for case in self._cases]
                self._evidence.overruns = yield from find_overruns(
                    case_ids, self._results, self._baseline, gate.repeats
                )

    def _find_relapses(self, incidents: Sequence[str]) -> Iterator[list[Key]]:
        """An incident that the baseline had mended is back if it fails at once, and in most of its repeats."""
        mended = [case_id for case_id in incidents if self._baseline.clean.get(case_id) == self._baseline.repeats]
        suspects = [case_id for case_id in mended if not is_clean(self._results[case_id, 0])]
        repeats = range(self._config.gate.repeats)
        yield [(case_id, repeat) for case_id in suspects for repeat in repeats]
        for case_id in suspects:
            if 2 * sum(is_clean(self._results[case_id, repeat]) for repeat in repeats) <= len(repeats):
                self._evidence.relapses.append(case_id)

    def _test_in_sequence(self, at_once: bool) -> Generator[list[Key], None, None]:
        evidence, total, size, done = self._evidence, len(self._schedule), len(self._cases), 0
        while done < total:
            look = max(_FIRST_LOOK, done + max(2, done // 50))
            look = total if at_once else min(look, (done // size + 1) * size)
            self._ahead = self._schedule[look : look + max(self._config.replay.concurrency, total // 8)]
            yield self._schedule[done:look]
            for case_id, repeats in {key[0]: key[1] + 1 for key in self._schedule[done:look]}.items():
                evidence.repeats[case_id] = repeats
                self._see(case_id, repeats)
            done, deciding = look, self._deciding()
            evidence.verdicts = {
                rubric: test.verdict(len(deciding) or 1, done == total) for rubric, test in self._tests.items()
            }
            if self._is_clear({evidence.verdicts[test.rubric] for test in deciding}, done):
                return

    def _is_clear(self, verdicts: set[Verdict], done: int) -> bool:
        if "block" in verdicts or "inconclusive" in verdicts:
            return True
        if self._evidence.shortfall:
            # Nothing can pass, so repeats serve only to show a regression.
            return done >= len(self._cases) and not any(test.dropped for test in self._deciding())
        return "flag" not in verdicts and done >= fewest_cases(self._config.gate.margin)

    def _see(self, case_id: str, count: int) -> None:
        if not (repeats := self._lookup(case_id, count)):
            return
        for readings in repeats:
            for rubric, reading in readings.items():
                if reading.measured and rubric not in self._tests:
                    test = self._start_test(rubric)
                    for earlier, earlier_count in self._evidence.repeats.items():
                        if earlier_repeats := self._lookup(earlier, earlier_count):
                            test.see(earlier, earlier_repeats)
        for test in self._tests.values():
            test.see(case_id, repeats)

    def _start_test(self, rubric: str) -> PairedTest:
        floors = self._calibration.floors if applies(self._calibration, self._baseline) else {}
        advisory = rubric in self._baseline.advisory and rubric not in self._trusted
        margin = self._config.gate.margin
        floor = min(floors.get(rubric, 0.0), margin / 2)
        self._tests[rubric] = PairedTest(rubric, self._baseline, self._measured, margin, floor, advisory)
        return self._tests[rubric]

    def _deciding(self) -> list[PairedTest]:
        return [test for test in self._tests.values() if not test.advisory]

    def _lookup(self, case_id: str, repeats: int) -> list[Readings]:
        return [found for repeat in range(repeats) if (found := self._readings.get((case_id, repeat)))]
