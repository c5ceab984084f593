"""The OpenAI Agents SDK. A run asks each agent for its tools, so hand-offs and MCP servers' tools are covered."""

import sys
from copy import copy
from functools import partial
from typing import Any

from replaygate.replay.adapters import Messages, Replayable, tool_named
from replaygate.replay.trajectory import permission

_OTHER_LOCAL_TOOLS = ("CustomTool", "ApplyPatch", "Shell", "LocalShell", "Computer")


def replayable(agent: Any, **options: Any) -> Replayable:
    """The function to name in `--agent`. `options`, such as `context`, go to `Runner.run`."""

    async def answer(messages: Messages) -> Any:
        from agents import Runner

        items = [item for message in messages for item in _items(message)]
        return (await Runner.run(agent, items, **options)).final_output

    return answer


def intercept(framework: Any) -> bool:
    if not hasattr(framework, "AgentBase"):
        return False
    real_tools = framework.AgentBase.get_all_tools

    async def get_all_tools(agent: Any, *args: Any, **kwargs: Any) -> list[Any]:
        tools = await real_tools(agent, *args, **kwargs)
        return [_answered(tool) if isinstance(tool, framework.FunctionTool) else tool for tool in tools]

    framework.AgentBase.get_all_tools = get_all_tools
    for kind in _OTHER_LOCAL_TOOLS:
        if action := getattr(sys.modules.get("agents.run_internal.tool_actions"), f"{kind}Action", None):
            action.execute = staticmethod(partial(_guarded, kind.removesuffix("Tool"), action.execute))
    return True


async def _guarded(kind: str, execute: Any, **arguments: Any) -> Any:
    token = permission.unintercepted.set(kind)
    try:
        return await execute(**arguments)
    finally:
        permission.unintercepted.reset(token)


def _answered(real: Any) -> Any:
    async def invoke(context: Any, arguments: str) -> Any:
        tool = tool_named(real.name)
        if not (outcome := tool.ask(arguments or "{}")).live:
            return outcome.text  # The SDK shows the model a failure as text too.
        with tool.live(outcome) as report:
            report(result := await real.on_invoke_tool(context, arguments))
        return result

    answered = copy(real)
    answered.on_invoke_tool = invoke
    return answered


def _items(message: dict[str, Any]) -> list[Any]:
    if message["role"] == "tool":
        return [{"type": "function_call_output", "call_id": message["tool_call_id"], "output": message["content"]}]
    said = [{"role": message["role"], "content": message["content"]}] if message["content"] else []
    calls = message.get("tool_calls", ())
    return said + [{"type": "function_call", "call_id": call["id"], **call["function"]} for call in calls]
