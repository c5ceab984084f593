"""What a dialect declares, and how the declarations of all dialects are applied to a span."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from replaygate.ingest.reading.claims import TEXT_FIELDS, Claim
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
    shows: Mapping[tuple[str, ...], str] = field(default_factory=dict)
    """The role that some attributes show together, even on a span of a kind that no dialect knows."""
    claims: Mapping[str, Mapping[str, Claim]] = field(default_factory=dict)
    """What each attribute holds, on spans of a role or on `any`. Earlier ones take precedence."""
    marks: Sequence[str] = ()
    read: Hook | None = None
    """Reads what a table cannot describe. It runs after the claims, on spans that have one of the `marks`."""
    named: Mapping[str, Hook] = field(default_factory=dict)
    """The same, for spans that only their name tells apart."""


_Plan = tuple[list[tuple[str, str | None, Claim]], list[Hook]]


@dataclass(slots=True)
class _Layout:
    """What follows from the keys of a span alone. Few sets of keys occur."""

    present: frozenset[str]
    kinds: list[tuple[str, Mapping[str, str]]]
    implied: str
    plans: dict[str, _Plan]


class Dialects:
    def __init__(self, *dialects: Dialect) -> None:
        self._dialects = dialects
        self._kinds = {key: roles for dialect in dialects for key, roles in dialect.kinds.items()}
        self._implies = {key: role for dialect in dialects for key, role in dialect.implies.items()}
        self._named = {name: hook for dialect in dialects for name, hook in dialect.named.items()}
        self._shows = {keys: role for dialect in dialects for keys, role in dialect.shows.items()}
        self._keys = {*self._kinds, *self._implies}.union(*self._shows)
        for dialect in dialects:
            self._keys.update(dialect.marks, *dialect.claims.values())
        self._layout = lru_cache(maxsize=1024)(self._find_layout)

    def read(self, draft: Draft) -> None:
        attributes, span = draft.attributes, draft.span
        keys = tuple(attributes if len(attributes) <= _FEW_KEYS else filter(self._keys.__contains__, attributes))
        layout = self._layout(keys)
        role = layout.implied
        for key, roles in layout.kinds:
            if named := roles.get(str(attributes[key]).lower()):
                role = named
                if role != "other":
                    del attributes[key]
                break
        span.role = role
        if (plan := layout.plans.get(role)) is None:
            plan = layout.plans[role] = self._plan(layout.present, role)
        for key, text_field, claim in plan[0]:
            value = attributes[key]
            if text_field and type(value) is str and getattr(span, text_field) is None:
                # What the claim would do, without the cost of calling it.
                setattr(span, text_field, value or None)
            elif value is None or (value := claim(draft, value)) is not None:
                attributes[key] = value
                continue
            del attributes[key]
        for hook in plan[1]:
            hook(draft)
        if span.name in self._named:
            self._named[span.name](draft)

    def _find_layout(self, keys: tuple[str, ...]) -> _Layout:
        present = frozenset(self._keys.intersection(keys))
        kinds = [(key, roles) for key, roles in self._kinds.items() if key in present]
        shown = next((role for together, role in self._shows.items() if present.issuperset(together)), "other")
        implied = next((role for key, role in self._implies.items() if key in present and not kinds), shown)
        return _Layout(present, kinds, implied, {})

    def _plan(self, present: frozenset[str], role: str) -> _Plan:
        tables = [dialect.claims.get(scope, {}) for dialect in self._dialects for scope in (role, "any")]
        claims: dict[str, Claim] = {}
        for table in tables:
            claims |= {key: claim for key, claim in table.items() if key in present and key not in claims}
        hooks = [d.read for d in self._dialects if d.read and not present.isdisjoint(d.marks)]
        return [(key, TEXT_FIELDS.get(claim), claim) for key, claim in claims.items()], hooks
