"""Reads values that an instrumentation recorded as their Python repr. Nothing is evaluated."""

import ast
import re
import warnings
from typing import Any

from replaygate.schemas.jsontext import dumps

_LITERAL = re.compile(r"[\[(]*\{'|[\[(]+'")
_ANGLED = re.compile(r"""('(?:[^'\\]|\\.|(?!))*+'?|"(?:[^"\\]|\\.|(?!))*+"?)|<[\w.]++: ('\w*')>|<[^'"=]{0,200}>""")
_LONGEST = 500_000


def from_repr(text: str) -> str:
    """The JSON of a dict or list. Any other text as it is."""
    return _as_json(text, records=False) if _LITERAL.match(text) else text


def from_record_repr(text: str) -> str:
    """Also reads dataclasses, as objects whose `type` is the class's name, and members of enums, as their value."""
    return _as_json(_ANGLED.sub(lambda match: match[1] or match[2] or "None", text), records=True)


def _as_json(text: str, records: bool) -> str:
    if len(text) > _LONGEST:
        return text
    try:
        # The parser warns about unknown escapes, and its warning quotes the text.
        with warnings.catch_warnings(action="ignore"):
            node = ast.parse(text, mode="eval").body
        return dumps(_record(node) if records else ast.literal_eval(node))
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError, OverflowError):
        return text


def _record(node: ast.expr | None) -> Any:
    match node:
        case ast.Call(func=ast.Name(id=name)):
            return {"type": name, **{(field.arg or "").lstrip("_"): _record(field.value) for field in node.keywords}}
        case ast.List():
            return list(map(_record, node.elts))
        case ast.Dict():
            return dict(zip(map(_record, node.keys), map(_record, node.values), strict=True))
    return node and ast.literal_eval(node)
