"""Names a failing trial's first wrong step, and the layer that the evidence points to."""

import math
import re
from collections.abc import Sequence

from replaygate.schemas.case import Case
from replaygate.schemas.decision import Versions
from replaygate.schemas.jsontext import canonical, parsed
from replaygate.schemas.messages import Message
from replaygate.schemas.run import Run, Step
from replaygate.schemas.scores import Cause, Layer, Score
from replaygate.schemas.trial import Trial
from replaygate.scoring.contracts import RECORDED_CALL
from replaygate.scoring.retrieval import other_documents

# Among failures at one step, the one that says most about the cause comes first.
_TELLING = ("retrieval", "loops", "safety", "schema", "effects", "tool_choice")
_NAMES: dict[Layer, str] = {"model": "the model", "prompt": "the prompt", "tool_schema": "the tool definitions"}


def cause_of(
    case: Case, trial: Trial, scores: Sequence[Score], candidate: Versions, baseline: Versions | None
) -> Cause | None:
    failures = [score for score in scores if score.outcome == "failed"]
    if not failures:
        return None
    first = min(failures, key=_precedence)
    if trial.end == "crashed" and not _is_decision(first):
        first = next((score for score in failures if (score.rubric, score.run) == ("completion", first.run)), first)
    summary = first.detail.partition(": ")[0] or f"{first.rubric} failed"

    def cause(layer: Layer, why: str) -> Cause:
        return Cause(layer, first.run, first.step, summary, f"{first.detail}; {why}")

    if first.detail.startswith(RECORDED_CALL):
        summary = first.detail
        return cause("tool_schema", "that call worked in production")
    if first.rubric == "retrieval":
        return cause("retrieval_index", "the same query found documents in the recording")
    for position, run in enumerate(trial.runs[: first.run + 1]):
        search = other_documents(case.runs, run)
        if search and (position < first.run or first.step is None or (search.step or 0) <= first.step):
            why = f"{first.detail}; before that, {search.name} found none of the recorded documents for the same query"
            return Cause("retrieval_index", position, search.step, f"{search.name} finds other documents", why)
    if trial.mode == "trajectory":
        if first.rubric == "loops" or summary.startswith(("over the loops", "over the retries", "over the steps")):
            return cause("workflow", "the agent's loop let that go on")
        if trial.end == "crashed" and first.run == max(len(trial.runs) - 1, 0) and not _is_decision(first):
            return cause("workflow", f"the agent's code ended with {trial.detail or 'a crash'}")
    return cause(*_by_change(case, trial, first, candidate, baseline))


def _precedence(score: Score) -> tuple[object, ...]:
    rank = _TELLING.index(score.rubric) if score.rubric in _TELLING else len(_TELLING)
    step = math.inf if score.step is None else score.step
    return score.advisory, score.run, step, not score.detail.startswith(RECORDED_CALL), rank


def _is_decision(score: Score) -> bool:
    """Whether the agent did something wrong, as against leaving something undone."""
    return score.rubric != "completion" and not score.detail.endswith(("was not called", "crashed"))


def _by_change(
    case: Case, trial: Trial, first: Score, candidate: Versions, baseline: Versions | None
) -> tuple[Layer, str]:
    """A wrong decision is laid at the door of the one part that changed. If several did, nobody can tell."""
    run = trial.runs[first.run] if first.run < len(trial.runs) else None
    step = next((own for own in run.steps if own.seq == first.step), run.steps[-1]) if run and run.steps else None
    recorded = _counterpart(case.runs, trial, first, step)
    changed = _observed(recorded, step) if recorded and step else []
    since = "since the recording"
    if trial.mode == "step" and baseline:
        since = "since the baseline"
        versions: dict[Layer, bool] = {
            "model": candidate.model != baseline.model,
            "prompt": candidate.prompt != baseline.prompt,
            "tool_schema": candidate.tools != baseline.tools,
        }
        changed = [layer for layer, differs in versions.items() if differs]
    redefined = _redefined(recorded.tools, step.tools) if recorded and step else set()
    involved = sorted(redefined.intersection(re.findall(r"[\w-]+", first.detail) + first.detail.split()))
    if involved and ("tool_schema" in changed or first.rubric == "schema"):
        return "tool_schema", f"the definition of {involved[0]} changed"
    if len(changed) == 1:
        return changed[0], f"only {_NAMES[changed[0]]} changed {since}"
    names = " and ".join(_NAMES[layer] for layer in changed)
    if changed:
        return "unknown", f"{names} changed {since}; gate them one at a time"
    if trial.mode == "trajectory" and not (recorded and step):
        return "unknown", "no model call was traced, so what changed is not known"
    if trial.mode == "trajectory" and run and _overrides_model(run, first):
        return "workflow", "the model asked for other calls than the agent made"
    return "unknown", "model, prompt and tools are unchanged, so it may be chance"


def _counterpart(runs: Sequence[Run], trial: Trial, first: Score, step: Step | None) -> Step | None:
    if step and trial.mode == "step":
        return runs[first.run].steps[step.seq]
    alike = [own for run in runs for own in run.steps if step and own.depth == step.depth and own.prompt]
    return next((own for own in alike if step and own.agent == step.agent), alike[0] if alike else None)


def _observed(recorded: Step, step: Step) -> list[Layer]:
    """What differs between a recorded model call and the candidate's, as far as both show it."""
    before, after = recorded.model or "", step.model or ""
    is_dated = any(a.startswith(f"{b}-20") for a, b in ((before, after), (after, before)))
    differs: dict[Layer, bool] = {
        "model": bool(before and after) and before != after and not is_dated,
        "prompt": bool(step.prompt) and _system(recorded) != _system(step),
        "tool_schema": recorded.tools_version != "inferred" and bool(_redefined(recorded.tools, step.tools)),
    }
    return [layer for layer, own in differs.items() if own]


def _system(step: Step) -> list[str]:
    return [message.text for message in step.prompt if message.role == "system"]


def _redefined(before: Message | None, after: Message | None) -> set[str]:
    if not before or not after or before == after:
        return set()
    old, new = ({(part.name or "", canonical(parsed(part.content))) for part in own.parts} for own in (before, after))
    return {name for name, _ in old ^ new}


def _overrides_model(run: Run, first: Score) -> bool:
    asked = sorted(call.name or "" for step in run.steps if step.reply for call in step.reply.calls)
    return first.rubric == "effects" and asked != sorted(call.name for call in run.tool_calls)
