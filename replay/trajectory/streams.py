"""Puts a streamed model response back together, as the body that the same API would have sent whole."""

from typing import Any

from replaygate.schemas.jsontext import parsed

Json = dict[str, Any]


def whole_response(body: str) -> Any:
    if body.lstrip().startswith("{"):
        return parsed(body)
    data = (parsed(line[5:]) for line in body.split("\n") if line.startswith("data:"))
    events = [event for event in data if isinstance(event, dict)]
    if failed := next((event for event in events if event.get("error") or event.get("type") == "error"), None):
        return {"error": failed.get("error") or failed}
    if not events:
        return body
    if "response" in events[0]:
        return events[-1].get("response")
    return _anthropic(events) if events[0].get("type") == "message_start" else _chat(events)


def _chat(chunks: list[Json]) -> Json:
    text, finish, calls = "", None, dict[int, Json]()
    for choice in (choice for chunk in chunks for choice in chunk.get("choices") or () if not choice.get("index")):
        delta = choice.get("delta") or {}
        text, finish = text + (delta.get("content") or ""), choice.get("finish_reason") or finish
        for piece in delta.get("tool_calls") or ():
            empty = {"id": piece.get("id"), "type": "function", "function": {"name": "", "arguments": ""}}
            function = calls.setdefault(piece.get("index", len(calls)), empty)["function"]
            for key in function:
                function[key] += (piece.get("function") or {}).get(key) or ""
    message = {"role": "assistant", "content": text, "tool_calls": list(calls.values())}
    usage = next((chunk["usage"] for chunk in reversed(chunks) if chunk.get("usage")), None)
    return {
        "model": chunks[-1].get("model"),
        "choices": [{"message": message, "finish_reason": finish}],
        "usage": usage,
    }


def _anthropic(events: list[Json]) -> Json:
    message: Json = events[0]["message"]
    blocks: dict[int, Json] = {}
    for event in events:
        if event["type"] == "content_block_start":
            blocks[event["index"]] = event["content_block"]
        elif event["type"] == "content_block_delta":
            block = blocks[event["index"]]
            for key in event["delta"].keys() & {"text", "thinking", "partial_json"}:
                block[key] = block.get(key, "") + event["delta"][key]
        elif event["type"] == "message_delta":
            counts = {key: count for key, count in event.get("usage", {}).items() if count is not None}
            message |= event["delta"] | {"usage": message.get("usage", {}) | counts}
    for block in blocks.values():
        if arguments := block.pop("partial_json", None):
            block["input"] = parsed(arguments)
    return message | {"content": list(blocks.values())}
