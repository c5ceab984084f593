"""Plays the user's turns of one case to an agent."""

from typing import Any, Protocol

from msgspec.structs import replace

from replaygate.replay.trajectory.history import earlier_messages, tool_messages
from replaygate.replay.trajectory.playback import Playback
from replaygate.replay.trajectory.protocol import GRACE
from replaygate.replay.trajectory.toolbox import Ended, Toolbox
from replaygate.replay.trajectory.user import Move, fits, simulated_move, user_script
from replaygate.schemas.case import Case
from replaygate.schemas.config.trajectory import TrajectoryConfig
from replaygate.schemas.run import Run
from replaygate.schemas.trial import Trial
from replaygate.schemas.turns import Turn, turns_of
from replaygate.scoring.models import Models

_UNSEEN = f"still ran {GRACE:g} s after the last answer, so its later calls were not seen"


class Speaker(Protocol):
    """A running agent. What it does, and its answer, go to the trial's `Playback`."""

    def say(self, messages: list[dict[str, Any]]) -> None: ...

    async def wind_down(self) -> None:
        """Lets work finish that the agent left running after its last answer."""


class Conversation:
    def __init__(
        self, case: Case, trial: Trial, toolbox: Toolbox, playback: Playback, config: TrajectoryConfig, models: Models
    ) -> None:
        self._case, self._trial, self._toolbox, self._playback = case, trial, toolbox, playback
        self._config, self._models, self._show = config, models, toolbox.show
        self._turns = turns_of(case.runs)
        self._messages: list[dict[str, Any]] = []
        # The agent gets earlier tool calls back only if it did in production.
        self._keeps_tools = any(message.calls for turn in self._turns[-1:] for message in turn.history)

    async def play(self, agent: Speaker) -> None:
        """Adds a run to the trial for each turn. Raises `Ended` if the conversation does not reach its end."""
        if not self._turns:
            raise Ended("stopped", "the recording holds no message of the user")
        self._messages = earlier_messages(self._turns[0].history, self._show)
        opening = self._case.user.opening if self._case.user else None
        for turn, following in zip(self._turns, [*self._turns[1:], None], strict=True):
            said, opening = opening or turn.request, None
            if not await self._play_turn(agent, turn, self._show(said), following):
                break

    async def _play_turn(self, agent: Speaker, turn: Turn, said: str, following: Turn | None) -> bool:
        """Whether the user goes on."""
        playback, told = self._playback, 0
        trace_id, request = self._case.runs[turn.run].trace_id, self._show(turn.request)
        playback.next_turn()
        text: str | None = None
        run: Run | None = None
        try:
            while True:
                self._messages.append({"role": "user", "content": said})
                text = run = None
                agent.say(self._messages)
                answer = await playback.answer()
                run = playback.take.run(trace_id, request, text := answer.text)
                if run.steps and (error := run.steps[-1].error) and not playback.take.exchanges:
                    raise Ended("errored", f"the agent's model call failed: {error}")
                if self._keeps_tools:
                    self._messages += tool_messages(run, run.tool_calls[told:], len(self._messages))
                self._messages.append({"role": "assistant", "content": text})
                move, told = await self._next_move(text, turn, following), len(run.tool_calls)
                if move.action != "say":
                    break
                said = move.text
            goes_on = move.action == "recorded" and following is not None
            if answer.busy and not goes_on:
                latency_ms, run = run.latency_ms, None
                await agent.wind_down()
                playback.raise_if_ended()
                run = playback.take.run(trace_id, request, text)
                run.latency_ms = latency_ms  # The user did not wait for that work.
                if playback.left == "work":
                    raise Ended("stopped", f"background work {_UNSEEN}; have the agent's function wait for it")
                if playback.left:
                    self._trial.notes.append(f"a loop in the background {_UNSEEN}")
            return goes_on
        finally:
            self._trial.runs.append(run or playback.take.run(trace_id, request, text))

    async def _next_move(self, answer: str, turn: Turn, following: Turn | None) -> Move:
        if answer == (recorded := self._show(turn.answer or "")):
            return Move("recorded")
        reply = self._show(following.request) if following else None
        if fits(answer, recorded, reply, self._toolbox.owes_writes(self._turns[: len(self._trial.runs) + 1])):
            return Move("recorded")
        if self._config.user_model is None:
            raise Ended(
                "diverged",
                f"the recorded user was not asked this, and no [trajectory] user_model is set to answer: {answer}",
            )
        if self._trial.simulated_turns >= self._config.max_simulated_turns:
            raise Ended("diverged", f"the agent still asks, after {self._trial.simulated_turns} simulated answers")
        script = self._case.user or user_script(self._case)
        assert script is not None
        goal, stop_when, *facts = map(self._show, (script.goal, script.stop_when, *script.facts))
        said = [(one["role"], one["content"]) for one in self._messages if one["role"] != "tool" and one["content"]]
        script = replace(script, goal=goal, facts=facts, stop_when=stop_when)
        move = await simulated_move(self._models, self._config.user_model, script, said, reply)
        self._playback.allow(self._config.timeout)
        if move.action == "say":
            self._trial.simulated_turns += 1
            self._trial.notes.append("a simulated user answered a question that the recorded user was not asked")
        elif move.action == "stop" and following:
            self._trial.notes.append("a simulated user ended the conversation before its recorded end")
        return move
