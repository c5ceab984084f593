"""Agent frameworks. In replay, each one that the agent imports has all its tools intercepted, unasked."""

import importlib
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from replaygate.replay.trajectory.imports import when_imported
from replaygate.replay.trajectory.tool import Tool, declared

Messages = list[dict[str, Any]]
Replayable = Callable[[Messages], Awaitable[Any]]

_ADAPTERS = {"pydantic_ai": "pydantic_ai", "langchain_core.tools.base": "langgraph", "agents": "openai_agents"}
installed: set[str] = set()


def install() -> None:
    for framework, adapter in _ADAPTERS.items():
        when_imported(framework, partial(_install, adapter))


def _install(adapter: str, framework: Any) -> None:
    # The user's own package may be called `agents`; an older framework may lack the hook. The guard then remains.
    if importlib.import_module(f"{__name__}.{adapter}").intercept(framework):
        installed.add(adapter)


def tool_named(name: str) -> Tool:
    """A function that also wears `@tool` keeps what that declares."""
    return declared.get(name) or Tool(name)
