"""What `@tool` says in the agent's own code. It decides scores, although it comes with the change under test."""

from collections.abc import Iterable, Iterator, Mapping

from replaygate.schemas.case import Case
from replaygate.schemas.config import Config
from replaygate.schemas.config.tools import ToolConfig
from replaygate.schemas.scores import Result
from replaygate.schemas.trial import Declaration

Declared = Mapping[str, Declaration]


def as_declared(config: Config, declared: Declared) -> Config:
    tools = {name: config.tools.get(name, ToolConfig()).model_copy(update=own) for name, own in declared.items()}
    return config.model_copy(update={"tools": config.tools | tools}) if tools else config


def declared_in(results: Iterable[Result]) -> dict[str, Declaration]:
    declared: dict[str, Declaration] = {}
    for result in results:
        for name, own in result.trial.declared.items():
            declared[name] = declared.get(name, Declaration()) | own
    return dict(sorted(declared.items()))


def loosened(approved: Declared, declared: Declared, cases: Iterable[Case], config: Config) -> Iterator[str]:
    """The recorded writes of which less is compared than under the approved declarations."""
    before, now = as_declared(config, approved), as_declared(config, declared)
    for name in sorted({call.name for case in cases for run in case.runs for call in run.tool_calls}):
        old, new = before.match_on(name), now.match_on(name)
        compares_less = new is not None and (old is None or not set(old) <= set(new))
        if before.changes_state(name) and (compares_less or not now.changes_state(name)):
            yield name
