"""Shows the gate the agent's model calls, in the HTTP clients that model libraries are built on.

The request still leaves from the agent's own client, with its own keys, certificates and proxy.
"""

import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from replaygate.replay import adapters
from replaygate.replay.trajectory import link, permission
from replaygate.replay.trajectory.guard import Guard
from replaygate.replay.trajectory.hosts import address_of
from replaygate.replay.trajectory.imports import when_imported
from replaygate.replay.trajectory.protocol import ModelRequest, ModelResponse, Send
from replaygate.replay.trajectory.tool import declared
from replaygate.schemas.jsontext import parsed

_MODEL_PATH = re.compile(r"/(chat/completions|responses|messages)/?$")
_OF_THE_OLD_BODY = ("content-encoding", "content-length", "transfer-encoding")


def is_model_request(path: str, body: Any) -> bool:
    if not (isinstance(body, bytes | str) and _MODEL_PATH.search(path)):
        return False
    fields = parsed(body if isinstance(body, str) else body.decode(errors="replace"))
    return isinstance(fields, dict) and "model" in fields and ("messages" in fields or "input" in fields)


def without_framing(headers: Any) -> list[tuple[str, str]]:
    return [(name, value) for name, value in headers.items() if name.lower() not in _OF_THE_OLD_BODY]


def install(guard: Guard) -> None:
    when_imported("httpx", partial(_watch_httpx, guard))
    when_imported("httpx2", partial(_watch_httpx, guard))
    when_imported("requests.adapters", partial(_watch_requests, guard))
    when_imported("urllib.request", partial(_watch_urllib, guard))


@contextmanager
def _sending(guard: Guard, url: str, body: Callable[[], Any]) -> Iterator[Send | None]:
    """Gives None for a request that is allowed but is no model call of the agent's."""
    path, send = urlsplit(url).path, None
    watched = link.current and not permission.live_tool() and _MODEL_PATH.search(path)
    if watched and is_model_request(path, content := body()):
        send = link.to_gate().ask(
            ModelRequest(url.partition("?")[0], content.encode() if isinstance(content, str) else content)
        )
    else:
        guard.check_address(*address_of(url))
    token = permission.checked_request.set(True)
    try:
        yield send
    except BaseException as error:
        if send:
            _report(send, 0, type(error).__name__.encode())
        raise
    finally:
        permission.checked_request.reset(token)


def _report(send: Send, status: int, body: bytes) -> None:
    link.to_gate().ask(ModelResponse(send.number, status, body, None if adapters.installed else list(declared)))


def _watch_httpx(guard: Guard, httpx: Any) -> None:
    handle, handle_async = httpx.HTTPTransport.handle_request, httpx.AsyncHTTPTransport.handle_async_request

    def body_of(request: Any) -> bytes | None:
        return b"".join(request.stream) if isinstance(request.stream, httpx.ByteStream) else None

    def changed(request: Any, send: Send | None) -> Any:
        if send is None or send.body is None:
            return request
        headers = without_framing(request.headers)
        return httpx.Request("POST", request.url, headers=headers, content=send.body, extensions=request.extensions)

    def reported(response: Any, send: Send, content: bytes) -> Any:
        _report(send, response.status_code, content)
        headers, stream = without_framing(response.headers), httpx.ByteStream(content)
        return httpx.Response(response.status_code, headers=headers, stream=stream, extensions=response.extensions)

    def cached(send: Send | None) -> Any:
        return send and send.reply and httpx.Response(200, headers=send.reply_headers, content=send.reply)

    def handle_request(transport: Any, request: Any) -> Any:
        with _sending(guard, str(request.url), partial(body_of, request)) as send:
            response = cached(send) or handle(transport, changed(request, send))
            return reported(response, send, response.read()) if send else response

    async def handle_async_request(transport: Any, request: Any) -> Any:
        with _sending(guard, str(request.url), partial(body_of, request)) as send:
            response = cached(send) or await handle_async(transport, changed(request, send))
            return reported(response, send, await response.aread()) if send else response

    httpx.HTTPTransport.handle_request = handle_request
    httpx.AsyncHTTPTransport.handle_async_request = handle_async_request


def _watch_requests(guard: Guard, module: Any) -> None:
    original = module.HTTPAdapter.send

    def send_request(adapter: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        with _sending(guard, request.url, lambda: request.body) as send:
            if send and send.body:
                request.prepare_body(send.body, None)
            if send and send.reply:
                from urllib3 import HTTPResponse

                raw = HTTPResponse(io.BytesIO(send.reply), send.reply_headers, 200, preload_content=False)
                response = adapter.build_response(request, raw)
            else:
                response = original(adapter, request, *args, **kwargs)
            if send:
                _report(send, response.status_code, response.content)
            return response

    module.HTTPAdapter.send = send_request


def _watch_urllib(guard: Guard, module: Any) -> None:
    original = module.AbstractHTTPHandler.do_open

    def do_open(handler: Any, connection: Any, request: Any, **options: Any) -> Any:
        with _sending(guard, request.full_url, lambda: request.data) as send:
            if send and send.body:
                request.data = send.body
            if send and send.reply:
                status, reason, headers, content = 200, "OK", module.http.client.HTTPMessage(), send.reply
                headers["content-type"] = send.reply_headers["content-type"]
            else:
                response = original(handler, connection, request, **options)
                if not send:
                    return response
                status, reason, headers, content = response.status, response.reason, response.headers, response.read()
            _report(send, status, content)
            again = module.addinfourl(io.BytesIO(content), headers, request.full_url, status)
            again.msg = again.reason = reason
            return again

    module.AbstractHTTPHandler.do_open = do_open
