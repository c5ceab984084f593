"""Drafts what a case expects: from its recording, or from a person's ruling on it."""

from msgspec.structs import replace

from replaygate.schemas.case import Case
from replaygate.schemas.config import Config
from replaygate.schemas.errors import UserError
from replaygate.schemas.expectations import Answer, Expectations, StepExpectation
from replaygate.scoring.calls import call_of, is_effect
from replaygate.scoring.citations import cited, documents_of, unresolved
from replaygate.scoring.effects import effects_of
from replaygate.scoring.overrides import Place


def draft(case: Case, config: Config) -> Expectations:
    """The recording's state changes and no others, and citations if it gave some. Its path is not required."""
    retrieved = documents_of(case.runs)
    citations = [citation for run in case.runs for citation in cited(run.final_answer or "")] if retrieved else []
    return replace(
        case.expect,
        effects=[call_of(action) for action in effects_of(case.runs, config)],
        reads=sorted({c.name for run in case.runs for c in run.tool_calls if not is_effect(c.name, config)}),
        citations=len(unresolved(citations, retrieved, [])) < len(citations),
    )


def corrected(case: Case, config: Config, answer: Answer, at: Place | None = None) -> Expectations:
    """The reply should have been `answer`: by default the last that called those tools, or for text the last of all."""
    names = {call.name for call in answer.calls}
    at = at or (_last_calling(case, names) or _decisive(case, config) if names else _last(case))
    return _ruled(case, config, at, StepExpectation(answer=answer))


def rejected(case: Case, config: Config, at: Place | None = None) -> Expectations:
    """The reply was wrong: by default the last that changed state, or else the last of all."""
    return _ruled(case, config, at or _decisive(case, config), StepExpectation(scorer="not_equals"))


def escalated(case: Case, config: Config, at: Place | None = None) -> Expectations:
    """The agent should have handed over to a person, by default in place of the reply that `rejected` picks."""
    return _ruled(case, config, at or _decisive(case, config), StepExpectation(scorer="should_escalate"))


def _ruled(case: Case, config: Config, at: Place, ruling: StepExpectation) -> Expectations:
    if at not in _places(case):
        raise UserError(f"the run has no step {at[1]} with a reply; `replaygate show` lists its steps.")
    return replace(draft(case, config), steps=[*case.expect.steps, replace(ruling, run=at[0], step=at[1])])


def _places(case: Case) -> list[Place]:
    return [(position, step.seq) for position, run in enumerate(case.runs) for step in run.steps if step.reply]


def _last(case: Case) -> Place:
    return max(_places(case), default=(0, 0))


def _last_calling(case: Case, names: set[str]) -> Place | None:
    calls = [(position, call) for position, run in enumerate(case.runs) for call in run.tool_calls]
    return max(((at, call.step) for at, call in calls if call.name in names and call.step is not None), default=None)


def _decisive(case: Case, config: Config) -> Place:
    writes = {call.name for run in case.runs for call in run.tool_calls if is_effect(call.name, config)}
    return _last_calling(case, writes) or _last(case)
