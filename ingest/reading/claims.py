"""What a dialect can say an attribute holds.

A claim puts a value on the draft, and returns whatever of it must stay among the span's attributes.
"""

from collections.abc import Callable
from typing import Any

from replaygate.ingest.reading.draft import Draft, finish_reason_of
from replaygate.ingest.reading.parts import first, read_parts
from replaygate.ingest.reading.plain import read_plain
from replaygate.ingest.reading.settings import SPELLINGS, read_setting
from replaygate.ingest.reading.shapes import read_reply, read_tools
from replaygate.schemas.jsontext import as_recorded, as_text, dumps, parsed
from replaygate.schemas.messages import Message, text_message

Claim = Callable[[Draft, Any], Any]

TEXT_FIELDS: dict[Claim, str] = {}
"""The field of each claim that `text` has made."""

_MOST_TOKENS = 2**40
_NUMBERS = (int, float)


def text(field: str) -> Claim:
    """A text field of the span. The first value is kept there, and one that differs stays an attribute."""

    def claim(draft: Draft, value: Any) -> Any:
        recorded, held = as_text(value), getattr(draft.span, field)
        if held is None:
            setattr(draft.span, field, recorded or None)
        return None if held is None or held == recorded else value

    TEXT_FIELDS[claim] = field
    return claim


def count(field: str) -> Claim:
    def claim(draft: Draft, value: Any) -> Any:
        number = parsed(value) if type(value) is str else value
        if type(number) not in _NUMBERS or not 0 <= number < _MOST_TOKENS:
            return value
        if getattr(draft.span, field) is None:
            setattr(draft.span, field, int(number))
        return None

    return claim


def of_call(field: str) -> Claim:
    """The `tool_name`, `call_id`, `arguments` or `result` of a tool call."""

    def claim(draft: Draft, value: Any) -> Any:
        recorded, held = value if type(value) is str else dumps(value), getattr(draft, field)
        if held is None:
            setattr(draft, field, recorded)
            return None
        return None if held == recorded else value

    return claim


def setting(name: str) -> Claim:
    def claim(draft: Draft, value: Any) -> Any:
        if (found := read_setting(name, value)) is None:
            return value
        draft.settings.setdefault(*found)
        return None

    return claim


def settings_under(prefix: str) -> dict[str, Claim]:
    return {prefix + spelled: setting(name) for spelled, name in SPELLINGS.items()}


conversation, agent, provider = text("conversation_id"), text("agent"), text("provider")
model, response_model = text("model"), text("response_model")
prompt_version, policy_decision = text("prompt_version"), text("policy_decision")
input_tokens, cached_tokens, output_tokens = count("input_tokens"), count("cached_tokens"), count("output_tokens")
tool_name, call_id, arguments, result = map(of_call, ("tool_name", "call_id", "arguments", "result"))


def prompt(draft: Draft, value: Any) -> Any:
    if (messages := draft.history.read(value)) is not None:
        draft.offer_prompt(messages)
        return None
    if draft.note_cut(value) and draft.gap:
        draft.gap = "cut_short"
    return value


def system(draft: Draft, value: Any) -> Any:
    def read() -> Message:
        content = as_recorded(value) if isinstance(value, str) and value.startswith(("[", '{"parts"')) else value
        return Message("system", tuple(read_parts(content.get("parts") if isinstance(content, dict) else content)))

    message = draft.history.once(("system", as_text(value)), read)
    if isinstance(value, str) and message.text == value and (value.startswith("[{") or draft.is_cut(value)):
        draft.loss = "cut_short"
    elif message.parts and not message.text:
        return value
    draft.loss = draft.loss or draft.history.flaw_in([message])
    if message.parts and draft.system is None:
        draft.system = message
    return None if draft.system in (None, message) else value


def reply(draft: Draft, value: Any) -> Any:
    span = draft.span
    if type(value) is str and (plain := read_plain(value)) and len(plain[0]) == 1 and plain[0][0].role == "assistant":
        span.output = span.output or plain[0][0]
        draft.history.reply = span.output
        span.finish_reason = span.finish_reason or finish_reason_of(plain[1])
        return None
    items = as_recorded(value) if isinstance(value, str) else value
    if not isinstance(items, list) or not items or not isinstance(items[0], dict):
        return value
    span.output = span.output or read_reply(items)
    finish_reason(draft, items[0].get("finish_reason"))
    return value if len(items) > 1 else None


def finish_reason(draft: Draft, value: Any) -> Any:
    draft.span.finish_reason = draft.span.finish_reason or finish_reason_of(value)


def tools(draft: Draft, value: Any) -> Any:
    definitions = read_tools(value)
    draft.span.tools = draft.span.tools or definitions
    return None if definitions else value


def usage(draft: Draft, value: Any) -> Any:
    counts = parsed(value) if isinstance(value, str) else value
    if not isinstance(counts, dict):
        return value
    read = first(counts, "input_tokens", "prompt_tokens", "input", "inputTokens", "prompt_token_count")
    details = first(counts, "prompt_tokens_details", "input_tokens_details")
    cached = details.get("cached_tokens") if isinstance(details, dict) else counts.get("cached_content_token_count")
    # Anthropic and Langfuse count what was cached apart from the rest of the input.
    apart = [counts.get(key) for key in ("cache_read_input_tokens", "input_cached_tokens", "input_cache_read")]
    if isinstance(read, int):
        read += sum(n for n in (*apart, counts.get("cache_creation_input_tokens")) if isinstance(n, int))
    written = first(counts, "output_tokens", "completion_tokens", "output", "outputTokens", "candidates_token_count")
    input_tokens(draft, read)
    cached_tokens(draft, next((n for n in (cached, *apart) if n is not None), None))
    output_tokens(draft, written)
    return value


def continues(draft: Draft, value: Any) -> Any:
    """The id of an earlier response or conversation whose messages the provider puts before the prompt."""
    if value:
        draft.loss = "server_history"
    return value


def error_type(draft: Draft, value: Any) -> Any:
    if value:
        draft.span.is_error, draft.span.error_type = True, as_text(value)
    return value


def failure(draft: Draft, value: Any) -> Any:
    draft.span.is_error |= bool(value)
    return value


def query(draft: Draft, value: Any) -> Any:
    if draft.span.inputs:
        return value
    draft.span.inputs = [text_message("user", as_text(value))]
    return None


def documents(draft: Draft, value: Any) -> Any:
    if draft.span.output:
        return value
    draft.span.output = text_message("tool", as_text(value))
    return None


def verdict(draft: Draft, value: Any) -> Any:
    """What a guardrail returned: a word, a flag that it was triggered, or an object that holds either."""
    said = parsed(value) if isinstance(value, str) else value
    if isinstance(said, dict):
        passed = first(said, "passed", "allowed", "validation_passed")
        flagged = first(said, "decision", "action", "triggered", "tripwire_triggered", "blocked", "flagged")
        said = not passed if isinstance(passed, bool) else flagged
    if isinstance(said, bool):
        policy_decision(draft, "deny" if said else "allow")
    elif isinstance(said, str) and said.replace("_", "").isalpha():
        policy_decision(draft, said.lower())
    return value
