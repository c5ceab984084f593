"""What a dialect declares, and how the declarations of all dialects are applied to a span."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from replaygate.ingest.reading.claims import Claim
from replaygate.ingest.reading.draft import Draft

Hook = Callable[[Draft], None]

_FEW_KEYS = 24


@dataclass(frozen=True)
class Dialect:
    """Emitters mix conventions, so each attribute is read by whichever dialect names it, on any span."""

    kinds: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """For each attribute that names a span's kind, the role that each lower-case value stands for."""
    implies: Mapping[str, str] = field(default_factory=dict)
    """The role that an attribute suggests, on a span whose kind is not named."""
    claims: Mapping[str, Mapping[str, Claim]] = field(default_factory=dict)
    """What each attribute holds, on spans of a role or on `any`. Earlier ones take precedence."""
    marks: Sequence[str] = ()
    read: Hook | None = None
    """Reads what a table cannot describe. It runs after the claims, on spans that have one of the `marks`."""
    named: Mapping[str, Hook] = field(default_factory=dict)
    """The same, for spans that only their name tells apart."""


class Dialects:
    def __init__(self, *dialects: Dialect) -> None:
        self._dialects = dialects
        self._kinds = {key: roles for dialect in dialects for key, roles in dialect.kinds.items()}
        self._implies = {key: role for dialect in dialects for key, role in dialect.implies.items()}
        self._named = {name: hook for dialect in dialects for name, hook in dialect.named.items()}
        self._keys = {*self._kinds, *self._implies}
        for dialect in dialects:
            self._keys.update(dialect.marks, *dialect.claims.values())
        self._role_keys = lru_cache(maxsize=1024)(self._find_role_keys)
        self._plan = lru_cache(maxsize=1024)(self._make_plan)

    def read(self, draft: Draft) -> None:
        attributes, span = draft.attributes, draft.span
        keys = tuple(attributes if len(attributes) <= _FEW_KEYS else filter(self._keys.__contains__, attributes))
        present, kinds, implied = self._role_keys(keys)
        for key in kinds:
            if span.role == "other" and (role := self._kinds[key].get(str(attributes[key]).lower())):
                span.role = role
                del attributes[key]
        if span.role == "other" and not kinds:
            span.role = implied
        claims, hooks = self._plan(present, span.role)
        for key, claim in claims:
            if (value := attributes.get(key)) is not None:
                if (left := claim(draft, value)) is None:
                    del attributes[key]
                else:
                    attributes[key] = left
        for hook in hooks:
            hook(draft)
        if span.name in self._named:
            self._named[span.name](draft)

    def _find_role_keys(self, keys: tuple[str, ...]) -> tuple[frozenset[str], list[str], str]:
        present = frozenset(self._keys.intersection(keys))
        implied = next((role for key, role in self._implies.items() if key in present), "other")
        return present, [key for key in self._kinds if key in present], implied

    def _make_plan(self, present: frozenset[str], role: str) -> tuple[list[tuple[str, Claim]], list[Hook]]:
        tables = [dialect.claims.get(scope, {}) for dialect in self._dialects for scope in (role, "any")]
        claims = [(key, claim) for table in tables for key, claim in table.items() if key in present]
        return claims, [d.read for d in self._dialects if d.read and not present.isdisjoint(d.marks)]
