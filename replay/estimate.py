"""Says what a replay will cost, and what it must skip, before anything is sent."""

from collections import Counter
from collections.abc import Iterable, Iterator

from replaygate.replay.bench import Bench
from replaygate.replay.spending import size_of
from replaygate.replay.step import model_for, why_skipped
from replaygate.schemas.case import Case
from replaygate.schemas.run import Step
from replaygate.scoring.prices import cost_usd

_BYTES_PER_TOKEN = 4


def estimate(bench: Bench, repeats: int) -> Iterator[str]:
    """From the recorded token counts and what the candidate adds, without the judge, caching or an early stop."""
    candidate, cases = bench.candidate, bench.cases
    steps, swapped = _steps_of(cases), _steps_of(map(bench.swap.applied_to, cases))
    skipped = [why_skipped(step) if candidate.mode == "step" else None for step in steps]
    sent, got, requests = Counter[str](), Counter[str](), Counter[str]()
    for step, new, cause in zip(steps, swapped, skipped, strict=True):
        if cause:
            continue
        model = model_for(candidate, step)
        requests[model] += repeats
        added = 0 if new is step else _tokens_in(new) - _tokens_in(step)
        sent[model] += repeats * max(0, (step.input_tokens or _tokens_in(step)) + added)
        got[model] += repeats * (step.output_tokens or size_of([step.reply]) // _BYTES_PER_TOKEN)
    # Priced as average requests, since some prices rise with the length of a prompt.
    each = {model: cost_usd(model, sent[model] // n, 0, got[model] // n) for model, n in requests.items()}
    total = sum((cost or 0) * requests[model] for model, cost in each.items())
    price = "at an unknown price" if None in each.values() else f"about ${max(total, 0.01):,.2f}"
    times = "once" if repeats == 1 else f"{repeats} times"
    yield (
        f"Estimate: replaying {len(cases)} cases {times} takes up to {requests.total():,} requests "
        f"and {sent.total() + got.total():,} tokens, {price}."
    )
    yield from (f"{count} steps will be skipped: {cause}." for cause, count in Counter(skipped).items() if cause)


def _tokens_in(request: Step) -> int:
    return size_of([*request.prompt, request.tools]) // _BYTES_PER_TOKEN


def _steps_of(cases: Iterable[Case]) -> list[Step]:
    return [step for case in cases for run in case.runs for step in run.steps]
