"""Turns what a tool returns or raises into text, and recorded text back into what the agent's code expects."""

import ast
import builtins
import inspect
import json
import re
import sys
import textwrap
import typing
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec

from replaygate.schemas.jsontext import parsed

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


def text_of(value: Any) -> str:
    if isinstance(value, str):
        return value
    try:
        return msgspec.json.encode(value, enc_hook=_plain).decode()
    except (TypeError, ValueError, RecursionError):
        return ascii(value)


def _plain(value: Any) -> Any:
    return value.model_dump(mode="json") if hasattr(value, "model_dump") else str(value)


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
    attributes = recorded if isinstance(recorded := parsed(fields or "{}"), dict) else {}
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


def result_reader(function: Callable[..., Any]) -> Callable[[str], Any]:
    """A trace spells an object and its JSON text alike, so the function has to say which it returns."""
    try:
        annotation = typing.get_type_hints(function).get("return", Any)
    except (NameError, TypeError):
        annotation = str if getattr(function, "__annotations__", {}).get("return") == "str" else Any
    if annotation is str or (annotation is Any and _returns_text(function)):
        return str
    if annotation == str | None:
        return lambda text: None if text == "null" else text
    if _is_plain(annotation):
        return _value
    from pydantic import PydanticUserError, TypeAdapter, ValidationError

    try:
        adapter = TypeAdapter(annotation)
    except PydanticUserError:
        convert: Callable[[Any], Any] = partial(msgspec.convert, type=annotation)
    else:
        # A model is recorded under its fields' names, not their aliases. pydantic 2.10 has no `by_name`.
        takes = inspect.signature(adapter.validate_python).parameters
        names: dict[str, Any] = {"by_name": True} if "by_name" in takes else {}
        convert = partial(adapter.validate_python, strict=False, **names)

    def typed(text: str) -> Any:
        try:
            return convert(_value(text))
        except (ValidationError, msgspec.ValidationError, TypeError):  # A stub, or a result that was reworded.
            return _value(text)

    return typed


def _is_plain(annotation: Any) -> bool:
    plain = (Any, dict, list, str, int, float, bool, type(None))
    origin = typing.get_origin(annotation)
    if origin is dict and typing.get_args(annotation)[:1] not in ((), (str,), (Any,)):  # JSON's keys are texts.
        return False
    if origin in (dict, list, typing.Union, type(int | None)):
        return all(map(_is_plain, typing.get_args(annotation)))
    return annotation in plain


def _value(text: str) -> Any:
    value = parsed(text)
    if value is text and (text[:1] in ("{", "[") or text in ("None", "True", "False")):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError):  # Some frameworks show the model a repr.
            return ast.literal_eval(text)
    return value


def _returns_text(function: Callable[..., Any]) -> bool:
    """Whether each `return` plainly gives a string, as `return json.dumps(...)` does."""
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(function)))
    except (OSError, TypeError, SyntaxError):
        return False
    values = [ast.unparse(node.value) for node in ast.walk(tree) if isinstance(node, ast.Return) and node.value]
    textual = re.compile(r"""f?["']|(str|(\w+\.)?dumps)\(|.*\.(text|model_dump_json\(\))$""")
    return bool(values) and all(map(textual.match, values))
