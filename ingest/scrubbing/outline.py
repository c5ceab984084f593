"""The objects in a text, which may be JSON, cut-off JSON, JSON within JSON or a Python repr."""

import re
from dataclasses import dataclass, field

_PIECE = re.compile(r"""[{}\[\]()]|["']([^"'\n{}\[\]]{1,80}+)["'] ?:|(?<![\w])(\w{1,80}+)=""")
_CLASS = re.compile(r"\w{1,40}$")


@dataclass(slots=True)
class Scope:
    """An object or a list. A list's objects stand under the list's key."""

    under: str = ""
    parent: "Scope | None" = None
    is_list: bool = False
    keys: list[str] = field(default_factory=list)
    ends: list[int] = field(default_factory=list)


def outline(text: str, start: int, end: int) -> dict[int, Scope]:
    """For the end of each key's colon or equals sign, the object that has the key."""
    scope, scopes = Scope(), {}
    for piece in _PIECE.finditer(text, start, end):
        if key := piece[1] or piece[2]:
            scope.keys.append(key)
            scope.ends.append(piece.end())
            scopes[piece.end()] = scope
        elif piece[0] in "}])":
            scope = scope.parent or scope
        elif piece[0] == "(" and (called := _CLASS.search(text[max(piece.start() - 40, 0) : piece.start()])):
            scope = Scope(called[0], scope)
        else:
            under = scope.under if scope.is_list else scope.keys[-1] if scope.keys else ""
            scope = Scope(under, scope, piece[0] == "[")
    return scopes
