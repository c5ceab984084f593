"""A span while dialects read it."""

from typing import Any, cast

from replaygate.ingest.reading.history import History, flaw_of
from replaygate.ingest.reading.reprs import from_repr
from replaygate.ingest.reading.shapes import read_reply
from replaygate.schemas.jsontext import as_recorded, as_text, content_hash, dumps, members_of, parsed, spelling
from replaygate.schemas.messages import Message, Part
from replaygate.schemas.trace import Span

_FINISH_REASONS = {
    **dict.fromkeys(("tool_calls", "tool-calls", "tool_use", "function_call", "function_calls"), "tool_call"),
    **dict.fromkeys(("end_turn", "stop_sequence", "completed"), "stop"),
    **dict.fromkeys(("max_tokens", "max_output_tokens", "model_length", "model_context_window_exceeded"), "length"),
    **dict.fromkeys(("content-filter", "content_filtered", "refusal", "safety"), "content_filter"),
    "guardrail_intervened": "content_filter",
}
_SHORTEST_LIMIT, _LONGEST_LIMIT = 100, 2**17
_SHORTEST_UNIQUE_ID, _OPENING = 9, 64
_REPLY_AS_TEXT = ("{'content': ", "{'role': ")
_ENDINGS = tuple(".!?}])>\"'`\n\u3002")


class Draft:
    """Dialects take what they understand out of `attributes` and `events`; the rest is stored as it is."""

    gap: str | None = "no_content"
    """Why `span.inputs` is not the whole prompt, so far."""
    loss: str | None = None
    """A gap that no other copy of the messages can close."""
    limit: int | None = None
    """The length at which a value of this span is known to be cut."""
    system: Message | None = None
    tool_name: str | None = None
    call_id: str | None = None
    arguments: str | None = None
    result: str | None = None
    dropped_attributes = False
    dropped_events = False

    def __init__(self, span: Span, attributes: dict[str, Any], events: list[dict[str, Any]], history: History) -> None:
        self.span, self.attributes, self.events, self.history = span, attributes, events, history
        self.settings: dict[str, Any] = {}

    def offer_prompt(self, messages: list[Message], gap: str | None = None) -> None:
        """Of several copies of the prompt, the first whole one is kept."""
        if not gap and self.history.flaws:
            gap = self.history.flaw_in(messages)
        if messages and self.gap and not (gap and self.span.inputs):
            self.span.inputs, self.gap = messages, gap

    def note_cut(self, value: Any) -> bool:
        """Whether a value that did not parse is JSON that the SDK's length limit has cut."""
        if cut := isinstance(value, str) and value.startswith(("[{", '{"', "[\n", "{\n", "[[")):
            self.limit = len(value)
        return cut

    def is_cut(self, text: str, is_shared: bool = False) -> bool:
        """The length limit leaves no mark, so text is cut if it breaks off at a round length, or a shared one."""
        size = len(text)
        if size == self.limit:
            return True
        if not _SHORTEST_LIMIT <= size <= _LONGEST_LIMIT:
            return False
        is_round = is_shared or not (size % 100 and size % 128 and size & (size + 1))
        if text.startswith(("[{", '{"')):
            return (is_round or text[-1].isalnum()) and parsed(text) is text
        if not is_round:
            return False
        return " " in text and not text.rstrip(" ").endswith(_ENDINGS) and not text.endswith(" ")

    def finish(self) -> None:
        span = self.span
        if self.system and not (span.inputs and _says_the_same(span.inputs[0], self.system)):
            span.inputs = [self.system, *span.inputs]
        if self.settings:
            span.parameters = dumps(self.settings)
        if span.role == "model":
            self._finish_model_call()
        elif span.role == "tool" or self.tool_name or self.result is not None:
            self._finish_tool_call()
        elif span.role == "message":
            span.gap = self.gap if span.inputs else None

    def _finish_model_call(self) -> None:
        span = self.span
        span.gap = self.gap or self.loss or ("no_content" if is_skeleton(span.inputs) else None)
        if span.output and span.output.parts and span.output.parts[0].content.startswith(_REPLY_AS_TEXT):
            said = as_recorded(from_repr(span.output.parts[0].content))
            if isinstance(said, dict) and said.get("role") == "assistant":
                span.output = read_reply(said)
        if span.gap == "no_content" and self.dropped_attributes:
            span.gap = "attribute_limit"
        if span.cached_tokens and span.input_tokens is not None and span.cached_tokens > span.input_tokens:
            span.input_tokens += span.cached_tokens
        if not span.parent_span_id and not span.conversation_id and not span.is_log:
            span.conversation_id = _opening_of(span)

    def _finish_tool_call(self) -> None:
        span = self.span
        name = self.tool_name or span.name.removeprefix("execute_tool").removeprefix("tools/call").strip(" :")
        arguments = self.arguments
        arguments = "" if arguments is None or flaw_of(arguments) else _bare_arguments(from_repr(arguments))
        span.inputs = [Message("assistant", (Part("tool_call", arguments, self.call_id, name),))]
        if (result := self.result) is not None:
            span.output = Message("tool", (Part("tool_result", from_repr(result), self.call_id),))
            if flaw_of(result) == "no_content":
                span.gap = "no_content"
            elif self.is_cut(result):
                span.gap = "cut_short"


def finish_reason_of(value: Any) -> str | None:
    if value in (None, "stop", "tool_call"):
        return cast("str | None", value)
    if isinstance(value, str) and value.startswith("["):
        value = parsed(value)
    if isinstance(value, list):
        value = value[0] if value else None
    if not value:
        return None
    reason = as_text(value).lower().removeprefix("finishreason.")
    return _FINISH_REASONS.get(reason, reason)


def is_skeleton(prompt: list[Message]) -> bool:
    """With content capture off, some instrumentations still record the messages' roles."""
    asked = False
    for message in prompt:
        if message.role == "user":
            asked = True
            for part in message.parts:
                if part.content:
                    return False
    return asked or not any(part.content for message in prompt for part in message.parts)


def _opening_of(span: Span) -> str | None:
    """Where each model call is a trace of its own, those of a conversation share its first request and tool call."""
    talk = [*span.inputs[:_OPENING], *filter(None, [span.output])][:_OPENING]
    request = next((message.text for message in talk if message.role == "user"), None)
    call = next((part for message in talk for part in message.parts if part.type == "tool_call"), None)
    return content_hash([request, call.id]) if call and len(call.id or "") >= _SHORTEST_UNIQUE_ID else None


def _bare_arguments(text: str) -> str:
    """The arguments inside a decorator's `{"args", "kwargs"}`. Positional ones stay a list."""
    if '"kwargs"' not in text or (members := members_of(text)) is None or "kwargs" not in members:
        return text
    if "inputs" in members and "input_str" in members:
        return spelling(members["inputs"])
    if "args" not in members:
        return spelling(members["kwargs"]) if len(members) == 1 else text
    positional, named = parsed(spelling(members["args"])), spelling(members["kwargs"])
    if not positional:
        return named
    if named != "{}" or not isinstance(positional, list):
        return text
    return dumps(positional[0] if len(positional) == 1 and isinstance(positional[0], dict) else positional)


def _says_the_same(message: Message, system: Message) -> bool:
    return message.role == "system" and message.parts[:1] == system.parts[:1]
