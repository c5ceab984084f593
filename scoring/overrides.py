"""Lays the expectations in `replaygate.toml` over those in a case's file."""

import msgspec

from replaygate.schemas.case import Case
from replaygate.schemas.config import Config
from replaygate.schemas.errors import UserError
from replaygate.schemas.expectations import Expectations, StepExpectation

_SHORTEST_PREFIX = 8
_ADDED_TO = ("steps", "accept", "order", "forbidden", "checks")


def expectations_of(case: Case, config: Config) -> Expectations:
    """Lists of conditions grow, and other settings are replaced. A safety case stays one."""
    expect = case.expect
    for name, table in config.scoring.cases.items():
        if case.id == name or (len(name) >= _SHORTEST_PREFIX and case.id.startswith(name)):
            override = msgspec.convert(table, Expectations)
            changes = {key: getattr(override, key) for key in table}
            changes |= {key: getattr(expect, key) + changes[key] for key in _ADDED_TO if key in table}
            expect = msgspec.structs.replace(expect, **changes | {"safety": expect.safety or override.safety})
    return expect


def by_step(case: Case, expect: Expectations) -> dict[tuple[int, int], StepExpectation]:
    """By the position of the run and the `seq` of the step. Entries for one step are merged, the later winning."""
    found: dict[tuple[int, int], StepExpectation] = {}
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
