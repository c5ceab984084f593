"""Makes a trial out of a recording, for faults to be planted in."""

from msgspec.structs import replace

from replaygate.schemas.case import Case
from replaygate.schemas.run import Run
from replaygate.schemas.trial import Mode, Trial
from replaygate.schemas.turns import turns_of


def recorded_trial(case: Case, mode: Mode) -> Trial:
    """The trial of a candidate that does exactly what was recorded."""
    runs = list(map(copy_of, case.runs))
    if mode == "step":
        for run in runs:
            run.steps, run.retrievals = [step for step in run.steps if step.reply and not step.gap], []
            asked = {step.seq for step in run.steps}
            calls = [call for call in run.tool_calls if call.step in asked]
            run.tool_calls = [replace(call, result=None, is_error=False, refused=False) for call in calls]
        return Trial(case_id=case.id, repeat=0, mode=mode, runs=runs)
    played = []
    for turn in turns_of(runs):
        seqs = {None, *(step.seq for step in turn.steps)}
        retrievals = [own for own in runs[turn.run].retrievals if own.step in seqs]
        run = Run(trace_id=case.id, request=turn.request, final_answer=turn.answer, steps=turn.steps)
        played.append(renumbered(replace(run, tool_calls=turn.tool_calls, retrievals=retrievals)))
    return Trial(case_id=case.id, repeat=0, mode=mode, runs=played)


def copy_of(run: Run) -> Run:
    steps, calls = [replace(step) for step in run.steps], [replace(call) for call in run.tool_calls]
    return replace(run, steps=steps, tool_calls=calls, retrievals=[replace(own) for own in run.retrievals])


def renumbered(run: Run) -> Run:
    numbers: dict[int | None, int] = {step.seq: number for number, step in enumerate(run.steps)}
    for number, step in enumerate(run.steps):
        step.seq = number
    for number, call in enumerate(run.tool_calls):
        call.seq, call.step = number, numbers.get(call.step)
    for retrieval in run.retrievals:
        retrieval.step = numbers.get(retrieval.step)
    return run
