"""Builds small cases, and replays an agent that is given as source code against them."""

import asyncio
import json
import textwrap
from pathlib import Path

from replaygate.ingest.scrubbing.scrubber import Scrubber
from replaygate.replay.disguise import Disguise
from replaygate.replay.providers.pool import ModelPool
from replaygate.replay.spending import CappedReplayer
from replaygate.replay.trajectory.replayer import TrajectoryReplayer
from replaygate.schemas.case import Case
from replaygate.schemas.config import parse_config
from replaygate.schemas.run import Run, ToolCall
from replaygate.schemas.trial import Candidate

PRELUDE = """
import asyncio, json, os, sys, threading, time
from pathlib import Path
from replaygate.replay import ToolError, initial_state, tool
"""
SIMULATE = '[replay]\nside_effects = "simulate"\n'


def call(name, arguments, result, **fields):
    result = result if result is None or isinstance(result, str) else json.dumps(result)
    return ToolCall(seq=0, name=name, arguments=json.dumps(arguments), result=result, **fields)


def turn(request, *calls, answer="Done.", **fields):
    return Run(trace_id="ab" * 16, request=request, tool_calls=list(calls), final_answer=answer, **fields)


def case(*runs, **fields):
    return Case(id=runs[0].request, task="task", trajectory="", runs=list(runs), **fields)


def replay(source, *cases, config="", repeats=1, real=None, cache=None, wallet=None, **candidate):
    """The trials of `agent` in the source, all played at once."""
    Path("bot.py").write_text(PRELUDE + textwrap.dedent(source))
    settings = parse_config(config.encode(), "replaygate.toml")
    scrubber = Scrubber(bytes(32), settings.scrub)
    if "command" not in candidate:
        candidate.setdefault("agent", "bot:agent")

    async def play():
        models = ModelPool(settings.replay)
        replayer = TrajectoryReplayer(Candidate(mode="trajectory", **candidate), settings, models, cases, cache, "a")
        replayer = CappedReplayer(replayer, wallet) if wallet else replayer
        try:
            jobs = [(one, repeat) for one in cases for repeat in range(repeats)]
            trials = (replayer.replay(one, repeat, Disguise(one, lambda: scrubber, real or {})) for one, repeat in jobs)
            return await asyncio.gather(*trials)
        finally:
            await replayer.close()
            await models.close()

    return asyncio.run(play())


def answer(trial):
    assert trial.end == "completed", trial.detail
    return trial.runs[-1].final_answer
