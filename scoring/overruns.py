"""Tells a broken budget from a noisy agent's stray overrun."""

import math
from collections import Counter, defaultdict
from collections.abc import Generator, Iterable, Mapping, Sequence

from replaygate.schemas.decision import Baseline, Verdict
from replaygate.schemas.scores import Result
from replaygate.scoring import power
from replaygate.scoring.strata import Key


def overruns_in(results: Iterable[Result]) -> dict[str, dict[str, int]]:
    """By budget and limit, then by case: how many trials went beyond it."""
    found: dict[str, Counter[str]] = defaultdict(Counter)
    for result in results:
        for budget in {score.expected or "" for score in result.failures if score.rubric == "budget"}:
            found[budget][result.trial.case_id] += 1
    return {budget: dict(sorted(cases.items())) for budget, cases in sorted(found.items())}


def find_overruns(
    case_ids: Sequence[str], results: Mapping[Key, Result], baseline: Baseline, repeats: int
) -> Generator[list[Key], None, list[tuple[Verdict, str]]]:
    """Yields the trials that it needs: every case once, and all repeats of one that overruns."""
    yield [(case_id, 0) for case_id in case_ids]
    at_first = overruns_in(results[case_id, 0] for case_id in case_ids)
    suspects = sorted({case_id for cases in at_first.values() for case_id in cases})
    yield (trials := [(case_id, repeat) for case_id in suspects for repeat in range(repeats)])
    in_all = overruns_in(results[key] for key in trials)
    findings: list[tuple[Verdict, str]] = []
    for budget, cases in at_first.items():
        known = baseline.overruns.get(budget, {})
        before, measured = sum(known.get(case_id, 0) for case_id in case_ids), len(case_ids) * baseline.repeats
        always = {case_id for case_id in cases if in_all[budget][case_id] == repeats}
        is_no_accident = len(case_ids) * (before / measured) ** repeats < power.FALSE_BLOCKS
        chance = _fisher(len(cases), len(case_ids), before, measured)
        broken = f"the budget of {budget} was overrun on {len(cases)} of {len(case_ids)} cases"
        if (always - known.keys() and is_no_accident) or chance < power.LAST_FALSE_BLOCKS:
            findings.append(("block", broken))
        elif always:
            findings.append(("flag", f"{broken}, and the baseline overruns it too; raise it, or mend the agent"))
        else:
            findings.append(("flag" if chance < power.FALSE_FLAGS else "pass", f"{broken}, but not in every repeat"))
    return findings


def _fisher(overruns: int, trials: int, before: int, measured: int) -> float:
    """Fisher's exact test: the chance that so many of all the overruns fall to the candidate."""
    every = overruns + before
    ways = sum(math.comb(trials, own) * math.comb(measured, every - own) for own in range(overruns, every + 1))
    return ways / math.comb(trials + measured, every)
