"""Makes a step of each model call, and puts back the history that an instrumentation left out."""

from collections.abc import Sequence

from replaygate.ingest.reading.agents import Agents
from replaygate.ingest.reading.duplicates import ModelCall
from replaygate.ingest.reading.loops import LONGEST_REBUILT
from replaygate.schemas.messages import Message, version_of
from replaygate.schemas.run import Step

_REBUILDABLE = (None, "server_history")
_NOTHING: tuple[None, list[Message]] = None, []


def steps_of(calls: Sequence[ModelCall], agents: Agents) -> list[Step]:
    steps: list[Step] = []
    latest: dict[str | None, tuple[Step, list[Message]]] = {}
    askers: dict[str | None, Step] = {}
    by_length: dict[int, tuple[list[Message], Message]] = {}
    for seq, call in enumerate(calls):
        step = _step(seq, call, agents)
        recorded, thread = step.prompt, call.owner.span_id if call.owner else None
        before, prefix = latest.get(thread, _NOTHING)
        known = len(prefix)
        if before and recorded[:known] != prefix:
            before = None
        if before and before.error and known == len(recorded):
            step.retries += before.retries + 1
        if before and not step.gap and before.gap in (None, "missing_history"):
            added = recorded[known:]
            if before.prompt is not prefix or call.from_logs or not before.reply or not _is_whole(added):
                _continue(step, before, added, askers, call.from_logs)
            else:
                step.gap = before.gap
        elif step.gap in _REBUILDABLE:
            _rebuild(step, [], recorded, askers)
        if step.gap == "missing_history" and not call.span.gap and (mended := _with_replies(recorded, by_length)):
            step.gap = None
            _rebuild(step, [], mended, askers)
        if step.reply:
            for part in step.reply.parts:
                if part.type == "tool_call":
                    askers[part.id] = step
                    by_length[len(recorded)] = recorded, step.reply
        latest[thread] = step, recorded
        steps.append(step)
    return steps


def _step(seq: int, call: ModelCall, agents: Agents) -> Step:
    span, agent = call.span, agents.agent_of(call.owner)
    prompt, tools = span.inputs, span.tools
    # A framework that traces both may record the instructions and the tools on the agent's span alone.
    if agent and agent is call.owner:
        tools = tools or agent.tools
        if agent.inputs and prompt and agent.scope == span.scope and agent.inputs[0].role == "system" != prompt[0].role:
            prompt = [agent.inputs[0], *prompt]
    version = span.prompt_version or (agent.prompt_version if agent else None)
    if not version and prompt and prompt[0].role == "system":
        version = version_of(prompt[0])
    # Fields are set one by one, which is several times faster than passing so many keywords.
    step = Step(seq=seq, prompt=prompt, reply=span.output)
    step.gap, step.retries, step.prompt_version = span.gap, call.retries, version
    step.span_id = span.parent_span_id if span.is_log else span.span_id
    step.agent, step.depth = (agent.agent if agent else None) or span.agent, agents.depth_in(call.owner)
    step.provider, step.model = span.provider, span.model or span.response_model
    step.parameters, step.finish_reason = span.parameters, span.finish_reason
    step.start_ns, step.latency_ms = span.start_ns, span.latency_ms
    step.input_tokens, step.output_tokens = span.input_tokens, span.output_tokens
    step.cached_tokens = span.cached_tokens
    if tools:
        step.tools, step.tools_version = tools, version_of(tools)
    if span.is_error:
        step.error = span.status_message or span.error_type or "error"
    return step


def _continue(step: Step, before: Step, added: list[Message], askers: dict[str | None, Step], from_logs: bool) -> None:
    """For a prompt that extends the one before it, only what it adds needs a look."""
    step.gap = before.gap
    if added and added[0].role == "assistant" and not before.error:
        echo, reply = added[0], before.reply
        if reply is None:
            before.reply = echo
        elif from_logs and echo.parts == tuple(reply.calls):
            # Such events leave out the text of a message that has calls.
            added = [reply, *added[1:]]
    _rebuild(step, before.prompt.copy(), added, askers)


def _rebuild(step: Step, prompt: list[Message], added: list[Message], askers: dict[str | None, Step]) -> None:
    """A result whose call is not in the prompt shows that a reply is missing, or all that came before it."""
    unanswered: list[str | None] = []
    for message in added:
        for part in message.parts:
            if part.type == "tool_call":
                unanswered.append(part.id)
            elif part.type == "tool_result" and not _answers(part.id, unanswered):
                asker = askers.get(part.id)
                if asker is None or asker.reply is None or len(asker.prompt) > LONGEST_REBUILT:
                    step.gap = step.gap or "missing_history"
                    continue
                if all(earlier.role == "system" for earlier in prompt):
                    prompt += (
                        [earlier for earlier in asker.prompt if earlier.role != "system"] if prompt else asker.prompt
                    )
                    step.gap, step.tools = asker.gap, step.tools or asker.tools
                elif prompt[-1].role == "assistant" and prompt[-1].text == asker.reply.text:
                    prompt.pop()
                prompt.append(asker.reply)
                unanswered = [call.id for call in asker.reply.calls]
                _answers(part.id, unanswered)
        prompt.append(message)
    if prompt != step.prompt:
        step.prompt = prompt


def _is_whole(added: list[Message]) -> bool:
    """The usual case: each result names a call that stands before it."""
    ids = []
    for message in added:
        for part in message.parts:
            if part.type == "tool_call":
                ids.append(part.id)
            elif part.type == "tool_result":
                if part.id not in ids:
                    return False
                ids.remove(part.id)
    return True


def _with_replies(recorded: list[Message], by_length: dict[int, tuple[list[Message], Message]]) -> list[Message] | None:
    """Without ids, a reply that has lost its calls is known by its place: it follows an earlier step's prompt."""
    mended = None
    for index, (prompt, reply) in by_length.items():
        if 0 < index < len(recorded) and recorded[index - 1] == prompt[-1]:
            echo = recorded[index]
            if echo.role == "assistant" and not echo.calls and echo.text == reply.text:
                mended = mended or recorded.copy()
                mended[index] = reply
    return mended


def _answers(call_id: str | None, unanswered: list[str | None]) -> bool:
    """Whether a result answers one of the calls, which is then struck off. Ids may be missing on either side."""
    if call_id in unanswered:
        unanswered.remove(call_id)
    elif unanswered and (call_id is None or None in unanswered):
        del unanswered[0]
    else:
        return False
    return True
