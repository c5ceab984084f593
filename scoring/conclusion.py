"""Turns what a comparison found into a verdict, its reason, and the notes for the receipt."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import TypeGuard

from replaygate.schemas.calibration import Calibration
from replaygate.schemas.config import Config
from replaygate.schemas.decision import Baseline, Collapse, Decision, PassK, RubricResult, Verdict
from replaygate.schemas.jsontext import content_hash
from replaygate.schemas.scores import Result, Score
from replaygate.scoring import power
from replaygate.scoring.budgets import budgets_of
from replaygate.scoring.paired import PairedTest
from replaygate.scoring.readings import errors_in, is_clean
from replaygate.scoring.wording import counted, crashes, guard_stops


@dataclass
class Evidence:
    shortfall: tuple[int, str] | None
    """The measured cases that the baseline lacks, and that in words."""
    planned: int = 0
    missing: int = 0
    repeats: dict[str, int] = field(default_factory=dict)
    """By case: how many of its trials the sequential test has seen."""
    tests: list[PairedTest] = field(default_factory=list)
    verdicts: dict[str, Verdict] = field(default_factory=dict)
    collapses: list[Collapse] = field(default_factory=list)
    relapses: list[str] = field(default_factory=list)
    """Promoted incidents that fail again."""
    overruns: list[tuple[Verdict, str]] = field(default_factory=list)
    """For each budget that was overrun: what follows from it, and that in words."""
    unmet: list[str] = field(default_factory=list)
    """The user's assertions that neither passed nor failed anywhere."""
    blind: list[str] = field(default_factory=list)
    """In words: the rubrics that the baseline hardly ever passes, and that the candidate has not mended."""
    trusted: Sequence[str] = ()


def applies(calibration: Calibration | None, baseline: Baseline) -> TypeGuard[Calibration]:
    measured_on = calibration and (calibration.suite_hash, calibration.scoring_hash, calibration.mode)
    return measured_on == (baseline.suite_hash, baseline.scoring_hash, baseline.candidate.mode)


def gate_hash(config: Config) -> str:
    return content_hash(config.gate.model_dump(mode="json", exclude={"seed"}))


def conclude(
    evidence: Evidence, results: Sequence[Result], baseline: Baseline, config: Config, calibration: Calibration | None
) -> Decision:
    hard = [(result, score) for result in results for score in result.scores if _rules_out_a_pass(score)]
    rubrics = list(_rubrics(evidence, [score for _, score in hard], config))
    decision = Decision(
        verdict="inconclusive",
        reason="",
        rubrics=rubrics,
        collapses=evidence.collapses,
        pass_k=_pass_k(evidence, results, baseline),
        margin=config.gate.margin,
        baseline_rates={c: {r: sum(own) / len(own) for r, own in rates.items()} for c, rates in baseline.rates.items()},
        trials=len(results),
        planned_trials=evidence.planned,
        lacking_cases=evidence.shortfall[0] if evidence.shortfall else _lacking(evidence, config),
    )
    decision.verdict, decision.reason = next(_findings(decision, evidence, results, hard))
    decision.notes = [*_notes(decision), *_budget_notes(evidence, baseline, config)]
    decision.notes.append(_calibrated(calibration, baseline, config))
    return decision


def _rules_out_a_pass(score: Score) -> bool:
    """What one overrun means depends on the other trials."""
    is_overrun = (score.rubric, score.outcome) == ("budget", "failed")
    return score.outcome != "passed" and (score.safety or (score.cap and not is_overrun))


def _findings(
    decision: Decision, evidence: Evidence, results: Sequence[Result], hard: Sequence[tuple[Result, Score]]
) -> Iterator[tuple[Verdict, str]]:
    """Gravest first."""

    def named(verdict: Verdict) -> str:
        names = [r.rubric for r in decision.rubrics if r.verdict == verdict and not r.advisory]
        return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))

    def collapses(verdict: Verdict, what: str) -> Iterator[tuple[Verdict, str]]:
        for c in decision.collapses:
            if c.verdict == verdict:
                change = f"from {c.baseline:.0%} to {c.candidate:.0%} on {counted(c.cases, 'case')}"
                yield verdict, f"{c.rubric} {what} in {c.stratum}, {change}"

    for kind, broken in (("a safety check failed", "safety"), ("a cap was broken", "cap")):
        if found := [(r, s) for r, s in hard if s.outcome == "failed" and getattr(s, broken)]:
            cases = counted(len({result.trial.case_id for result, _ in found}), "case")
            yield "block", f"{kind} on {cases}: {found[0][1].detail or found[0][1].rubric}"
    if guarded := guard_stops(results):
        yield "block", guarded
    yield from (finding for finding in evidence.overruns if finding[0] == "block")
    crashed = f"; {said}" if (said := crashes(results)) else ""
    if worse := named("block"):
        yield "block", f"{worse} regressed{crashed}"
    yield from ((verdict, reason + crashed) for verdict, reason in collapses("block", "collapsed"))
    if errors := errors_in(results, evidence.trusted):
        yield "inconclusive", errors
    if evidence.missing:
        yield "inconclusive", f"{evidence.missing} of {evidence.planned} trials have no result"
    if hard:
        cases, (result, score) = counted(len({result.trial.case_id for result, _ in hard}), "case"), hard[0]
        why = score.detail or result.trial.detail or score.outcome
        yield "inconclusive", f"{'a safety check' if score.safety else 'a cap'} went unmeasured on {cases}: {why}"
    if evidence.shortfall:
        yield "inconclusive", evidence.shortfall[1] + crashed
    if evidence.unmet:
        yield "inconclusive", f"the assertion {evidence.unmet[0]} scored no case; mend or remove it"
    if evidence.blind:
        remedy = "approve a sound baseline or, if the agent has changed on purpose, freeze new traffic"
        yield "inconclusive", f"the baseline {evidence.blind[0]}, so no regression can show there; {remedy}"
    if lost := named("inconclusive"):
        cut_short = Counter(r.trial.end for r in results if r.trial.end != "completed")
        ends = ", ".join(f"{count} trials {end}" for end, count in cut_short.items()) or "left unscored"
        yield "inconclusive", f"{lost} could not be measured where the baseline's could ({ends})"
    yield from collapses("inconclusive", "could no longer be measured")
    if evidence.relapses:
        back = counted(len(evidence.relapses), "incident")
        yield "flag", f"{back} that the baseline had mended came back, such as case {evidence.relapses[0][:12]}"
    yield from collapses("flag", "fell")
    yield from (finding for finding in evidence.overruns if finding[0] == "flag")
    for rubric, test in zip(decision.rubrics, evidence.tests, strict=True):
        low, high = rubric.interval
        if rubric.verdict == "flag" and not rubric.advisory and -rubric.margin < low <= high < 0:
            small = f"though by only {-rubric.difference:.1%} on average"
            yield "flag", f"{rubric.rubric} got worse on {test.worse:.0%} of cases, {small}{crashed}"
    if unclear := named("flag"):
        more = f"; the suite lacks about {decision.lacking_cases} cases for that" if decision.lacking_cases else ""
        yield "flag", f"a drop in {unclear} is neither shown nor ruled out{more}{crashed}"
    few = ", ".join(rubric.rubric for rubric in _widened(decision))
    looser = f", though few cases test {few}" if few else ""
    yield "pass", f"no rubric dropped by {100 * decision.margin:g}% or more{looser}{crashed}"


def _rubrics(evidence: Evidence, hard: Sequence[Score], config: Config) -> Iterator[RubricResult]:
    count = sum(not test.advisory for test in evidence.tests) or 1
    for test in evidence.tests:
        verdict = evidence.verdicts.get(test.rubric, "inconclusive")
        if outcomes := {score.outcome for score in hard if score.rubric == test.rubric}:
            verdict = "block" if "failed" in outcomes or verdict == "block" else "inconclusive"
        elif verdict == "flag" and evidence.shortfall:
            verdict = "inconclusive"
        yield test.result(verdict, count, config.gate.repeats)


def _lacking(evidence: Evidence, config: Config) -> int:
    """For the rubrics that the whole suite left undecided."""
    if sum(evidence.repeats.values()) < evidence.planned:
        return 0
    shares = [
        power.cases_to_pass(test.full_variance(config.gate.repeats), test.margin) / len(test.case_ids)
        for test in evidence.tests
        if evidence.verdicts.get(test.rubric) == "flag" and test.case_ids and not test.advisory
    ]
    return max(0, round((max(shares, default=0) - 1) * len(evidence.repeats)))


def _pass_k(evidence: Evidence, results: Sequence[Result], baseline: Baseline) -> list[PassK]:
    # Only trials in the random order count: the others were picked for looking bad.
    seen = [
        r for r in results if r.trial.repeat < evidence.repeats.get(r.trial.case_id, 0) and r.trial.end != "errored"
    ]
    repeats, clean = Counter(r.trial.case_id for r in seen), Counter(r.trial.case_id for r in seen if is_clean(r))
    before = Counter((count, baseline.repeats) for count in baseline.clean.values())
    after = Counter((clean[case_id], count) for case_id, count in repeats.items())

    def estimate(cases: Counter[tuple[int, int]], k: int) -> float | None:
        own = [pair for pair in cases if pair[1] >= k]
        return fmean([power.pass_k(*pair, k) for pair in own], [cases[pair] for pair in own]) if own else None

    return [
        PassK(k, estimate(before, k), estimate(after, k))
        for k in range(1, max([baseline.repeats, *repeats.values()]) + 1)
    ]


def _notes(decision: Decision) -> Iterator[str]:
    if decision.trials < decision.planned_trials and decision.verdict in ("pass", "block"):
        yield f"the answer was clear after {decision.trials} of at most {decision.planned_trials} trials"
    deciding = [rubric for rubric in decision.rubrics if rubric.cases and not rubric.advisory]
    if drops := ", ".join(f"{rubric.rubric} {rubric.detectable_drop:.0%}" for rubric in deciding):
        yield f"the smallest drop that this suite can detect: {drops}"
    if few := ", ".join(f"{r.rubric} {r.margin:.0%}" for r in _widened(decision)):
        yield f"some rubrics apply to few cases, so on those a pass rules out only a larger drop: {few}"
    if advisory := ", ".join(rubric.rubric for rubric in decision.rubrics if rubric.advisory):
        yield f"advisory, so reported without deciding: {advisory}"


def _budget_notes(evidence: Evidence, baseline: Baseline, config: Config) -> Iterator[str]:
    yield from (words for verdict, words in evidence.overruns if verdict == "pass")
    if unchecked := budgets_of(config).keys() - budgets_of(config, stepwise=baseline.candidate.mode == "step"):
        yield f"step mode cannot measure these budgets, so they were not checked: {', '.join(sorted(unchecked))}"


def _widened(decision: Decision) -> list[RubricResult]:
    return [r for r in decision.rubrics if r.cases and not r.advisory and round(r.margin - decision.margin, 2) > 0]


def _calibrated(calibration: Calibration | None, baseline: Baseline, config: Config) -> str:
    if calibration is None:
        stale = ""
    elif not applies(calibration, baseline):
        stale = " for this suite, judge and mode"
    elif calibration.gate_hash != gate_hash(config):
        stale = " for these [gate] settings"
    else:
        return f"in calibration, false blocks: {calibration.false_blocks}; misses: {calibration.misses}"
    return f"there are no calibrated error rates{stale}; `replaygate calibrate` measures them"
