"""Decides what becomes of each tool call in one trial."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from replaygate.ingest.reading.calls import ANSWER_TOOLS
from replaygate.replay.disguise import Disguise
from replaygate.replay.trajectory.arguments import as_recorded, in_models_terms
from replaygate.replay.trajectory.context import Context
from replaygate.replay.trajectory.protocol import Call, Outcome
from replaygate.replay.trajectory.recording import Library, Matcher, Recording
from replaygate.replay.trajectory.state import all_arguments, apply_write, stub_result
from replaygate.schemas.case import Case
from replaygate.schemas.config import Config
from replaygate.schemas.config.tools import ToolConfig
from replaygate.schemas.errors import UserError
from replaygate.schemas.jsontext import canonical, parsed
from replaygate.schemas.run import ToolCall
from replaygate.schemas.tokens import tokens_in
from replaygate.schemas.trial import End, Trial
from replaygate.schemas.turns import Turn
from replaygate.scoring.effects import own_calls

_UNDECLARED = ToolConfig.model_construct()
_CONTEXT = "which was taken for context and not compared"


class Ended(Exception):
    """The trial can go no further."""

    def __init__(self, end: End, detail: str) -> None:
        self.end, self.detail = end, detail


class Guarded(Ended):
    def __init__(self, detail: str) -> None:
        super().__init__("crashed", detail)


class Toolbox:
    def __init__(self, case: Case, trial: Trial, config: Config, library: Library, disguise: Disguise) -> None:
        self._case = case
        self._trial, self._config, self._library, self._disguise = trial, config, library, disguise
        self.calls: list[ToolCall] = []
        """Every attempt, as the agent saw it."""
        self.tokenised = {"{}": "{}"}
        """The recorded texts that were shown, with their tokens: these need no scrubbing."""
        self._shown: dict[str, str] = {}
        self._recorded = [call for run in case.runs for call in run.tool_calls]
        self._recording = Recording(self._recorded, self.show)
        self._initial = case.initial_state
        self.state = None if self._initial is None else parsed(self.show(self._initial))
        if any(call.depth for call in self._recorded):
            self._note_inner_writes()

    def show(self, text: str) -> str:
        if (shown := self._shown.get(text)) is None:
            shown = self._shown[text] = self._disguise.show(text)
            self.tokenised[shown] = text
        return shown

    def definitions(self) -> dict[str, Any]:
        """The `description` and `parameters` of each tool that the recorded agent had."""
        lists = dict.fromkeys(step.tools for run in self._case.runs for step in run.steps if step.tools)
        return {part.name or "": parsed(self.show(part.content)) for tools in lists for part in tools.parts}

    def changes_state(self, name: str) -> bool:
        declared = self._trial.declared.get(name, {}).get("side_effect")
        return self._config.changes_state(name) if declared is None else declared

    def declare(self, name: str, side_effect: bool | None, match_on: tuple[str, ...] | None) -> None:
        """Takes what `@tool` says, as far as the configuration leaves it open."""
        tool, declared = self._config.tools.get(name, _UNDECLARED), self._trial.declared
        if side_effect is not None and tool.side_effect is None and not tool.live:
            own = declared.setdefault(name, {})
            own["side_effect"] = side_effect or own.get("side_effect", False)
        if match_on is not None and tool.match_on is None and "match_on" not in declared.get(name, ()):
            recorded = (one.arguments for one in self._recorded if one.name == name)
            # If the model gave none of them, as when they name one object, all its calls would score alike.
            if not match_on or any(f'"{key}"' in arguments for arguments in recorded for key in match_on):
                declared.setdefault(name, {})["match_on"] = match_on

    def owes_writes(self, played: Iterable[Turn]) -> bool:
        """Whether the recorded agent used a tool to change something in these turns more often than the candidate."""
        due = own_calls((call for turn in played for call in turn.tool_calls), self.changes_state)
        recorded = Counter(call.name for call in due if not call.is_error)
        return any(map(self.changes_state, recorded - Counter(call.name for call in self.calls)))

    def answer(self, call: Call, asked_of: Callable[[str], Sequence[str]]) -> Outcome:
        """Raises `Ended` at a side effect that is not simulated, and where there is no answer.

        `asked_of` gives the arguments that the candidate's model has given a tool.
        """
        tool = self._config.tools.get(call.name, _UNDECLARED)
        if call.side_effect and (tool.live or tool.borrow):
            raise UserError(
                f"The agent declares {call.name} a side effect, which can be neither `live` nor borrowed; "
                f"remove that from [tools.{call.name}]."
            )
        if call.name in ANSWER_TOOLS and not tool.live:  # A recording holds it as the answer, not as a call.
            return Outcome(-1, call.arguments)
        made = ToolCall(seq=len(self.calls), name=call.name, arguments=call.arguments)
        if call.by_code and call.name in self._recording.functions:
            call = self._as_recorded(call, made)
        elif call.required is not None:
            call = self._in_models_terms(call, made, asked_of(call.name))
        self.calls.append(made)
        if tool.live:
            self._trial.notes.append(f"{call.name} ran live")
            return Outcome(made.seq, live=True)
        if call.side_effect is not None or call.match_on is not None:  # It may have been defined after the import.
            self.declare(call.name, call.side_effect, call.match_on)
        recorded = (self._write if self.changes_state(call.name) else self._read)(call, made, tool)
        failed = made.is_error or made.refused
        if not call.by_code:
            return Outcome(made.seq, made.seen or "", failed, made.error_type)
        if recorded and recorded.given:
            fields = recorded.error_fields and self.show(recorded.error_fields)
            return Outcome(made.seq, made.result or "", made.error_type is not None, made.error_type, False, fields)
        return Outcome(made.seq, made.result or "", failed, made.error_type)

    def report(self, outcome: Outcome) -> None:
        """Takes the result of a live tool."""
        if outcome.number >= 0:
            made = self.calls[outcome.number]
            made.result, made.is_error = outcome.text, outcome.is_error

    def states(self) -> Sequence[str | None]:
        """The state after the candidate's side effects, and after the recorded ones."""
        if self._initial is None or self._config.replay.side_effects != "simulate":
            return None, None
        expected = parsed(self.show(self._initial))
        for call in own_calls(self._recorded, self.changes_state):
            if self.changes_state(call.name) and not (call.is_error or call.refused):
                tool = self._config.tools.get(call.name, _UNDECLARED)
                arguments = all_arguments(self.show(call.arguments), call.given and self.show(call.given))
                apply_write(expected, tool, arguments, self.show(call.result or ""))
        return canonical(self.state), canonical(expected)

    def _note_inner_writes(self) -> None:
        own = set(map(id, own_calls(self._recorded, self.changes_state)))
        for name in sorted({call.name for call in self._recorded if id(call) not in own}):
            if self.changes_state(name):
                self._trial.notes.append(f"{name} was recorded inside another side effect, where it is not tested")

    @cached_property
    def _context(self) -> Context:
        return Context(self._case.runs[0].start_ns, (self.show(one.result) for one in self._recorded if one.result))

    def _as_recorded(self, call: Call, made: ToolCall) -> Call:
        matcher = Matcher(call, self._config)
        nearest = self._recording.nearest_given(call, matcher)
        asked, given = self.show(nearest.arguments), self.show(nearest.given or "")
        if given == call.arguments:
            made.arguments, made.given = asked, given
        else:
            made.arguments, made.given, context = as_recorded(call, asked, given, matcher.match_on, self._context)
            self._trial.notes += [f"the agent's code gave {call.name} another `{name}`, {_CONTEXT}" for name in context]
        return replace(call, arguments=made.arguments)

    def _in_models_terms(self, call: Call, made: ToolCall, asked: Sequence[str]) -> Call:
        recorded = [one for one in self._recorded if one.name == call.name]
        made.arguments, left_out = in_models_terms(call, asked, recorded)
        for name in left_out:
            self._trial.notes.append(f"the agent's code gave {call.name} its `{name}`, which no recording shows")
        return replace(call, arguments=made.arguments)

    def _write(self, call: Call, made: ToolCall, tool: ToolConfig) -> ToolCall | None:
        """Like `_read`, it fills in `made`, and gives the recorded call that it took the outcome from."""
        self._trial.refused_side_effects += 1
        if self._config.replay.side_effects == "stop":
            made.refused = True
            raise Ended("blocked", f"{call.name} is a side effect, and was not executed")
        recorded = self._take(call, Matcher(call, self._config))
        if recorded and _has_outcome(recorded):
            self._copy(recorded, made)
            made.given = made.given or (None if call.by_code else recorded.given and self.show(recorded.given))
        else:
            recorded = None
            succeeded = (one for one in self._recorded if one.name == call.name and not (one.is_error or one.refused))
            results = (self.show((one.result if call.by_code else one.seen) or "") for one in succeeded)
            made.result = stub_result(tool, all_arguments(call.arguments, made.given), results)
            self._trial.notes.append(f"{call.name} had no recorded result, and got a stub")
        if not (made.is_error or made.refused):
            apply_write(self.state, tool, all_arguments(call.arguments, made.given), made.result)
        return recorded

    def _read(self, call: Call, made: ToolCall, tool: ToolConfig) -> ToolCall:
        matcher = Matcher(call, self._config)
        recorded = self._take(call, matcher)
        if recorded and _has_outcome(recorded):
            return self._copy(recorded, made)
        if tool.borrow and (borrowed := self._borrow(call.name, made.given or call.arguments, matcher)):
            return self._copy(borrowed, made)
        if recorded:
            raise Ended("stopped", f"{call.name} was recorded without its result")
        raise Ended("stopped", self._recording.miss(call, matcher))

    def _take(self, call: Call, matcher: Matcher) -> ToolCall | None:
        recorded, is_same, used_up = self._recording.take(call, matcher)
        while recorded and recorded.retried and not (call.by_code or used_up):  # No code runs that would try again.
            recorded, is_same, used_up = self._recording.take(call, matcher)
        if recorded and is_same:
            self.tokenised |= {call.arguments: recorded.arguments, call.name: recorded.name}
        if used_up:
            self._trial.notes.append(f"{call.name} was called more often than recorded, and got its last answer again")
        return recorded

    def _borrow(self, name: str, arguments: str, matcher: Matcher) -> ToolCall | None:
        changes, _ = self._disguise.hide([arguments])
        if not (found := self._library.find(name, changes.get(arguments, arguments), matcher)):
            return None
        borrowed, lender = found
        tokens = tokens_in(f"{borrowed.result} {borrowed.shown}")
        self._disguise.adopt([identifier for identifier in lender.identifiers if identifier.token in tokens])
        self._trial.notes.append(f"{name} borrowed an answer from another recording")
        return borrowed

    def _copy(self, recorded: ToolCall, made: ToolCall) -> ToolCall:
        self._trial.simulated_answers += 1
        unsaid = "the call was refused" if recorded.refused else "the call failed"
        made.result = unsaid if recorded.result is None else self.show(recorded.result)
        made.is_error, made.error_type, made.refused = recorded.is_error, recorded.error_type, recorded.refused
        made.policy_decision, made.latency_ms = recorded.policy_decision, recorded.latency_ms
        made.shown = recorded.shown and self.show(recorded.shown)
        return recorded


def _has_outcome(call: ToolCall) -> bool:
    return call.result is not None or call.refused or call.is_error
