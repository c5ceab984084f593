"""What each mode of replay provides."""

from typing import Protocol

from replaygate.replay.disguise import Disguise
from replaygate.schemas.case import Case
from replaygate.schemas.trial import Trial


class Replayer(Protocol):
    async def replay(self, case: Case, repeat: int, disguise: Disguise) -> Trial:
        """Called for many cases at once. A failure of one is the trial's `end`, not an exception."""

    async def close(self) -> None: ...
