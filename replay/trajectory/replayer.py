"""Trajectory mode: runs the user's whole agent, with its tools answered from the recording."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from replaygate.replay.cache import Cache
from replaygate.replay.disguise import Disguise
from replaygate.replay.trajectory.conversation import Conversation, Speaker
from replaygate.replay.trajectory.hiding import hide
from replaygate.replay.trajectory.model_calls import ModelCalls, Replies
from replaygate.replay.trajectory.overrides import Overrides, system_prompts
from replaygate.replay.trajectory.playback import Playback
from replaygate.replay.trajectory.processes import PythonAgent
from replaygate.replay.trajectory.recording import Library
from replaygate.replay.trajectory.toolbox import Ended, Guarded, Toolbox
from replaygate.schemas.case import Case
from replaygate.schemas.config import Config
from replaygate.schemas.errors import UserError
from replaygate.schemas.trial import Candidate, Trial
from replaygate.scoring.models import Models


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
        overrides.report(trial, case)
        trial.final_state, trial.expected_state = toolbox.states()
        hide(trial, toolbox.tokenised, disguise)
        return trial

    async def close(self) -> None:
        await self._agent.close()
