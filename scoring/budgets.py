"""Holds each run to the user's caps."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from replaygate.schemas.config import Config
from replaygate.schemas.run import Run, ToolCall
from replaygate.schemas.scores import Score
from replaygate.scoring.effects import failed
from replaygate.scoring.fields import spelled_one_way
from replaygate.scoring.prices import cost_usd
from replaygate.scoring.subject import Subject

Spending = Iterable[tuple[int | None, float | None]]
"""What each step of a run added; None where that is unknown."""

# Step mode runs no tool and takes the recording's path.
_NEEDS_TRAJECTORY = ("steps", "retries", "loops", "tool_errors")


def identity(call: ToolCall) -> tuple[str, str]:
    return call.name, spelled_one_way(call.arguments)


def _loops(run: Run) -> Spending:
    seen: Counter[tuple[str, str]] = Counter()
    for call in run.tool_calls:
        seen[key := identity(call)] += 1
        yield call.step, int(seen[key] > 1)


def _retries(run: Run) -> Spending:
    last_failed: dict[tuple[str, str], bool] = {}
    for call in run.tool_calls:
        yield call.step, int(last_failed.get(key := identity(call), False))
        last_failed[key] = failed(call)
    yield from ((step.seq, 1) for step in run.steps if step.retries)


def _latency(run: Run) -> Spending:
    return [(None, run.latency_ms)] if run.latency_ms else [(s.seq, s.latency_ms) for s in run.steps] or [(None, None)]


def _tokens(run: Run) -> Spending:
    return [
        (s.seq, None if s.input_tokens is None or s.output_tokens is None else s.input_tokens + s.output_tokens)
        for s in run.steps
        if s.reply or not s.error
    ] or [(None, None)]


def _cost(run: Run) -> Spending:
    answered = [step for step in run.steps if step.reply or not step.error]
    return [(s.seq, cost_usd(s.model, s.input_tokens, s.cached_tokens, s.output_tokens)) for s in answered] or [
        (None, None)
    ]


_MEASURES: dict[str, Callable[[Run], Spending]] = {
    "steps": lambda run: [(step.seq, 1) for step in run.steps] or [(None, None)],
    "retries": _retries,
    "loops": _loops,
    "tool_errors": lambda run: [(c.step, int(failed(c) and not c.refused)) for c in run.tool_calls],
    "latency_ms": _latency,
    "tokens": _tokens,
    "cost_usd": _cost,
}


def spent(run: Run, budget: str) -> float | None:
    """What the run counts against the budget of that name; None if it is not known."""
    amounts = [amount for _, amount in _MEASURES[budget](run)]
    return None if None in amounts else sum(amount or 0 for amount in amounts)


def budgets_of(config: Config, stepwise: bool = False) -> dict[str, float]:
    """The limits that are set, and that the mode can measure."""
    limits = vars(config.budgets).items()
    return {n: limit for n, limit in limits if limit is not None and not (stepwise and n in _NEEDS_TRAJECTORY)}


def score_budgets(subject: Subject) -> Iterator[Score]:
    for name, limit in budgets_of(subject.config, subject.stepwise).items():
        yield from (_score(name, limit, run, position) for position, run in enumerate(subject.runs))


def _score(name: str, limit: float, run: Run, position: int) -> Score:
    spending = list(_MEASURES[name](run))
    total = 0.0
    for step, amount in spending:
        if (total := total + (amount or 0)) > limit:
            whole = sum(own or 0 for _, own in spending)
            detail = f"over the {name} budget: {whole:.10g} of {limit:.10g}"
            return Score("budget", "failed", detail, position, step, f"{limit:.10g} {name}", f"{whole:.10g}", cap=True)
    if any(amount is None or amount != amount for _, amount in spending):
        return Score("budget", "unscored", f"{name} is unknown, so its budget was not checked", position, cap=True)
    return Score("budget", "passed", "", position, cap=True)
