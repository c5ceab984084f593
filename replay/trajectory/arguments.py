"""Calls are matched and scored on the model's arguments. The function may take them in an object, or with more."""

from collections.abc import Iterable, Sequence
from typing import Any

from replaygate.replay.trajectory.context import Context
from replaygate.replay.trajectory.protocol import Call
from replaygate.schemas.jsontext import canonical, dumps, object_in
from replaygate.schemas.run import ToolCall
from replaygate.scoring.fields import decisive


def as_recorded(
    call: Call, asked: str, given: str, match_on: Sequence[str] | None, context: Context
) -> tuple[str, str, list[str]]:
    """Where `@tool` recorded what the model `asked` for and what the function was then `given`.

    Gives `asked` with every change that the call makes to `given`; the call's arguments with the recorded context;
    and the names of that context where it differs. A replayed agent cannot know for whom and when it first ran.
    """
    models, before, now = object_in(asked), object_in(given), object_in(call.arguments)
    named = {*models, *(match_on or ())}
    changed = (name for name in now if name not in named and now[name] != before.get(name))
    own = (name for name in changed if not _holds(now[name], models))
    excused = [name for name in own if context.explains(name, before.get(name), now[name], models.values())]
    now |= {name: before.get(name) for name in excused}
    was, made = (call.defaults | _flat(fields, models, named) for fields in (before, now))
    restated = dict(models)
    for name in dict.fromkeys((*was, *made)):
        old, new = was.get(name), made.get(name)
        if name in models and models[name] == old:
            restated[name] = new
        elif _decided(name, old, match_on) != _decided(name, new, match_on):
            # The code no longer converts or adds a value, which must not look like the recorded call.
            looks_same = new == (call.defaults | models).get(name)
            restated[name] = {"given": new, "instead_of": old} if looks_same else new
    kept = {name: value for name, value in restated.items() if value is not None or models.get(name, 0) is None}
    return dumps(kept), dumps(now), excused


def _holds(value: Any, names: Iterable[str]) -> bool:
    return isinstance(value, dict) and not value.keys().isdisjoint(names)


def _flat(fields: dict[str, Any], models: dict[str, Any], named: set[str]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in fields.items():
        flat |= value if name not in named and _holds(value, models.keys() - fields.keys()) else {name: value}
    return flat


def _decided(name: str, value: Any, match_on: Sequence[str] | None) -> str:
    return canonical(decisive({name: value}, match_on))


def in_models_terms(call: Call, asked: Iterable[str], recorded: Sequence[ToolCall]) -> tuple[str, list[str]]:
    """Where only the model's arguments were recorded: the call's, and the names of the code's own, which are left out.

    `asked` are the arguments that the candidate's model has given this tool, and `recorded` the tool's calls.
    """
    given, required = object_in(call.arguments), call.required or ()
    models = [*map(object_in, asked)] or [object_in(one.arguments) for one in recorded if one.step is not None]
    if not models:
        return call.arguments, []
    named = set(call.match_on or ()).union(*models, *(object_in(one.arguments) for one in recorded))
    # Giving an optional argument is a decision of the candidate's code, unless `match_on` says otherwise.
    own = [name for name in given if name not in named and (name in required or call.match_on is not None)]
    if not own:
        return call.arguments, []
    left_out = []
    for name in own:
        value = given.pop(name)
        if _holds(value, named - given.keys()):
            closest = max(models, key=lambda model: sum(item in value.items() for item in model.items()))
            given |= {key: one for key, one in value.items() if key in closest or not _is_default(call, key, one)}
        else:
            left_out.append(name)
    return dumps(given), left_out


def _is_default(call: Call, name: str, value: Any) -> bool:
    return value in (call.defaults.get(name), [], {})
