"""Compares tool calls: on their decision fields, in any order, and each as often as it was made."""

import re
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

from replaygate.schemas.config import Config
from replaygate.schemas.expectations import Call
from replaygate.schemas.jsontext import canonical, dumps, parsed
from replaygate.schemas.messages import Message, Part
from replaygate.schemas.run import Run, Step, ToolCall
from replaygate.schemas.tool_names import looks_like_escalation
from replaygate.scoring.fields import Hints, decisive, differences, with_prose_of
from replaygate.scoring.models import SYSTEM_ROLES

_QUERY_KEYS = frozenset({"query", "q", "question", "search", "search_query", "keywords"})
_FILLERS = frozenset("a an and are do does for how i in is my of on or the to what".split())
_QUOTED = re.compile(r"""(?<!\w)['"`\u2018\u201c](\w+(?: \w+){1,4})['"`\u2019\u201d](?!\w)""")
# Calls that are not plainly equal are compared with this many others, so that time grows with their number.
_MOST_COMPARED = 16


class Action(NamedTuple):
    """A call, wherever it stood. Arguments of None match any."""

    name: str
    arguments: str | None
    run: int = 0
    step: int | None = None


class Mismatch(NamedTuple):
    """A call that is missing, one that is extra, or one with wrong arguments."""

    expected: Action | None
    actual: Action | None
    summary: str


def action_of(call: Part | ToolCall | Call, run: int = 0) -> Action:
    if isinstance(call, Part):
        return Action(call.name or "", call.content)
    if isinstance(call, ToolCall):
        return Action(call.name, call.arguments, run, call.step)
    return Action(call.name, None if call.arguments is None else dumps(call.arguments))


def call_of(action: Action) -> Call:
    arguments = parsed(action.arguments or "")
    return Call(action.name, arguments if isinstance(arguments, dict) else None)


def escalates(tool: str, config: Config) -> bool:
    declared = config.scoring.escalation_tools
    return looks_like_escalation(tool) if declared is None else tool in declared


def is_effect(tool: str, config: Config) -> bool:
    """A hand-over to a person is scored by itself, unless the user has declared it a side effect."""
    declared = tool in config.tools and config.tools[tool].side_effect
    return config.changes_state(tool) and bool(declared or not escalates(tool, config))


def briefing_of(runs: Sequence[Run]) -> Step | None:
    """A step that shows the agent's instructions, and its tools if any does."""
    return max((step for run in runs for step in run.steps), key=lambda step: bool(step.tools), default=None)


class Matcher:
    """The `briefing` holds the definitions and instructions in force, which give labels and defaults."""

    def __init__(self, config: Config, briefing: Step | None = None) -> None:
        self._config, self._tools = config, briefing.tools if briefing else None
        system = briefing.prompt[0] if briefing and briefing.prompt else None
        self._labels = _quoted(system if system and system.role in SYSTEM_ROLES else None)

    def mismatches(self, expected: Sequence[Action], actual: Sequence[Action]) -> list[Mismatch]:
        missing, extra = self._unpaired(expected, actual)
        found = []
        for wanted in sorted(missing, key=lambda action: action.arguments is None):
            alike = islice((got for got in extra if got.name == wanted.name), _MOST_COMPARED)
            if near := [(self._differing(wanted, got), got) for got in alike]:
                paths, got = min(near, key=lambda pair: len(pair[0]))
                extra.remove(got)
                found += [Mismatch(wanted, got, f"{wanted.name} has a wrong {', '.join(paths)}")] if paths else []
            else:
                found.append(Mismatch(wanted, None, f"{wanted.name} was not called"))
        return found + [Mismatch(None, got, f"an extra call of {got.name}") for got in extra]

    def _unpaired(self, expected: Sequence[Action], actual: Sequence[Action]) -> tuple[list[Action], list[Action]]:
        """What is left of each when equal calls are paired: first by a look-up, then by comparing a few."""
        if [action[:2] for action in expected] == [action[:2] for action in actual]:
            return [], []
        places: dict[str, deque[int]] = defaultdict(deque)
        for at, action in enumerate(actual):
            places[self._key(action)].append(at)
        left, missing = dict(enumerate(actual)), []
        for wanted in sorted(expected, key=lambda action: action.arguments is None):
            if wanted.arguments is not None and (equal := places.get(self._key(wanted))):
                del left[equal.popleft()]
            else:
                missing.append(wanted)
        unmatched = []
        for wanted in missing:
            alike = islice((at for at, got in left.items() if got.name == wanted.name), _MOST_COMPARED)
            if (match := next((at for at in alike if self.same(wanted, left[at])), None)) is None:
                unmatched.append(wanted)
            else:
                del left[match]
        return unmatched, list(left.values())

    def same(self, expected: Action, actual: Action) -> bool:
        return expected.name == actual.name and not self._differing(expected, actual)

    def fields(self, action: Action, beside: Action | None = None) -> Any:
        """The decision fields. What is prose in the call `beside` it is prose here too."""
        enums, defaults = _declared(self._tools, action.name)
        scoring, arguments = self._config.scoring, parsed(action.arguments or "{}")
        if defaults and isinstance(arguments, dict):
            arguments = defaults | {key: value for key, value in arguments.items() if value is not None}
        hints = Hints(enums, scoring.ordered, scoring.unordered, self._labels)
        match_on = self._config.match_on(action.name)
        if beside and match_on is None:
            arguments = with_prose_of(parsed(beside.arguments or ""), arguments, hints)
        return decisive(arguments, match_on, hints)

    def spelled(self, actions: Iterable[Action]) -> str:
        return "\n".join(sorted(map(self._key, actions)))

    def _key(self, action: Action) -> str:
        return f"{action.name}({'...' if action.arguments is None else canonical(self.fields(action))})"

    def _differing(self, expected: Action, actual: Action) -> list[str]:
        if expected.arguments in (None, actual.arguments):
            return []
        paths = differences(self.fields(expected), self.fields(actual, expected))
        if self._config.changes_state(expected.name) or self._config.match_on(expected.name) is not None:
            return paths
        wanted, got = parsed(expected.arguments or ""), parsed(actual.arguments or "")
        if not (isinstance(wanted, dict) and isinstance(got, dict)):
            return paths
        return [path for path in paths if not (path in _QUERY_KEYS and _ask_alike(wanted.get(path), got.get(path)))]


def _ask_alike(first: Any, second: Any) -> bool:
    """Two searches in words ask alike if one's terms are nearly all in the other, and their numbers are the same."""
    if not (isinstance(first, str) and isinstance(second, str)) or re.search(r"[=*{]", first):
        return False
    a, b = ({w.rstrip("s") for w in re.findall(r"\w+", text.lower()) if w not in _FILLERS} for text in (first, second))
    numbered = any(character.isdigit() for word in a ^ b for character in word)
    return not numbered and bool(a & b) and len(a & b) >= max(0.75 * min(len(a), len(b)), len(a) / 2)


@lru_cache(maxsize=1024)
def _quoted(instructions: Message | None) -> frozenset[str]:
    return frozenset(_QUOTED.findall(instructions.text) if instructions else ())


@lru_cache(maxsize=1024)
def definitions(tools: Message | None) -> dict[str, Any]:
    """The JSON Schema of each tool's arguments; None where a definition gives none."""
    described = {part.name or "": parsed(part.content) for part in tools.parts} if tools else {}
    return {name: own.get("parameters") if isinstance(own, dict) else None for name, own in described.items()}


@lru_cache(maxsize=4096)
def _declared(tools: Message | None, name: str) -> tuple[frozenset[str], dict[str, Any]]:
    """The arguments that are enums, and the defaults."""
    schema = definitions(tools).get(name)
    properties = schema.get("properties") if isinstance(schema, dict) else None
    own = {k: v for k, v in properties.items() if isinstance(v, dict)} if isinstance(properties, dict) else {}
    enums = frozenset(key for key, spec in own.items() if re.search(r'"(?:enum|\$ref)":', dumps(spec)))
    return enums, {key: spec["default"] for key, spec in own.items() if "default" in spec}
