"""OpenInference, which records a model call twice: as the raw request and response, and flattened."""

from typing import Any

from replaygate.ingest.reading import bodies, claims
from replaygate.ingest.reading.dialect import Dialect
from replaygate.ingest.reading.draft import Draft
from replaygate.ingest.reading.flattened import Fields, keys_under, take_list, take_prompt
from replaygate.ingest.reading.history import flaw_of
from replaygate.ingest.reading.parts import first, read_result
from replaygate.ingest.reading.shapes import read_message, read_tools
from replaygate.schemas.jsontext import as_recorded, as_text, parsed
from replaygate.schemas.messages import Message, text_message

_KIND = "openinference.span.kind"
_PROMPT = "llm.input_messages."
_SPEAKERS = ("system", "user", "assistant")


def _read(draft: Draft) -> None:
    span = draft.span
    if span.role == "model":
        _read_prompt(draft)
        _read_reply(draft)
        if definitions := take_list(draft.attributes, "llm.tools."):
            span.tools = span.tools or read_tools([tool.get("tool.json_schema") for tool in definitions.values()])
    elif span.role == "retrieval":
        if found := take_list(draft.attributes, "retrieval.documents."):
            claims.documents(draft, [_document(fields) for fields in found.values()])
    elif span.role == "agent":
        span.agent = span.agent or span.name.removesuffix(".run")
    elif span.role == "tool" and (span.name == "handoff" or span.name.startswith("handoff to ")):
        # The model's own call, such as `transfer_to_billing`, stands for the hand-off.
        span.role = "other"


def _read_prompt(draft: Draft) -> None:
    attributes, span = draft.attributes, draft.span
    sizes = [len(message.parts) for message in span.inputs]
    if draft.gap or not all(sizes) or f"{_PROMPT}{sum(sizes) + 1}.message.role" in attributes:
        raw, draft.gap, span.inputs = (span.inputs, draft.gap), draft.gap or "no_content", []
        take_prompt(draft, _PROMPT, _message)
        if draft.gap and raw[0] and (draft.gap == "no_content" or not all(sizes)):
            span.inputs, draft.gap = raw
        elif not span.inputs and (text := _only_text(attributes)):
            draft.offer_prompt([text_message("user", text)], "cut_short" if draft.is_cut(text) else flaw_of(text))
        return
    # The raw request is whole. At most it lacks instructions that were passed beside it.
    if not draft.system and span.inputs[0].role != "system" and attributes.get(_PROMPT + "0.message.role") == "system":
        claims.system(draft, _message(take_list(attributes, _PROMPT)[0]).text)
    for key in keys_under(attributes, _PROMPT):
        del attributes[key]


def _only_text(attributes: Fields) -> str | None:
    """The prompt of a plain completion."""
    prompts = attributes.get("llm.prompts") or [attributes.get("llm.prompts.0.prompt.text")]
    return prompts[0] if isinstance(prompts, list) and isinstance(prompts[0], str) else None


def _read_reply(draft: Draft) -> None:
    replies = take_list(draft.attributes, "llm.output_messages.")
    if replies and draft.span.output is None:
        parts = tuple(part for fields in replies.values() for part in _message(fields, "assistant").parts)
        reply = Message("assistant", parts)
        # After a clipped prompt a reply is never compared, and it still tells which tools were called.
        if (draft.dropped_attributes and not draft.gap) or any(
            flaw_of(part.content) or len(part.content) == draft.limit for part in parts
        ):
            draft.attributes["llm.output_messages"] = list(replies.values())
        else:
            draft.span.output = reply


def _message(flat: Fields, role: str = "user") -> Message:
    said = flat.get("message.content")
    if len(flat) == 2 and said and type(said) is str and flat.get("message.role") in _SPEAKERS:
        return text_message(flat["message.role"], said)
    fields = {key.removeprefix("message."): value for key, value in flat.items()}
    if results := take_list(fields, "function."):
        # AutoGen's message holds the results of all parallel calls.
        listed = [as_recorded(as_text(result.get(""))) for result in results.values()]
        return Message("tool", tuple(read_result(result) for result in listed if isinstance(result, dict)))
    if fields == {"role": "tool"}:
        return Message("tool", ())
    blocks = [_block(block) for block in take_list(fields, "contents.").values()]
    fields["tool_calls"] = [_call(call) for call in take_list(fields, "tool_calls.").values()]
    if name := fields.get("function_call_name"):
        fields["function_call"] = {"name": name, "arguments": fields.get("function_call_arguments_json")}
    if blocks and any(block.get("type") == "text" for block in blocks):
        fields["content"] = blocks
    elif blocks:
        fields["content"] = [fields["content"], *blocks] if fields.get("content") else blocks
    if fields.get("tool_call_id") and fields.get("role") == "user":
        fields["role"] = "tool"
    return read_message(fields, role)


def _block(flat: Fields) -> Fields:
    if "tool_call.function.name" in flat:
        return _call(flat)
    block = {key.rpartition(".")[2]: value for key, value in flat.items()}
    return {"type": "text" if "text" in block else "image", **block}


def _call(flat: Fields) -> Fields:
    return {"type": "tool_call", **{key.rpartition(".")[2]: value for key, value in flat.items()}}


def _document(flat: Fields) -> Fields:
    document = {key.removeprefix("document."): value for key, value in flat.items()}
    if isinstance(document.get("metadata"), str):
        document["metadata"] = as_recorded(document["metadata"])
    return document


def _metadata(draft: Draft, value: Any) -> Any:
    """LangChain's metadata names the thread, the agent and the tool call."""
    if isinstance(value, str) and isinstance(fields := parsed(value), dict):
        if thread := first(fields, "session_id", "conversation_id", "thread_id"):
            claims.conversation(draft, thread)
        if name := fields.get("lc_agent_name"):
            claims.agent(draft, name)
        if draft.span.role == "tool" and (call_id := fields.get("lc_tool_call_id")):
            claims.call_id(draft, call_id)
    return value


DIALECT = Dialect(
    kinds={
        _KIND: {"llm": "model", "retriever": "retrieval", **{kind: kind for kind in ("tool", "agent", "guardrail")}}
    },
    implies=dict.fromkeys(("llm.output_messages.0.message.role", "llm.input_messages.0.message.role"), "model"),
    claims={
        "any": {"metadata": _metadata},
        "model": {
            "llm.provider": claims.provider,
            "llm.system": claims.provider,
            "llm.request.model_name": claims.model,
            "llm.finish_reason": claims.finish_reason,
            "llm.token_count.prompt": claims.input_tokens,
            "llm.token_count.prompt_details.cache_read": claims.cached_tokens,
            "llm.token_count.completion": claims.output_tokens,
            "llm.prompt_template.version": claims.prompt_version,
            "input.value": bodies.request,
            "llm.invocation_parameters": bodies.request,
            "output.value": bodies.response,
            "llm.model_name": claims.response_model,
        },
        "tool": {
            "tool.name": claims.tool_name,
            "tool.id": claims.call_id,
            "tool_call.id": claims.call_id,
            "input.value": claims.arguments,
            "tool_call.function.arguments": claims.arguments,
            "output.value": claims.result,
        },
        "agent": {"agent.name": claims.agent, "graph.node.id": claims.agent},
        "retrieval": {"input.value": claims.query},
        "guardrail": {"guardrail.triggered": claims.verdict, "output.value": claims.verdict},
    },
    marks=(_KIND, "llm.model_name", "llm.output_messages.0.message.role", "llm.input_messages.0.message.role"),
    read=_read,
)
