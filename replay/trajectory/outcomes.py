"""Turns what a tool returns into text, and recorded text back into what the agent's code expects."""

import ast
import inspect
import re
import textwrap
import typing
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec

from replaygate.schemas.jsontext import parsed


def text_of(value: Any) -> str:
    if isinstance(value, str):
        return value
    try:
        return msgspec.json.encode(value, enc_hook=_plain).decode()
    except (TypeError, ValueError, RecursionError):
        return ascii(value)


def _plain(value: Any) -> Any:
    return value.model_dump(mode="json") if hasattr(value, "model_dump") else str(value)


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
