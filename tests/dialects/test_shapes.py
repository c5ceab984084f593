"""One conversation, as each provider and framework spells it."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from replaygate.ingest.reading.plain import read_plain
from replaygate.ingest.reading.shapes import read_message, read_tools
from replaygate.schemas.jsontext import as_recorded
from support.otlp_spans import read, span

SCHEMA, CITY = {"type": "object"}, {"city": "Oslo"}
TOOL = {"name": "sky", "description": "Weather"}
URL = "data:image/png;base64,aGk="


def message(role, *content):
    return {"role": role, "content": list(content)}


REQUESTS = {
    "openai": {
        "messages": [
            {"role": "developer", "content": "Sys"},
            message("user", {"type": "image_url", "image_url": {"url": URL}}),
            {
                "role": "assistant",
                "tool_calls": [{"id": "c", "function": {"name": "sky", "arguments": '{"city":"Oslo"}'}}],
            },
            {"role": "tool", "tool_call_id": "c", "content": "sun"},
        ],
        "tools": [{"type": "function", "function": {**TOOL, "parameters": SCHEMA}}],
        "max_completion_tokens": 9,
    },
    "responses": {
        "instructions": "Sys",
        "input": [
            message("user", {"type": "input_image", "image_url": URL}),
            {"type": "function_call", "id": "fc", "call_id": "c", "name": "sky", "arguments": '{"city":"Oslo"}'},
            {"type": "function_call_output", "call_id": "c", "output": "sun"},
        ],
        "tools": [{"type": "function", **TOOL, "parameters": SCHEMA}],
        "max_output_tokens": 9,
    },
    "anthropic": {
        "system": [{"type": "text", "text": "Sys"}],
        "messages": [
            message("user", {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "aGk="}}),
            message("assistant", {"type": "tool_use", "id": "c", "name": "sky", "input": CITY}),
            message("user", {"type": "tool_result", "tool_use_id": "c", "content": [{"type": "text", "text": "sun"}]}),
        ],
        "tools": [{**TOOL, "input_schema": SCHEMA}],
        "max_tokens": 9,
    },
    "gemini": {
        "systemInstruction": {"parts": [{"text": "Sys"}]},
        "contents": [
            {"role": "user", "parts": [{"inlineData": {"mimeType": "image/png", "data": "aGk="}}]},
            {"role": "model", "parts": [{"functionCall": {"id": "c", "name": "sky", "args": CITY}}]},
            {"role": "user", "parts": [{"functionResponse": {"id": "c", "response": "sun"}}]},
        ],
        "tools": [{"functionDeclarations": [{**TOOL, "parameters": SCHEMA}]}],
        "generationConfig": {"maxOutputTokens": 9},
    },
    "bedrock": {
        "system": [{"text": "Sys"}],
        "messages": [
            message("user", {"image": {"format": "png", "source": {"bytes": "aGk="}}}),
            message("assistant", {"toolUse": {"toolUseId": "c", "name": "sky", "input": CITY}}),
            message("user", {"toolResult": {"toolUseId": "c", "content": [{"text": "sun"}]}}),
        ],
        "toolConfig": {"tools": [{"toolSpec": {**TOOL, "inputSchema": {"json": SCHEMA}}}]},
        "inferenceConfig": {"maxTokens": 9},
    },
    "langchain": {
        "messages": [
            {"type": "system", "content": "Sys"},
            {"type": "human", "data": {"content": [{"type": "image", "base64": "aGk=", "mime_type": "image/png"}]}},
            {"id": ["AIMessage"], "kwargs": {"content": "", "tool_calls": [{"id": "c", "name": "sky", "args": CITY}]}},
            {"type": "tool", "content": "sun", "tool_call_id": "c", "id": "lc"},
        ],
        "tools": [{**TOOL, "inputSchema": SCHEMA}],
        "max_tokens": 9,
    },
}


@pytest.mark.parametrize("name", REQUESTS)
def test_every_request_gives_the_same_step(name):
    [step] = read(span(1, {"openinference.span.kind": "LLM", "input.value": json.dumps(REQUESTS[name])})).steps
    assert [(message.role, part.type, part.content, part.id) for message in step.prompt for part in message.parts] == [
        ("system", "text", "Sys", None),
        ("user", "media", '{"type":"blob","modality":"image","mime_type":"image/png","content":"aGk="}', None),
        ("assistant", "tool_call", '{"city":"Oslo"}', "c"),
        ("tool", "tool_result", "sun", "c"),
    ]
    assert step.tools == read_tools([{**TOOL, "parameters": SCHEMA}])
    assert (step.gap, step.parameters) == (None, '{"max_tokens":9}')


@pytest.mark.parametrize(
    "response",
    [
        {"choices": [{"message": {"role": "assistant", "reasoning_content": "Hm", "content": "Yes"}}]},
        {"output": [{"type": "reasoning", "summary": [{"text": "Hm"}]}, message("assistant", "Yes")]},
        message("assistant", {"type": "thinking", "thinking": "Hm"}, {"type": "text", "text": "Yes"}),
        {"candidates": [{"content": {"role": "model", "parts": [{"text": "Hm", "thought": True}, {"text": "Yes"}]}}]},
        {"output": {"message": message("assistant", {"reasoningContent": {"reasoningText": {"text": "Hm"}}}, "Yes")}},
    ],
)
def test_every_response_gives_the_same_reply(response):
    [step] = read(span(1, {"openinference.span.kind": "LLM", "output.value": json.dumps(response)})).steps
    assert [(part.type, part.content) for part in step.reply.parts] == [("reasoning", "Hm"), ("text", "Yes")]


def test_numbers_keep_their_spelling():
    arguments = '{"price":42.50,"id":123456789012345678901234567890,"tiny":1e-400}'
    reply = f'[{{"role":"assistant","parts":[{{"type":"tool_call","name":"pay","arguments":{arguments}}}]}}]'
    run = read(span(1, {"gen_ai.operation.name": "chat", "gen_ai.output.messages": reply}))
    assert run.tool_calls[0].arguments == arguments


WORDS = st.sampled_from(["", "a", '{"b": 1}'])
PARTS = st.one_of(
    st.fixed_dictionaries({"type": st.just("text"), "content": WORDS}),
    st.fixed_dictionaries({"type": st.just("tool_call_response"), "id": WORDS, "response": WORDS}),
    st.fixed_dictionaries(
        {
            "type": st.just("tool_call"),
            "id": WORDS,
            "name": WORDS,
            "arguments": WORDS | st.sampled_from([{}, {"a": 0.5}]),
        }
    ),
)


@given(st.sampled_from(["system", "user", "assistant", "tool"]), st.lists(PARTS, max_size=3))
def test_the_shortcut_reads_what_the_general_reader_does(role, parts):
    text = json.dumps({"role": role, "parts": parts})
    if plain := read_plain(f"[{text}]"):
        assert plain[0] == [read_message(as_recorded(text))]
    else:
        assert role == "tool"
