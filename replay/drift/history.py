"""What `drift` remembers: a summary of every night, and each case's readings for the nights that tests still use."""

from datetime import datetime
from pathlib import Path
from typing import Literal

from msgspec import Struct, field

from replaygate.replay.documents import read_json, write_json
from replaygate.schemas.decision import Versions
from replaygate.schemas.errors import UserError

FORMAT = 1
HISTORY_FILE = "history.json"
REFERENCE_NIGHTS = 14
RECENT_NIGHTS = 7

PASS_RATE, JUDGE, SIMILARITY, COVERAGE = "pass rate", "meaning", "answer similarity", "suite coverage"
"""Signals. Each rubric is one too."""
GATE, HELD_OUT, FRESH = SETS = "gate", "held-out", "fresh"

Readings = dict[str, dict[str, float]]
"""By signal, then by case: a number from 0 to 1, where more is better."""
Status = Literal["steady", "alert", "ongoing", "inconclusive"]


class Signal(Struct):
    cases: int
    value: float
    change: float | None = None
    """From the reference, if there is one."""


class Measured(Struct, kw_only=True, omit_defaults=True):
    """One set on one night."""

    cases: int
    errored: int = 0
    signals: dict[str, Signal] = field(default_factory=dict)
    centroid_distance: float | None = None
    """The cosine distance between the mean embeddings of the recorded answers and of tonight's."""
    unsafe: list[str] = field(default_factory=list)
    """The cases that failed a safety check."""
    readings: Readings = field(default_factory=dict)


class Shift(Struct, kw_only=True):
    set: str
    signal: str
    change: float
    nights: int
    """How many of the latest nights it took to show."""
    since: datetime
    """When it first raised an alert."""


class Night(Struct, kw_only=True, omit_defaults=True):
    at: datetime
    epoch: str
    """Equal for nights with one gate set, baseline, scoring and embedding model. Only those are compared."""
    candidate: Versions
    sets: dict[str, Measured]
    status: Status = "inconclusive"
    reason: str = ""
    shifts: list[Shift] = field(default_factory=list)
    is_doubtful: bool = False
    """The gate set's pass rate fell too far to call the night steady, but not provably."""
    skipped: list[str] = field(default_factory=list)
    traffic_until_ns: int = 0
    """The next night's fresh sample begins here."""

    @property
    def is_usable(self) -> bool:
        return any(measured.readings for measured in self.sets.values())


class History(Struct, kw_only=True):
    format: int = FORMAT
    nights: list[Night] = field(default_factory=list)


def read_history(folder: Path) -> list[Night]:
    path = folder / HISTORY_FILE
    try:
        return read_json(path, History, FORMAT).nights if path.exists() else []
    except UserError as error:
        raise UserError(f"{error} Or move it away, to begin a new history.") from None


def comparable(nights: list[Night], epoch: str) -> list[Night]:
    return [night for night in nights if night.epoch == epoch and night.is_usable]


def reference_of(nights: list[Night]) -> list[Night]:
    """The first quiet nights. They stay fixed, so that a slow slide cannot drag its own reference along."""
    return [night for night in nights if not (night.shifts or night.is_doubtful)][:REFERENCE_NIGHTS]


def write_history(folder: Path, nights: list[Night]) -> None:
    """Forgets the readings that no test will use again, so that the file grows by a summary a night."""
    current = comparable(nights, nights[-1].epoch)
    # A few nights of another epoch, such as a trial run with other settings, must not cost this one its reference.
    epochs = {night.epoch for night in nights[-REFERENCE_NIGHTS:]}
    needed = [*current[-RECENT_NIGHTS:], *(night for one in epochs for night in reference_of(comparable(nights, one)))]
    for night in nights:
        if not any(night is one for one in needed):
            for measured in night.sets.values():
                measured.readings = {}
    folder.mkdir(parents=True, exist_ok=True)
    write_json(folder / HISTORY_FILE, History(nights=nights))
