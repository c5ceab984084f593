"""Says what a replay will cost, and what it must skip, before anything is sent."""

from collections import Counter
from collections.abc import Iterator, Sequence

from replaygate.replay.spending import size_of
from replaygate.replay.step import model_for, why_skipped
from replaygate.schemas.case import Case
from replaygate.schemas.trial import Candidate
from replaygate.scoring.prices import cost_usd

_BYTES_PER_TOKEN = 4


def estimate(candidate: Candidate, cases: Sequence[Case], repeats: int) -> Iterator[str]:
    """From the recorded token counts, without the judge, caching or an early stop."""
    steps = [step for case in cases for run in case.runs for step in run.steps]
    skipped = [why_skipped(step) if candidate.mode == "step" else None for step in steps]
    sent, got, requests = Counter[str](), Counter[str](), Counter[str]()
    for step in (step for step, cause in zip(steps, skipped, strict=True) if not cause):
        model = model_for(candidate, step)
        requests[model] += repeats
        sent[model] += repeats * (step.input_tokens or size_of([*step.prompt, step.tools]) // _BYTES_PER_TOKEN)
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
