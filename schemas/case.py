"""A case: a frozen conversation with what is expected of it."""

import msgspec

from replaygate.schemas.expectations import Expectations
from replaygate.schemas.run import Run
from replaygate.schemas.tokens import Identifier
from replaygate.schemas.turns import UserScript


class Case(msgspec.Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    id: str
    task: str
    trajectory: str
    traits: list[str] = msgspec.field(default_factory=list)
    """Those of its runs, and `state_change`."""
    incident: str | None = None
    """Why it was promoted from production. Such a case joins the gate set in every later cycle."""
    notes: list[str] = msgspec.field(default_factory=list)
    """What `freeze` had to assume. The receipt repeats them."""
    expect: Expectations = msgspec.field(default_factory=Expectations)
    user: UserScript | None = None
    """For the simulated user of trajectory mode."""
    runs: list[Run]
    identifiers: list[Identifier] = msgspec.field(default_factory=list)
    """Tokens with their kinds and shapes, never values."""

    @property
    def initial_state(self) -> str | None:
        return next((run.initial_state for run in self.runs if run.initial_state is not None), None)
