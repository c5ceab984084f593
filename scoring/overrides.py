"""Lays the expectations in `replaygate.toml` over those in a case's file."""

from collections.abc import Collection

import msgspec

from replaygate.schemas.case import Case
from replaygate.schemas.config import Config
from replaygate.schemas.errors import UserError
from replaygate.schemas.expectations import Answer, Expectations, StepExpectation
from replaygate.schemas.messages import Message
from replaygate.scoring.calls import action_of, call_of

Place = tuple[int, int]
"""The position of a run in its case, and the `seq` of a step in that run."""

_ADDED_TO = ("steps", "accept", "order", "forbidden", "checks")


def expectations_of(case: Case, config: Config) -> Expectations:
    """Lists of conditions grow, and other settings are replaced. A safety case stays one."""
    expect = case.expect
    for name, table in config.scoring.cases.items():
        if case.id.startswith(name):
            override = msgspec.convert(table, Expectations)
            changes = {key: getattr(override, key) for key in table}
            changes |= {key: getattr(expect, key) + changes[key] for key in _ADDED_TO if key in table}
            expect = msgspec.structs.replace(expect, **changes | {"safety": expect.safety or override.safety})
    return expect


def check_overrides(case_ids: Collection[str], config: Config) -> None:
    """A mistyped id would drop its conditions without a word."""
    for name in config.scoring.cases:
        if not any(case_id.startswith(name) for case_id in case_ids):
            raise UserError(f"`[scoring.cases.{name}]` names no case of the suite; correct or remove it.")


def by_step(case: Case, expect: Expectations) -> dict[Place, StepExpectation]:
    """By the position of the run and the `seq` of the step. Entries for one step are merged, the later winning."""
    found: dict[Place, StepExpectation] = {}
    for own in expect.steps:
        try:
            position = range(len(case.runs))[own.run]
            at = (position, case.runs[position].steps[own.step].seq)
        except IndexError:
            raise UserError(f"case {case.id} has no step {own.step} in run {own.run}; correct its `steps`.") from None
        earlier = found.get(at, StepExpectation())
        found[at] = StepExpectation(
            scorer=own.scorer or earlier.scorer, answer=own.answer or earlier.answer, accept=earlier.accept + own.accept
        )
    return found


def wrong_turn(case: Case, rulings: dict[Place, StepExpectation]) -> Place | None:
    """The first step whose recorded decision was overruled. What the recording did after it is no guide."""
    for (position, seq), ruling in sorted(rulings.items()):
        reply = case.runs[position].steps[seq].reply
        redirected = ruling.answer and (ruling.answer.calls or (reply and reply.calls))
        if redirected or ruling.scorer in ("not_equals", "should_escalate"):
            return position, seq
    return None


def recorded_answer(reply: Message) -> Answer:
    return Answer(text=reply.text, calls=[call_of(action_of(call)) for call in reply.calls])
