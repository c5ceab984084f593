"""`[task]`: how runs are grouped into tasks for sampling."""

from typing import Self

from pydantic import model_validator

from replaygate.schemas.config.section import Section


class TaskRule(Section):
    name: str
    """The task of the runs that meet all of the rule's conditions."""
    request: str | None = None
    """A regular expression (RE2), searched for in the user's request without regard to case."""
    tool: str | None = None
    """A tool that the run called."""

    @model_validator(mode="after")
    def _has_a_condition(self) -> Self:
        if not (self.request or self.tool):
            raise ValueError("give the rule a `request` or a `tool`")
        return self


class TaskConfig(Section):
    attribute: str | None = None
    """The span or resource attribute that names the task."""
    rules: tuple[TaskRule, ...] = ()
    """Tried in order where the attribute is missing."""
