"""A model that refuses what OpenAI's and Anthropic's servers are known to refuse."""

import re

from replaygate.cli.demo.model import completion

_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
_OPENAI_KEYS = {
    *("model", "messages", "tools", "tool_choice", "parallel_tool_calls", "response_format", "reasoning_effort"),
    *("temperature", "top_p", "seed", "frequency_penalty", "presence_penalty", "stop"),
    *("max_tokens", "max_completion_tokens"),
}
_ANTHROPIC_KEYS = {
    *("model", "messages", "system", "tools", "tool_choice", "output_config"),
    *("max_tokens", "temperature", "top_p", "top_k", "stop_sequences", "thinking"),
}


def strictly(request):
    """For `model.respond`. A model whose name begins with `claude` is Anthropic's."""
    is_anthropic = request["model"].startswith("claude")
    if problem := next((_anthropic if is_anthropic else _openai)(request), None):
        return 400, {"error": {"message": problem}}
    if is_anthropic:
        return 200, {"content": [{"type": "text", "text": "ok"}], "usage": {"input_tokens": 9, "output_tokens": 1}}
    return 200, completion(request, {"content": "ok"})


def _openai(request):
    yield from (f"Unrecognized request argument: {key}" for key in request.keys() - _OPENAI_KEYS)
    tools = [tool["function"] for tool in request.get("tools", [])]
    for tool in tools:
        if not _NAME.fullmatch(tool["name"]) or tool.get("parameters", {"type": "object"}).get("type") != "object":
            yield f"Invalid function {tool['name']}"
    yield from _choice(request.get("tool_choice"), "function", tools)
    waiting = set()
    for message in request["messages"]:
        if message["role"] == "tool":
            if message["tool_call_id"] not in waiting:
                yield "A tool message must answer a preceding call"
            waiting.discard(message["tool_call_id"])
            continue
        if waiting:
            yield "Calls must be followed by tool messages"
        if message["role"] not in ("system", "developer", "user", "assistant"):
            yield "Invalid role"
        for call in message.get("tool_calls", []):
            waiting.add(call["id"])
            if not 0 < len(call["id"]) <= 40 or not _NAME.fullmatch(call["function"]["name"]):
                yield "Invalid call id or name"
    if waiting or not request["messages"]:
        yield "The messages are incomplete"


def _anthropic(request):
    yield from (f"{key}: Extra inputs are not permitted" for key in request.keys() - _ANTHROPIC_KEYS)
    if not 0 < request.get("max_tokens", 0) <= 8192:
        yield "max_tokens: required, and at most 8192"
    if request.get("temperature", 0) > 1:
        yield "temperature: range: 0..1"
    tools = request.get("tools", [])
    for tool in tools:
        if not _NAME.fullmatch(tool["name"]) or tool["input_schema"].get("type") != "object":
            yield f"Invalid tool {tool['name']}"
    yield from _choice(request.get("tool_choice"), None, tools)
    if not request["messages"]:
        yield "At least one message is required"
    waiting, seen = [], set()
    for turn in request["messages"]:
        blocks = turn["content"]
        opening = [block.get("tool_use_id", "") for block in blocks[: len(waiting)]]
        if sorted(opening) != sorted(waiting) or any("tool_use_id" in block for block in blocks[len(waiting) :]):
            yield "Each tool_use needs its tool_result, first in the next message"
        if not blocks or any(block["type"] == "text" and not block["text"].strip() for block in blocks):
            yield "Content must not be empty"
        if any(block["type"] == "thinking" for block in blocks):
            yield "Invalid signature in thinking block"
        waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
        if seen & set(waiting) or not all(map(_NAME.fullmatch, waiting)):
            yield "tool_use ids must be unique and valid"
        if waiting and not tools:
            yield "Requests with tool_use must define tools"
        seen |= set(waiting)
    if waiting:
        yield "A tool_use has no tool_result"


def _choice(choice, key, tools):
    name = (choice[key] if key else choice).get("name") if isinstance(choice, dict) else None
    if name and name not in [tool["name"] for tool in tools]:
        yield "tool_choice names no tool"
