"""A trial's own copy of the state, and what simulated side effects do to it."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from replaygate.schemas.config.tools import ToolConfig
from replaygate.schemas.jsontext import as_text, object_in

_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_ID = re.compile(r"(^|_)(id|ID|number|key)$|[a-z]Id$")


def all_arguments(asked: str, given: str | None) -> str:
    """The model's, and what the function got in their place or beside them."""
    return as_text(object_in(asked) | object_in(given)) if given else asked


def stub_result(tool: ToolConfig, arguments: str, recorded: Iterable[str]) -> str:
    """The declared stub; or a recorded result of the tool, so that the agent finds its fields, with these arguments."""
    given = object_in(arguments)
    if tool.stub is not None:
        return as_text(_filled(tool.stub, given))
    like = next(filter(None, map(object_in, recorded)), None)
    return as_text({name: given.get(name, value) for name, value in like.items()} if like else given | {"ok": True})


def apply_write(state: Any, tool: ToolConfig, arguments: str, result: str | None) -> None:
    """Changes `state` as the tool's settings say. Without any, it updates the record that the call names."""
    fields = object_in(result) | object_in(arguments)
    for path, value in tool.sets.items():
        *parents, last = _keys(path, fields)
        holder = _descend(state, parents, create=True)
        if last.endswith("[]") and isinstance(holder, dict):
            if isinstance(items := holder.setdefault(last[:-2], []), list):
                items.append(_filled(value, fields))
        elif isinstance(holder, dict):
            holder[last] = _filled(value, fields)
    for path in tool.deletes:
        *parents, last = _keys(path, fields)
        holder = _descend(state, parents, create=False)
        if isinstance(holder, dict):
            holder.pop(last, None)
        elif isinstance(holder, list):
            holder[:] = [item for item in holder if not _is_named(item, last)]
    if not (tool.sets or tool.deletes):
        ids = {name: as_text(value) for name, value in object_in(arguments).items() if _ID.search(name)}
        # The record that most of the ids name: the order, and not the customer who placed it.
        named = [(count, record) for record, count in _records(state, ids, "") if count]
        if named:
            record = max(named, key=lambda pair: pair[0])[1]
            record |= {name: value for name, value in fields.items() if name in record}


def _records(value: Any, ids: dict[str, str], key: str) -> Iterator[tuple[dict[str, Any], int]]:
    if isinstance(value, dict):
        own = {key, as_text(value.get("id", ""))}
        yield value, sum(wanted in own or as_text(value.get(name)) == wanted for name, wanted in ids.items() if wanted)
        for name, child in value.items():
            yield from _records(child, ids, name)
    elif isinstance(value, list):
        for child in value:
            yield from _records(child, ids, "")


def _keys(path: str, fields: dict[str, Any]) -> list[str]:
    return [as_text(_filled(key, fields)) for key in path.split(".")]


def _descend(value: Any, keys: list[str], create: bool) -> Any:
    for key in keys:
        if isinstance(value, dict):
            value = value.setdefault(key, {}) if create else value.get(key)
        else:
            value = next((item for item in value if _is_named(item, key)), None) if isinstance(value, list) else None
    return value


def _is_named(item: Any, key: str) -> bool:
    ids = [value for name, value in item.items() if _ID.search(name)] if isinstance(item, dict) else [item]
    return key in map(as_text, ids)


def _filled(template: Any, fields: dict[str, Any]) -> Any:
    """A text that is one placeholder becomes the value itself, so that a number stays a number."""
    if isinstance(template, dict):
        return {key: _filled(value, fields) for key, value in template.items()}
    if isinstance(template, list):
        return [_filled(value, fields) for value in template]
    if not isinstance(template, str):
        return template
    if whole := _PLACEHOLDER.fullmatch(template):
        return fields.get(whole[1])
    return _PLACEHOLDER.sub(lambda name: as_text(fields.get(name[1], name[0])), template)
