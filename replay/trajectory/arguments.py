"""A recording holds the arguments that the model gave. The function may take them in an object, or with more."""

from collections.abc import Iterable, Sequence
from typing import Any

from replaygate.replay.trajectory.protocol import Call
from replaygate.schemas.jsontext import dumps, parsed
from replaygate.schemas.run import ToolCall


def in_models_terms(call: Call, asked: Iterable[str], recorded: Sequence[ToolCall]) -> tuple[str, list[str]]:
    """The call's arguments, and the names of those that the agent's code added, which were left out.

    `asked` are the arguments that the candidate's model has given this tool, and `recorded` the tool's calls.
    """
    given, required = _fields(call.arguments), call.required or ()
    models = [*map(_fields, asked)] or [_fields(one.arguments) for one in recorded if one.step is not None]
    if not models:
        return call.arguments, []
    named = set(call.match_on or ()).union(*models, *(_fields(one.arguments) for one in recorded))
    # Giving an optional argument is a decision of the candidate's code, unless `match_on` says otherwise.
    own = [name for name in given if name not in named and (name in required or call.match_on is not None)]
    if not own:
        return call.arguments, []
    left_out = []
    for name in own:
        value = given.pop(name)
        if isinstance(value, dict) and (named - given.keys()) & value.keys():
            closest = max(models, key=lambda model: sum(item in value.items() for item in model.items()))
            given |= {key: one for key, one in value.items() if key in closest or not _is_default(call, key, one)}
        else:
            left_out.append(name)
    return dumps(given), left_out


def _is_default(call: Call, name: str, value: Any) -> bool:
    return value in (call.defaults.get(name), [], {})


def _fields(arguments: str) -> dict[str, Any]:
    return value if isinstance(value := parsed(arguments), dict) else {}
