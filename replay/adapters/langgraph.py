"""LangGraph and LangChain. Every graph, node and middleware ends in `BaseTool.run`, so that is where tools stop."""

from typing import Any
from uuid import uuid4

from replaygate.replay.adapters import Messages, Replayable, tool_named
from replaygate.replay.trajectory.outcomes import text_of
from replaygate.replay.trajectory.protocol import Outcome


def replayable(graph: Any, **options: Any) -> Replayable:
    """The function to name in `--agent`, for a graph whose state has `messages`. `options` go to `ainvoke`."""

    async def answer(messages: Messages) -> Any:
        # Each turn brings the whole conversation, so a checkpointer must not add the earlier ones again.
        config = options.get("config", {})
        config = config | {"configurable": config.get("configurable", {}) | {"thread_id": str(uuid4())}}
        state = await graph.ainvoke({"messages": messages}, **options | {"config": config})
        return state.get("structured_response") or str(state["messages"][-1].text)

    return answer


def intercept(framework: Any) -> bool:
    real_run, real_arun = framework.BaseTool.run, framework.BaseTool.arun

    def ask(tool: Any, given: Any, call_id: str | None) -> Outcome:
        if isinstance(given, str):
            given = {next(iter(tool.args), "input"): given}
        elif isinstance(tool.args_schema, type):  # What the graph injects is not the model's choice.
            injected = tool.args_schema.__annotations__.keys() - tool.args.keys()
            given = {name: value for name, value in given.items() if name not in injected}
        return tool_named(tool.name).ask(text_of(given), () if call_id is None else None)

    def recorded(tool: Any, outcome: Outcome, call_id: str | None) -> Any:
        if call_id is None:
            return tool_named(tool.name).result(outcome)
        status = "error" if outcome.is_error else "success"
        return framework.ToolMessage(outcome.text, tool_call_id=call_id, name=tool.name, status=status)

    def run(tool: Any, tool_input: Any, *args: Any, **kwargs: Any) -> Any:
        if not (outcome := ask(tool, tool_input, call_id := kwargs.get("tool_call_id"))).live:
            return recorded(tool, outcome, call_id)
        with tool_named(tool.name).live(outcome) as report:
            result = real_run(tool, tool_input, *args, **kwargs)
            report(getattr(result, "content", result))
        return result

    async def arun(tool: Any, tool_input: Any, *args: Any, **kwargs: Any) -> Any:
        if not (outcome := ask(tool, tool_input, call_id := kwargs.get("tool_call_id"))).live:
            return recorded(tool, outcome, call_id)
        with tool_named(tool.name).live(outcome) as report:
            result = await real_arun(tool, tool_input, *args, **kwargs)
            report(getattr(result, "content", result))
        return result

    framework.BaseTool.run, framework.BaseTool.arun = run, arun
    return True
