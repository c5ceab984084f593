"""The conversation so far, as the OpenAI-style messages that an agent is called with."""

from collections.abc import Callable, Iterable
from itertools import groupby
from typing import Any

from replaygate.schemas.messages import Message
from replaygate.schemas.run import Run, ToolCall

Json = dict[str, Any]


def earlier_messages(history: Iterable[Message], show: Callable[[str], str]) -> list[Json]:
    """What preceded a case that begins in the middle of a conversation."""
    messages: list[Json] = []
    for message in history:
        results = [part for part in message.parts if part.type == "tool_result"]
        messages += [_result(show(part.id or ""), show(part.content)) for part in results]
        if calls := [_call(show(part.id or ""), part.name or "", show(part.content)) for part in message.calls]:
            messages.append({"role": "assistant", "content": show(message.text), "tool_calls": calls})
        elif message.text and message.role != "tool":
            messages.append({"role": message.role, "content": show(message.text)})
    return messages


def tool_messages(run: Run, calls: Iterable[ToolCall], position: int) -> list[Json]:
    """The main agent's calls with their results. `position` is the number of messages before them."""
    messages: list[Json] = []
    answered = (call for call in calls if call.result is not None and call.depth == 0 and not call.retried)
    for _, group in groupby(answered, lambda call: -1 - call.seq if call.step is None else call.step):
        together = [(call.call_id or f"call_{position}_{call.seq}", call) for call in group]
        step = together[0][1].step
        reply = None if step is None else run.steps[step].reply
        asked = [_call(call_id, call.name, call.arguments) for call_id, call in together]
        messages.append({"role": "assistant", "content": reply.text if reply else "", "tool_calls": asked})
        messages += [_result(call_id, call.seen or "") for call_id, call in together]
    return messages


def _call(call_id: str, name: str, arguments: str) -> Json:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def _result(call_id: str, content: str) -> Json:
    return {"role": "tool", "tool_call_id": call_id, "content": content}
