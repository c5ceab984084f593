"""Freezes suites and replays candidates against them. An agent imports `tool` and `initial_state` from here."""

from replaygate.replay.trajectory.failures import ToolError
from replaygate.replay.trajectory.tool import initial_state, tool

__all__ = ["ToolError", "initial_state", "tool"]
