"""`[suite]`: where the frozen suite lies."""

from replaygate.schemas.config.section import Section


class SuiteConfig(Section):
    path: str = "golden"
    """The suite's folder, from the working directory."""
