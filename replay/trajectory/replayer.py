"""Trajectory mode: runs the user's whole agent, with its tools answered from the recording."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from itertools import chain
from typing import Protocol

from replaygate.replay.cache import Cache
from replaygate.replay.disguise import Disguise
from replaygate.replay.trajectory.conversation import Conversation, Speaker
from replaygate.replay.trajectory.model_calls import ModelCalls, Replies
from replaygate.replay.trajectory.overrides import Overrides, system_prompts
from replaygate.replay.trajectory.playback import Playback
from replaygate.replay.trajectory.processes import PythonAgent
from replaygate.replay.trajectory.recording import Library
from replaygate.replay.trajectory.toolbox import Ended, Guarded, Toolbox
from replaygate.schemas.case import Case
from replaygate.schemas.config import Config
from replaygate.schemas.errors import UserError
from replaygate.schemas.texts import Texts
from replaygate.schemas.trial import Candidate, Trial
from replaygate.scoring.models import Models

_LONGEST_DETAIL = 600


class Agent(Protocol):
    def conversation(self, playback: Playback) -> AbstractAsyncContextManager[Speaker]: ...

    async def close(self) -> None: ...


class TrajectoryReplayer:
    def __init__(
        self,
        candidate: Candidate,
        config: Config,
        models: Models,
        cases: Sequence[Case],
        cache: Cache | None = None,
        cache_scope: str | None = None,
    ) -> None:
        if bool(candidate.agent) == bool(candidate.command):
            raise UserError("--mode trajectory needs either --agent MODULE:FUNCTION or --agent-command COMMAND.")
        if candidate.tools is not None:
            raise UserError("In trajectory mode the tools are the agent's own; change them there, and drop --tools.")
        self._candidate, self._config, self._models = candidate, config, models
        self._replies = Replies(cache, cache_scope) if cache and cache_scope and not candidate.rehydrate else None
        self._prompts = () if candidate.prompt is None else system_prompts(cases)
        self._library = Library(cases, config)
        recorded = (call for case in cases for run in case.runs for call in run.tool_calls)
        self._known_tools = {call.name for call in recorded if call.result is not None} | config.tools.keys()
        self._agent: Agent
        if candidate.agent:
            self._agent = PythonAgent(candidate, config.trajectory)
        else:
            from replaygate.replay.trajectory.command import CommandAgent

            self._agent = CommandAgent(candidate, config, cases)

    async def replay(self, case: Case, repeat: int, disguise: Disguise) -> Trial:
        trial = Trial(case_id=case.id, repeat=repeat, mode="trajectory", runs=[])
        toolbox = Toolbox(case, trial, self._config, self._library, disguise)
        overrides = Overrides(self._candidate, self._prompts)
        model_calls = ModelCalls(trial, overrides, disguise, self._replies)
        playback = Playback(toolbox, self._config, model_calls, self._known_tools)
        try:
            async with self._agent.conversation(playback) as agent:
                await Conversation(case, trial, toolbox, playback, self._config.trajectory, self._models).play(agent)
        except Ended as ended:
            trial.end, trial.detail, trial.met_guard = ended.end, ended.detail, isinstance(ended, Guarded)
        finally:
            playback.close()
        trial.notes += overrides.unused()
        trial.final_state, trial.expected_state = toolbox.states()
        _hide(trial, toolbox.tokenised, disguise)
        return trial

    async def close(self) -> None:
        await self._agent.close()


def _hide(trial: Trial, tokenised: dict[str, str], disguise: Disguise) -> None:
    """Turns every value that the agent was shown, or came up with, into its token."""
    loose = [text for text in (trial.detail, trial.final_state, trial.expected_state, *trial.notes) if text]
    of_runs = list(map(Texts, trial.runs))
    texts = dict.fromkeys(chain(loose, *(own.all for own in of_runs)))
    new = [text for text in texts if text not in tokenised]
    changes, trial.identifiers = disguise.hide(new) if new else ({}, [])
    changes |= {text: tokenised[text] for text in texts if tokenised.get(text, text) != text}
    for position, own in enumerate(of_runs):
        if not changes.keys().isdisjoint(own.all):
            trial.runs[position] = own.replaced(changes)
    # Cut only now: half a value would not have been recognised.
    trial.detail = " ".join(changes.get(trial.detail, trial.detail).split())[:_LONGEST_DETAIL]
    trial.notes = [changes.get(note, note) for note in trial.notes]
    trial.final_state = trial.final_state and changes.get(trial.final_state, trial.final_state)
    trial.expected_state = trial.expected_state and changes.get(trial.expected_state, trial.expected_state)
