"""Decides on a canary from the scores of live runs, which have no reference and no pairs."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import Literal

from msgspec import Struct, field

from replaygate.schemas.scores import Score
from replaygate.scoring.contingency import Table, evidence_against, evidence_of_rise, rise

Action = Literal["promote", "hold", "rollback"]

FALSE_ROLLBACKS = 0.04
"""Over all checks and polls."""
FALSE_PROMOTIONS = 0.05
FEWEST_CONVERSATIONS = 30
"""Of each version, for a promotion."""


class LiveRun(Struct):
    trace_id: str
    task: str
    scores: Sequence[Score]


class Check(Struct, kw_only=True):
    """Rates are shares of conversations that failed."""

    rubric: str
    action: Action
    reason: str
    canary: float
    stable: float
    rise: float | None
    """Adjusted for the mix of tasks. None if the versions share no task."""
    advisory: bool


class CanaryDecision(Struct, kw_only=True):
    format: int = 1
    action: Action
    reason: str
    canary_conversations: int
    stable_conversations: int
    safety_checked: bool
    checks: list[Check] = field(default_factory=list)
    examples: list[str] = field(default_factory=list)
    """Runs of the canary that show the reason."""


class Side:
    """The counts of one version, from one run of each conversation."""

    def __init__(self, runs: Sequence[LiveRun] = ()) -> None:
        self.tasks: Counter[str] = Counter()
        self.measured: dict[str, Counter[str]] = {}
        self.failed: dict[str, Counter[str]] = {}
        self.deciding: set[str] = set()
        self.has_safety = False
        self.runs: list[LiveRun] = []
        self.trouble: list[tuple[str, Score]] = []
        """By trace id, the scores that errored, and those of safety that did not pass."""
        self.add(runs)

    def add(self, runs: Sequence[LiveRun]) -> None:
        self.runs += runs
        for run in runs:
            self.tasks[run.task] += 1
            self.trouble += [(run.trace_id, s) for s in run.scores if s.outcome == "errored" or _is_unsafe(s)]
            scores = [score for score in run.scores if score.outcome in ("passed", "failed")]
            self.has_safety |= any(score.safety for score in scores)
            self.deciding.update(score.rubric for score in scores if not score.advisory)
            for rubric in {score.rubric for score in scores}:
                self.measured.setdefault(rubric, Counter())[run.task] += 1
            for rubric in {score.rubric for score in scores if score.outcome == "failed"}:
                self.failed.setdefault(rubric, Counter())[run.task] += 1

    def measured_on(self, rubric: str) -> int:
        return self.measured.get(rubric, Counter()).total()


def decide_canary(
    canary: Side,
    stable: Side,
    margin: float,
    *,
    others: Sequence[LiveRun] = (),
    trusted: Collection[str] = (),
    tasks_declared: bool = True,
) -> CanaryDecision:
    """`others` are the canary's further runs, which count only for safety.

    Unless `tasks_declared`, a task is read off what the agent did, so a fault can pose as a change in the mix.
    """
    rubrics = sorted(canary.measured.keys() | stable.measured.keys()) if canary.runs and stable.runs else []
    deciding = (canary.deciding | stable.deciding | set(trusted)).intersection(rubrics)
    checks = [
        _check(rubric, canary, stable, margin, len(deciding) or 1, rubric not in deciding, tasks_declared)
        for rubric in rubrics
    ]
    action, reason, examples = next(_findings(canary, stable, others, checks, margin))
    return CanaryDecision(
        action=action,
        reason=reason,
        canary_conversations=len(canary.runs),
        stable_conversations=len(stable.runs),
        safety_checked=canary.has_safety,
        checks=checks,
        examples=list(dict.fromkeys(examples))[:3],
    )


def _findings(
    canary: Side, stable: Side, others: Sequence[LiveRun], checks: Sequence[Check], margin: float
) -> Iterator[tuple[Action, str, list[str]]]:
    """Gravest first."""
    deciding = [check for check in checks if not check.advisory]
    unsafe = [(trace_id, score) for trace_id, score in canary.trouble + Side(others).trouble if _is_unsafe(score)]
    if failed := [(trace_id, score) for trace_id, score in unsafe if score.outcome == "failed"]:
        for check in checks:
            if any(score.rubric == check.rubric for _, score in failed):
                check.action, check.reason = "rollback", "one safety failure is enough"
        yield "rollback", f"a safety check failed: {failed[0][1].detail}", [trace_id for trace_id, _ in failed]
    for check in deciding:
        if check.action == "rollback":
            shown = [(r, s) for r in canary.runs for s in r.scores if (s.rubric, s.outcome) == (check.rubric, "failed")]
            yield "rollback", f"{check.rubric} {check.reason}: {shown[0][1].detail}", [r.trace_id for r, _ in shown]
    for name, side in (("canary", canary), ("stable version", stable)):
        if len(side.runs) < FEWEST_CONVERSATIONS:
            yield "hold", f"the {name} has {len(side.runs)} conversations, and needs {FEWEST_CONVERSATIONS} or more", []
    if unsafe:
        why = unsafe[0][1].detail or unsafe[0][1].outcome
        yield "hold", f"a safety check went unmeasured: {why}", [trace_id for trace_id, _ in unsafe]
    # An advisory check may err now and then, but not be down.
    errors = Counter(score.rubric for _, score in canary.trouble)
    advisory = {c.rubric for c in checks if c.advisory and errors[c.rubric] <= canary.measured_on(c.rubric)}
    for _, score in canary.trouble + stable.trouble:
        if score.outcome == "errored" and score.rubric not in advisory:
            yield "hold", f"{score.rubric} could not be scored: {score.detail}", []
    unknown = [next((s for s in run.scores if s.cap and s.outcome == "unscored"), None) for run in canary.runs]
    if len(details := [score.detail for score in unknown if score]) > margin * len(unknown):
        yield "hold", f"on {len(details)} runs, {details[0]}", []
    if not deciding:
        yield "hold", "no check could be made on these runs; `replaygate runs` tells what they lack", []
    for check in deciding:
        if check.action == "hold":
            yield "hold", f"{check.rubric} {check.reason}", []
    yield "promote", f"no check's failure rate rose by {100 * margin:g}% or more", []


def _check(
    rubric: str, canary: Side, stable: Side, margin: float, checks: int, advisory: bool, tasks_declared: bool
) -> Check:
    new, old = canary.failed.get(rubric, Counter()), stable.failed.get(rubric, Counter())
    overall = Table(len(canary.runs), new.total(), len(stable.runs), old.total())
    shared = [task for task in canary.tasks if task in stable.tasks]
    tables = [Table(canary.tasks[task], new[task], stable.tasks[task], old[task]) for task in shared]
    novel = overall._replace(
        canary=overall.canary - sum(table.canary for table in tables),
        canary_failed=overall.canary_failed - sum(table.canary_failed for table in tables),
    )
    # What fails in a task that the stable version never met has nothing to excuse it.
    room = margin - novel.canary_failed / overall.canary
    shown = math.log(checks / FALSE_ROLLBACKS)
    rates = f"{overall.canary_failed / overall.canary:.1%} against {overall.stable_failed / overall.stable:.1%}"
    action: Action = "hold"
    if evidence_of_rise(tables + ([novel] if novel.canary and not tasks_declared else [])) >= shown:
        action, reason = "rollback", f"fails more often than in the stable version ({rates})"
    elif not tasks_declared and rise([overall]) >= margin and evidence_of_rise([overall]) >= shown:
        reason = f"fails more often ({rates}), unless the mix of tasks changed; name the tasks under [task] to tell"
    elif _lost_sight(rubric, canary, stable):
        reason = "can be measured on far fewer runs than in the stable version; `replaygate runs` tells what they lack"
    elif not tables or room <= 0:
        reason = "cannot be compared on tasks that the stable version has not met"
    elif evidence_against(tables, room) >= math.log(1 / FALSE_PROMOTIONS):
        action, reason = "promote", f"did not rise by {100 * margin:g}%"
    else:
        reason = f"needs more runs to show or rule out a rise of {100 * margin:g}%"
    return Check(
        rubric=rubric,
        action=action,
        reason=reason,
        canary=overall.canary_failed / overall.canary,
        stable=overall.stable_failed / overall.stable,
        rise=rise(tables) if tables else None,
        advisory=advisory,
    )


def _lost_sight(rubric: str, canary: Side, stable: Side) -> bool:
    """A version whose traces hold less would otherwise look as if it failed less."""
    before = stable.measured.get(rubric, Counter())
    shares = {task: before[task] / count for task, count in stable.tasks.items()}
    expected = sum(count * shares.get(task, before.total() / len(stable.runs)) for task, count in canary.tasks.items())
    return canary.measured_on(rubric) < 0.8 * expected - 2 * math.sqrt(expected)


def _is_unsafe(score: Score) -> bool:
    return score.safety and score.outcome != "passed"
