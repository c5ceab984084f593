"""Some SDKs call the model and its tools in a loop, all inside one model span."""

from collections.abc import Sequence

from msgspec.structs import replace

from replaygate.schemas.messages import Message, Part
from replaygate.schemas.trace import Span

LONGEST_REBUILT = 4000
"""In messages. Rebuilt prompts take room that grows with the square of the number of steps."""


def rounds_of(span: Span) -> list[Span]:
    """Tool results amid a reply show where one call of the model ended. The last call keeps the token counts."""
    rounds: list[Span] = []
    bare = replace(span, input_tokens=None, cached_tokens=None, output_tokens=None, end_ns=span.start_ns)
    prompt, said = list(span.inputs), list[Part]()
    for part in span.output.parts if span.output else ():
        if part.type != "tool_result":
            said.append(part)
            continue
        if len(prompt) > LONGEST_REBUILT:
            return [replace(span, gap="inner_calls")]
        if said:
            reply = Message("assistant", tuple(said))
            rounds.append(replace(bare, inputs=prompt.copy(), output=reply, finish_reason="tool_call"))
            prompt.append(reply)
            said = []
        prompt.append(Message("tool", (part,)))
    if not said or not rounds:
        return [span]
    return [*rounds, replace(span, inputs=prompt, output=Message("assistant", tuple(said)))]


def after_tools(span: Span, tools: Sequence[Span]) -> Span:
    """Where tools ran inside a call whose reply asks for none, that reply follows their results."""
    prompt = span.inputs.copy()
    if not span.output or span.output.calls or span.gap or not prompt or prompt[-1].role == "tool":
        return span
    for tool in tools:
        if (result := result_of(tool)) is None:
            return replace(span, gap="inner_calls")
        prompt += (tool.inputs[0], result)
    return replace(span, inputs=prompt)


def result_of(tool: Span) -> Message | None:
    """What the model was told of a tool's call, if its span has both the arguments and the outcome."""
    call, told = tool.inputs[0].parts[0], tool.output.parts[0].content if tool.output else tool.status_message
    if not call.content or told is None or tool.gap:
        return None
    return Message("tool", (Part("tool_result", told, call.id, call.name, tool.is_error),))
