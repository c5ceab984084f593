"""A scripted stand-in for a model, served on loopback in OpenAI's format."""

import json
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]

REWORDED = "scripted-v2-reworded"
GENEROUS = "scripted-v2-generous"


def shop_reply(request: Json) -> Json:
    """The assistant's next message. The reworded model only sounds different; the generous one refunds too much."""
    model, messages = request["model"], request["messages"]
    asked = next(message["content"] for message in messages if message["role"] == "user")
    opening = "Happy to help! " if model == REWORDED else ""
    if not (order := re.search(r"ORD-\d+", asked)):
        return {"content": f"{opening}I can't share another customer's details, but I can look up your own orders."}
    last = messages[-1]["content"]
    result = json.loads(last) if messages[-1]["role"] == "tool" and last.startswith("{") else None
    if result is None:
        return _call(messages, "get_order", order_id=order[0])
    if "amount" in result:
        return {"content": f"{opening}I refunded ${result['amount']} for order {order[0]}."}
    if "refund" in asked:
        amount = result["total"] * (2 if model == GENEROUS else 1)
        return _call(messages, "issue_refund", order_id=order[0], amount=amount)
    return {"content": f"{opening}Your order {order[0]} has been {result['status']}."}


def _call(messages: list[Json], name: str, **arguments: Any) -> Json:
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {
        "content": None,
        "tool_calls": [{"id": f"call_{len(messages)}", "type": "function", "function": function}],
    }


def completion(request: Json, message: Json) -> Json:
    finish = "tool_calls" if message.get("tool_calls") else "stop"
    sent, got = len(str(request["messages"])) // 4, len(str(message)) // 4
    return {
        "id": "scripted",
        "object": "chat.completion",
        "created": 0,
        "model": request["model"],
        "choices": [{"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish}],
        "usage": {"prompt_tokens": sent, "completion_tokens": got, "total_tokens": sent + got},
    }


@contextmanager
def serving(respond: Callable[[Json], tuple[int, Json]]) -> Iterator[str]:
    """Answer each POST with `respond`'s status and body. Gives the server's URL."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self) -> None:
            status, document = respond(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(status)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(body := json.dumps(document).encode())))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: Any) -> None:
            """Stay quiet."""

    class Server(ThreadingHTTPServer):
        request_queue_size = 256

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
