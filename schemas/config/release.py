"""`[suite]`: where the frozen suite lies, and which of its cases are set aside."""

from datetime import date

from pydantic import Field

from replaygate.schemas.config.section import Section


class Quarantine(Section):
    case: str = Field(min_length=6)
    """The case's id, or the start of it. A safety case cannot be quarantined."""
    owner: str = Field(pattern=r"\S")
    """Who will mend it."""
    reason: str = Field(pattern=r"\S")
    """Why it is set aside."""
    expires: date
    """After this day, the case counts again."""


class SuiteConfig(Section):
    path: str = "golden"
    """The suite's folder, from the working directory."""
    quarantine: tuple[Quarantine, ...] = ()
    """Cases that are left out of the statistics for now. They are still checked for safety."""
