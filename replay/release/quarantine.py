"""Sets aside the cases that `[[suite.quarantine]]` names, until each entry expires."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from replaygate.schemas.case import Case
from replaygate.schemas.config import Config
from replaygate.schemas.errors import UserError
from replaygate.scoring.overrides import expectations_of


@dataclass(frozen=True)
class Quarantined:
    ids: set[str]
    lines: list[str]
    """For the receipt."""


def quarantined(cases: Sequence[Case], config: Config) -> Quarantined:
    ids, lines = set(), []
    for entry in config.suite.quarantine:
        named = [case for case in cases if case.id.startswith(entry.case)]
        if len(named) > 1:
            raise UserError(f"Several cases begin with {entry.case}; give more of the id under [[suite.quarantine]].")
        if named and expectations_of(named[0], config).safety:
            raise UserError(f"{entry.case} is a safety case, which cannot be quarantined; remove its entry.")
        if not named:
            lines.append(f"{entry.case} is not in the gate set, so {entry.owner} can remove its entry")
        elif entry.expires < date.today():
            lines.append(f"{entry.case} counts again: {entry.owner}'s quarantine expired on {entry.expires}")
        else:
            ids.add(named[0].id)
            lines.append(f"{entry.case} until {entry.expires}, owned by {entry.owner}: {entry.reason}")
    return Quarantined(ids, lines)
