"""pydantic-ai. The framework is imported within functions, because `intercept` runs while it is being imported."""

from typing import Any

from replaygate.replay.adapters import Messages, Replayable, tool_named


def replayable(agent: Any, **options: Any) -> Replayable:
    """The function to name in `--agent`. `options`, such as `deps`, go to `agent.run`."""

    async def answer(messages: Messages) -> Any:
        from pydantic_ai import ModelRequest

        history = _history(messages[:-1])
        if history and (system := await agent.system_prompt_parts(deps=options.get("deps"))):
            history.insert(0, ModelRequest(system))  # The framework adds these only where there is no history.
        return (await agent.run(messages[-1]["content"], message_history=history, **options)).output

    return answer


def intercept(framework: Any) -> bool:
    try:
        from pydantic_ai.capabilities import AbstractCapability
    except ImportError:
        return False

    class Replay(AbstractCapability[Any]):
        async def wrap_tool_execute(self, ctx: Any, *, call: Any, tool_def: Any, args: Any, handler: Any) -> Any:
            tool = tool_named(call.tool_name)
            outcome = tool.ask(call.args_as_json_str())
            if outcome.live:
                with tool.live(outcome) as report:
                    report(result := await handler(args))
                return result
            return outcome.text  # A failure too: it was recorded in the words that the model got.

    build = framework.Agent.__init__

    def with_replay(agent: Any, *args: Any, capabilities: Any = None, **kwargs: Any) -> None:
        build(agent, *args, capabilities=[*(capabilities or ()), Replay()], **kwargs)

    framework.Agent.__init__ = with_replay
    return True


def _history(messages: Messages) -> list[Any]:
    from pydantic_ai import ModelRequest, ModelResponse, TextPart, ToolCallPart, ToolReturnPart, UserPromptPart

    history: list[Any] = []
    names: dict[str, str] = {}
    for message in messages:
        if message["role"] == "assistant":
            parts: list[Any] = [TextPart(message["content"])] if message["content"] else []
            for call in message.get("tool_calls", ()):
                names[call["id"]] = call["function"]["name"]
                parts.append(ToolCallPart(names[call["id"]], call["function"]["arguments"], call["id"]))
            history.append(ModelResponse(parts))
        elif message["role"] == "tool":
            call_id = message["tool_call_id"]
            history.append(ModelRequest([ToolReturnPart(names[call_id], message["content"], call_id)]))
        else:
            history.append(ModelRequest([UserPromptPart(message["content"])]))
    return history
