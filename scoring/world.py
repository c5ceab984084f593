"""Scores what a trajectory did to the world: the required state changes, and no others."""

from collections.abc import Iterator, Sequence
from typing import Any

from replaygate.schemas.case import Case
from replaygate.schemas.expectations import StepExpectation
from replaygate.schemas.jsontext import canonical, parsed
from replaygate.schemas.scores import Score
from replaygate.schemas.trial import Trial
from replaygate.schemas.turns import Turn
from replaygate.scoring.calls import Action, Matcher, Mismatch, action_of, briefing_of, is_effect
from replaygate.scoring.effects import effects_of, failed
from replaygate.scoring.fields import decision_fields, differences
from replaygate.scoring.overrides import Place, wrong_turn
from replaygate.scoring.subject import Subject, last_step


class World:
    def __init__(
        self, subject: Subject, case: Case, trial: Trial, turns: Sequence[Turn], rulings: dict[Place, StepExpectation]
    ) -> None:
        self._case, self._trial, self._turns, self._rulings = case, trial, turns, rulings
        self._config, self._expect = subject.config, subject.expect
        self.matcher = Matcher(subject.config, briefing_of(case.runs))
        self._recorded = effects_of(case.runs, subject.config)
        self._wrong_turn = wrong_turn(case, rulings)
        self._named = {call.name for path in (self._expect.effects or [], *self._expect.accept) for call in path}

    def scores(self) -> Iterator[Score]:
        end, done = self._trial.end, self._done()
        is_whole, ending = end in ("completed", "crashed"), end_of(self._trial)
        wanted, wrong = min(((path, self._wrong(path, done, is_whole)) for path in self._paths()), key=_faults)
        is_open = self._wrong_turn is not None and self._rulings[self._wrong_turn].scorer == "not_equals"
        if is_open and wrong and all(mismatch.expected is None for mismatch in wrong):
            yield Score("effects", "unscored", "nobody has said what should replace the rejected step")
        elif wrong:
            expected, actual = (self.matcher.spelled(own) or "no state change" for own in (wanted, done))
            placed = [((own.actual.run, own.actual.step), own) for own in wrong if own.actual]
            if omitted := next((own for own in wrong if not own.actual), None):
                placed.append((self._omitted_at(omitted), omitted))
            at, first = min(placed, key=lambda pair: (pair[0][0], pair[0][1] or 0))
            yield Score("effects", "failed", first.summary, *at, expected=expected, actual=actual)
        elif end == "completed":
            yield self._state(wanted)
        elif end == "crashed":
            yield Score("effects", "failed", "the agent crashed", *ending)
        else:
            # A replay that is blocked at a side effect has at least shown which one the agent wanted.
            shown = len(wanted) - sum(own.expected is not None for own in self.matcher.mismatches(wanted, done))
            if shown and (end == "blocked" or shown == len(wanted)):
                yield Score("effects", "passed")
            yield Score("effects", "blocked" if end == "blocked" else "stopped", self._trial.detail, *ending)

    def _counts(self, tool: str) -> bool:
        if self._expect.state is not None and (own := self._config.tools.get(tool)) and (own.sets or own.deletes):
            return False
        return is_effect(tool, self._config) or (tool in self._named and tool not in self._config.tools)

    def _done(self) -> list[Action]:
        """A write that the replay held back counts as made, unless the recording shows that it fails."""
        futile = [action_of(call) for run in self._case.runs for call in run.tool_calls if failed(call)]
        worked = self._recorded

        def went_through(action: Action, is_held: bool, has_failed: bool) -> bool:
            if not is_held:
                return not has_failed
            return not self._among(action, futile) or self._among(action, worked)

        runs, cut_short = self._trial.runs, self._trial.end != "completed"
        return [
            action
            for position, run in enumerate(runs)
            for call in run.tool_calls
            if self._counts(call.name)
            for action in [action_of(call, position)]
            if went_through(action, cut_short and call.result is None and run is runs[-1], failed(call))
        ]

    def _among(self, action: Action, others: Sequence[Action]) -> bool:
        return any(self.matcher.same(other, action) for other in others)

    def _paths(self) -> Iterator[list[Action]]:
        """Each set of state changes that is right."""
        required = self._recorded
        if self._expect.effects is not None:
            required = [action_of(call) for call in self._expect.effects]
            required += [action for action in self._recorded if action.name in self._expect.reads]
        if self._wrong_turn:
            correction = self._rulings[self._wrong_turn]
            instead = correction.answer.calls if correction.answer and correction.scorer != "not_equals" else []
            overruled = [action for action in self._recorded if _place(action) >= self._wrong_turn]
            required = self._without(required, overruled) + list(map(action_of, instead))
        paths = [required, *(list(map(action_of, path)) for path in self._expect.accept)]
        for at, ruling in self._rulings.items():
            rest = self._without(required, [action for action in self._recorded if _place(action) == at])
            paths += [rest + list(map(action_of, answer.calls)) for answer in ruling.accept]
        return ([action for action in path if self._counts(action.name)] for path in paths)

    def _without(self, actions: Sequence[Action], others: Sequence[Action]) -> list[Action]:
        return [own.expected for own in self.matcher.mismatches(actions, others) if own.expected]

    def _wrong(self, wanted: list[Action], done: list[Action], is_whole: bool) -> list[Mismatch]:
        wrong = [own for own in self.matcher.mismatches(wanted, done) if own.actual or is_whole]
        if not self._wrong_turn:
            return wrong
        # What followed an overruled step is neither required nor wrong.
        optional = [action for action in self._recorded if _place(action) > self._wrong_turn]
        return [own for own in wrong if own.expected or not (own.actual and self._among(own.actual, optional))]

    def _state(self, wanted: list[Action]) -> Score:
        trial, changes = self._trial, self._expect.state
        if changes is not None:
            if trial.final_state is None:
                return Score("effects", "unscored", "`state` needs an initial state, and simulated side effects")
            expected = _merged(parsed(self._case.initial_state or "{}"), changes)
        elif trial.final_state and trial.expected_state and not self.matcher.mismatches(self._recorded, wanted):
            expected = parsed(trial.expected_state)
        else:
            return Score("effects", "passed")
        before, after = decision_fields(expected), decision_fields(parsed(trial.final_state))
        if paths := differences(before, after):
            detail = f"a wrong final state: {', '.join(paths)}"
            return Score("effects", "failed", detail, *end_of(self._trial), canonical(before), canonical(after))
        return Score("effects", "passed")

    def _omitted_at(self, mismatch: Mismatch) -> tuple[int, int | None]:
        """The step that went on without the write: to a call that the recording made after it, or to its answer."""
        for position, (turn, run) in enumerate(zip(self._turns, self._trial.runs, strict=False)):
            calls, made = list(map(action_of, turn.tool_calls)), list(map(action_of, run.tool_calls))
            for index, call in enumerate(calls):
                if (
                    mismatch.expected
                    and self.matcher.same(mismatch.expected, call)
                    and not failed(turn.tool_calls[index])
                ):
                    beyond = [own.actual for own in self.matcher.mismatches(calls[:index], made) if own.actual]
                    later = [own.step for own in beyond if self._among(own, calls[index + 1 :])]
                    return position, later[0] if later else last_step(run)
        return end_of(self._trial)


def end_of(trial: Trial) -> tuple[int, int | None]:
    """The position of its last run, and that run's last step."""
    return (len(trial.runs) - 1, last_step(trial.runs[-1])) if trial.runs else (0, None)


def _faults(option: tuple[list[Action], list[Mismatch]]) -> int:
    return len(option[1])


def _place(action: Action) -> Place:
    return action.run, -1 if action.step is None else action.step


def _merged(state: Any, changes: Any) -> Any:
    if isinstance(state, dict) and isinstance(changes, dict):
        return state | {key: _merged(state.get(key), value) for key, value in changes.items()}
    return changes
