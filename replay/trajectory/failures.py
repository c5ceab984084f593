"""Records what a tool raised, and raises it again for the agent's handlers."""

import builtins
import json
import re
import sys
import typing
from contextlib import suppress
from typing import Any

from replaygate.schemas.jsontext import object_in

_TIMED_OUT = re.compile(r"time[d -]*out|deadline", re.IGNORECASE)
_NAMED_ERROR = re.compile(r"([\w.]+): ")
_LONGEST_FIELD = 2000
_HEADERS = ("content-type", "retry-after")
"""Those that handlers act on. Others may hold cookies."""


class ToolError(Exception):
    """A tool's recorded failure. Where its class is known, the exception is an instance of that too."""

    def __init__(self, text: str) -> None:
        Exception.__init__(self, text)

    def __str__(self) -> str:
        return str(self.args[0])


class _Headers(dict[str, str]):
    def __missing__(self, name: str) -> str:
        return dict(self)[name.lower()]

    def __contains__(self, name: object) -> bool:
        return str(name).lower() in self.keys()

    def get(self, name: str, default: Any = None) -> Any:
        return super().get(name.lower(), default)


class _Response:
    """Stands for the HTTP response that a recorded failure carried."""

    def __init__(self, fields: dict[str, Any]) -> None:
        vars(self).update(fields, headers=_Headers(fields.get("headers") or {}))

    def json(self) -> Any:
        return json.loads(self.text)  # type: ignore[attr-defined]


def fields_of(error: BaseException) -> dict[str, Any]:
    """What a handler may look at: the plain attributes, and the gist of an HTTP response."""
    fields = _plain_attributes(error, [*vars(error), "errno", "strerror", "code"])
    with suppress(Exception):
        response = vars(error).get("response")
        headers = {name: value for name in _HEADERS if (value := response.headers.get(name))}  # type: ignore[union-attr]
        fields["response"] = _plain_attributes(response, ["status_code", "reason", "reason_phrase"])
        fields["response"]["headers"] = headers
        # Asking an unread stream for its text would take it from the agent's handler.
        if isinstance(vars(response).get("_content"), bytes):
            fields["response"] |= _plain_attributes(response, ["text"])
    return fields


def _plain_attributes(holder: Any, names: list[str]) -> dict[str, Any]:
    """A long one is left out rather than cut, since the scrubber would not know half an identifier."""
    fields = {}
    for name in names:
        with suppress(Exception):  # A property may do anything, and recording must not change what is raised.
            if not name.startswith("_") and len(json.dumps(value := getattr(holder, name))) <= _LONGEST_FIELD:
                fields[name] = value
    return fields


def lacks_recording(error: BaseException) -> bool:
    """Whether a handler failed on something that the real exception may have had."""
    return isinstance(error, AttributeError) and isinstance(error.obj, ToolError | _Response)


def error_from(text: str, class_name: str | None, fields: str | None, namespace: dict[str, Any]) -> Exception:
    """`namespace` is that of the tool's module."""
    attributes = object_in(fields)
    if isinstance(response := attributes.get("response"), dict) and "status_code" in response:
        attributes["response"] = _Response(response)
    named = _NAMED_ERROR.match(text)
    spelled = _exception_class(named[1], namespace) if named else None
    kind = _exception_class(class_name or "", namespace) or spelled
    if named and spelled:
        text = text[named.end() :]
    if kind is None and _TIMED_OUT.search(text[:200]):
        kind = TimeoutError
    with suppress(TypeError):  # Not every class can be combined, or built from a text alone.
        if kind is not None and kind not in ToolError.__mro__:
            # On the class, the attributes also stand in for read-only properties.
            return typing.cast(Exception, type(kind.__name__, (ToolError, kind), attributes)(text))
    vars(error := ToolError(text)).update(attributes)
    return error


def _exception_class(name: str, namespace: dict[str, Any]) -> type[Exception] | None:
    module, _, name = name.rpartition(".")
    found = getattr(sys.modules.get(module, builtins), name, None) or namespace.get(name)
    return found if isinstance(found, type) and issubclass(found, Exception) else None
