"""`[task]`: how runs are grouped into tasks for sampling."""

from replaygate.schemas.config.section import Section


class TaskRule(Section):
    name: str
    request: str | None = None
    """A regular expression, searched for in the user's request without regard to case."""
    tool: str | None = None
    """A tool that the run called."""


class TaskConfig(Section):
    attribute: str | None = None
    """The span or resource attribute that names the task."""
    rules: tuple[TaskRule, ...] = ()
    """Tried in order where the attribute is missing."""
