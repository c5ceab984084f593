"""Finds the recorded answer to a tool call, by what the call means and never by its position."""

from collections.abc import Callable, Iterable, Sequence
from math import inf
from typing import Any

from replaygate.replay.trajectory.protocol import Call
from replaygate.schemas.case import Case
from replaygate.schemas.config import Config
from replaygate.schemas.jsontext import canonical, parsed
from replaygate.schemas.run import ToolCall
from replaygate.scoring.fields import decisive, differences, spelled_one_way


class Matcher:
    """How the calls of one tool are told apart. An argument that is left out equals its default."""

    def __init__(self, call: Call, config: Config) -> None:
        configured = config.match_on(call.name)
        self.match_on = call.match_on if configured is None else configured
        self._defaults = call.defaults

    def fields(self, arguments: str) -> Any:
        value = parsed(arguments or "{}")
        return decisive(self._defaults | value if isinstance(value, dict) else value, self.match_on)

    def fingerprint(self, arguments: str) -> str:
        return canonical(self.fields(arguments))


class Recording:
    """The calls of one case, for one trial. `show` turns their tokens into what the agent sees."""

    def __init__(self, calls: Iterable[ToolCall], show: Callable[[str], str]) -> None:
        self._all: dict[str, list[tuple[str, ToolCall]]] = {}
        self._show = show
        self.functions: set[str] = set()
        """The tools of which `@tool` recorded a call."""
        for call in calls:
            self._all.setdefault(call.name, []).append((spelled_one_way(show(call.arguments)), call))
            if call.given:
                self.functions.add(call.name)
        self._unused = {name: list(own) for name, own in self._all.items()}

    def nearest_given(self, call: Call, matcher: Matcher) -> ToolCall:
        """Of the calls of one of the `functions`, the one that was given the most similar arguments.

        Among those that the model asked for in the same words, it is the next to be taken.
        """
        spelled, called = spelled_one_way(call.arguments), matcher.fields(call.arguments)

        def distance(entry: tuple[str, ToolCall]) -> float:
            if not (given := entry[1].given):
                return inf
            if spelled_one_way(given := self._show(given)) == spelled:
                return -1
            return len(differences(matcher.fields(given), called))

        unused = self._unused[call.name]
        asked, nearest = min([*unused, *self._all[call.name]], key=distance)
        # Taking a call that is used up for one that is still due would hide that the latter was not made.
        if due := [entry for entry in unused if entry[0] == asked and entry[1].given]:
            nearest = min(due, key=distance)[1]
            places = [at for at, entry in enumerate(unused) if entry[0] == asked]
            unused.insert(places[0], unused.pop(next(at for at in places if unused[at][1] is nearest)))
        return nearest

    def take(self, call: Call, matcher: Matcher) -> tuple[ToolCall | None, bool, bool]:
        """The next recorded call that matches; whether it has the very same arguments; and whether all are used up,
        so that this is the last one again.

        Of calls that differ only in prose, one with the very same words comes first.
        """
        unused, spelled = self._unused.get(call.name, []), spelled_one_way(call.arguments)
        at = next((at for at, (arguments, _) in enumerate(unused) if arguments == spelled), None)
        if at is not None:
            return unused.pop(at)[1], True, False
        wanted = matcher.fingerprint(spelled)
        fitting = [one for one in self._all.get(call.name, []) if matcher.fingerprint(one[0]) == wanted]
        for at, one in enumerate(unused):
            if any(one is other for other in fitting):
                return unused.pop(at)[1], False, False
        same = [one for one in fitting if one[0] == spelled] or fitting
        return (same[-1][1], False, True) if same else (None, False, False)

    def miss(self, call: Call, matcher: Matcher) -> str:
        """The nearest recorded call, as a difference."""
        if call.name not in self._all:
            return f"{call.name} was never called in the recording, which has {', '.join(self._all) or 'no calls'}"
        called = matcher.fields(call.arguments)
        candidates = [matcher.fields(arguments) for arguments, _ in self._all[call.name]]
        nearest = min(candidates, key=lambda recorded: len(differences(recorded, called)))
        changes = [
            f"{path}: recorded {_at(nearest, path)}, called {_at(called, path)}"
            for path in differences(nearest, called)
        ]
        return f"{call.name} differs from the nearest recorded call in {'; '.join(changes)}"


def _at(value: Any, path: str) -> str:
    for key in path.split("."):
        if isinstance(value, dict):
            value = value.get(key)
    return "nothing" if value is None else canonical(value)


class Library:
    """The successful reads of all cases, for tools that may borrow. It is indexed on first use, by tokens."""

    def __init__(self, cases: Sequence[Case], config: Config) -> None:
        self._cases, self._config = cases, config
        self._reads: dict[str, dict[str, tuple[ToolCall, Case]]] = {}

    def find(self, name: str, arguments: str, matcher: Matcher) -> tuple[ToolCall, Case] | None:
        if name not in self._reads:
            self._reads[name] = self._index(name, matcher)
        return self._reads[name].get(matcher.fingerprint(arguments))

    def _index(self, name: str, matcher: Matcher) -> dict[str, tuple[ToolCall, Case]]:
        """A read made before its case changed anything is preferred, as the least particular to that case."""
        before: dict[str, tuple[ToolCall, Case]] = {}
        after: dict[str, tuple[ToolCall, Case]] = {}
        for case in self._cases:
            reads = before
            for call in (call for run in case.runs for call in run.tool_calls):
                if call.name == name and call.result is not None and not (call.is_error or call.refused):
                    for arguments in filter(None, (call.arguments, call.given)):
                        reads.setdefault(matcher.fingerprint(arguments), (call, case))
                elif self._config.changes_state(call.name):
                    reads = after
        return after | before
