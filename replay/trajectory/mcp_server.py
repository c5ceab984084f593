"""Serves a command its recorded tools over MCP, and passes its model calls on, so that they are seen.

Each trial has a URL of its own that cannot be guessed: `/KEY/mcp`, `/KEY/openai` and `/KEY/anthropic`.
"""

import asyncio
import secrets
import socket
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from typing import Any

import httpx2
import uvicorn
from mcp import types
from mcp.server.lowlevel import Server
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from replaygate.replay.providers.provider import BASE_URLS, base_url_of
from replaygate.replay.trajectory import protocol
from replaygate.replay.trajectory.playback import Playback
from replaygate.replay.trajectory.wire import is_model_request, without_framing
from replaygate.schemas.case import Case
from replaygate.schemas.config import Config
from replaygate.schemas.jsontext import dumps, parsed

_ENDED = "the replay has ended"


class _Uvicorn(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals belong to the program that we run in."""
        yield


class ToolServer:
    def __init__(self, cases: Sequence[Case], config: Config) -> None:
        self._playbacks: dict[str, Playback] = {}
        self._called = dict.fromkeys(call.name for case in cases for run in case.runs for call in run.tool_calls)
        self._client = httpx2.AsyncClient(timeout=config.replay.timeout)
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        relay = Route("/{key}/{provider}/{path:path}", self._relay, methods=["GET", "POST"])
        app = Server("replaygate", on_list_tools=self._list_tools, on_call_tool=self._call_tool).streamable_http_app(
            streamable_http_path="/{key}/mcp", json_response=True, stateless_http=True, custom_starlette_routes=[relay]
        )
        self._uvicorn = _Uvicorn(
            uvicorn.Config(app, log_config=None, log_level="critical", timeout_graceful_shutdown=1)
        )
        self._running: asyncio.Task[None] | None = None

    @asynccontextmanager
    async def serving(self, playback: Playback) -> AsyncIterator[str]:
        self._running = self._running or asyncio.create_task(self._uvicorn.serve([self._listener]))
        self._playbacks[key := secrets.token_hex(16)] = playback
        try:
            yield f"http://127.0.0.1:{self._listener.getsockname()[1]}/{key}"
        finally:
            del self._playbacks[key]

    async def close(self) -> None:
        self._uvicorn.should_exit = True
        if self._running:
            await self._running
        self._listener.close()
        await self._client.aclose()

    def _hear(self, request: Any, event: protocol.Event) -> Any:
        playback = self._playbacks.get(request.path_params["key"])
        return playback.hear(event) if playback else None

    async def _list_tools(self, context: Any, parameters: Any) -> types.ListToolsResult:
        """As the case recorded them; if it has no definitions, the tools that any case called, without schemas."""
        playback = self._playbacks.get(context.request.path_params["key"])
        recorded = playback.toolbox.definitions() if playback else {}
        definitions = recorded or {name: {} for name in self._called if playback}
        tools = [
            types.Tool(
                name=name,
                description=own.get("description"),
                input_schema=(own.get("parameters") or {}) | {"type": "object"},
            )
            for name, own in definitions.items()
        ]
        return types.ListToolsResult(tools=tools)

    async def _call_tool(self, context: Any, call: types.CallToolRequestParams) -> types.CallToolResult:
        event = protocol.Call(call.name, dumps(call.arguments or {}))
        outcome = self._hear(context.request, event) or protocol.Outcome(0, _ENDED, is_error=True)
        value = None if outcome.is_error else parsed(outcome.text)
        return types.CallToolResult(
            content=[types.TextContent(type="text", text=outcome.text)],
            structured_content=value if isinstance(value, dict) else None,
            is_error=outcome.is_error,
        )

    async def _relay(self, request: Request) -> Response:
        provider, path = request.path_params["provider"], f"/{request.path_params['path']}"
        if request.path_params["key"] not in self._playbacks or provider not in BASE_URLS:
            return Response(status_code=404)
        body, send = await request.body(), None
        if is_model_request(path, body) and not (send := self._hear(request, protocol.ModelRequest(path, body))):
            return Response(_ENDED, 400)
        if send and send.reply:
            status, content, headers = 200, send.reply, send.reply_headers
        else:
            url = base_url_of(provider).rstrip("/") + path
            status, content, headers = await self._forward(request, url, send and send.body)
        if send:
            self._hear(request, protocol.ModelResponse(send.number, status, content))
        return Response(content, status or 502, headers)

    async def _forward(self, request: Request, url: str, body: bytes | None) -> tuple[int, bytes, dict[str, str]]:
        headers = [pair for pair in without_framing(request.headers) if pair[0] not in ("host", "accept-encoding")]
        content, query = body or await request.body(), request.url.query or None
        try:
            answer = await self._client.request(request.method, url, params=query, headers=headers, content=content)
        except httpx2.HTTPError as error:
            return 0, type(error).__name__.encode(), {}
        return answer.status_code, answer.content, dict(without_framing(answer.headers))
