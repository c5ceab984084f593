"""OTLP over HTTP, with the health checks and the metrics."""

import asyncio
import logging
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pyarrow as pa
from aiohttp import web
from aiohttp.http import HttpProcessingError
from google.protobuf import json_format
from google.protobuf.message import Message
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from replaygate.ingest.limits import MAX_REQUEST_BYTES, MAX_SENDING_SECONDS
from replaygate.ingest.otlp import Signal
from replaygate.ingest.receiver.access import Access, Address
from replaygate.ingest.receiver.intake import Intake
from replaygate.ingest.receiver.refusals import RETRY_SECONDS, Reason, Refusal

_PATHS: dict[str, Signal] = {
    "/v1/traces": "traces",
    "/v1/logs": "logs",
    "/api/public/otel/v1/traces": "traces",  # Where Langfuse's SDK posts.
}
_JSON, _PROTOBUF = "application/json", "application/x-protobuf"
_CODECS = {"identity": None, "gzip": "gzip", "deflate": "gzip", "zstd": "zstd"}  # Arrow's gzip also reads zlib.
_WORKERS = 8
_BUFFERED_BYTES = 2 * MAX_REQUEST_BYTES
_DRAIN_SECONDS = 5
_HEADERS = {
    Reason.UNAVAILABLE: {"Retry-After": str(RETRY_SECONDS)},
    Reason.UNAUTHENTICATED: {"WWW-Authenticate": "Bearer"},
    Reason.WRONG_METHOD: {"Allow": "POST"},
}


class HttpTransport:
    def __init__(self, intake: Intake, access: Access) -> None:
        self._intake, self._access = intake, access
        self._workers = ThreadPoolExecutor(_WORKERS)
        self._buffered = 0
        app = web.Application()
        app.add_routes([web.get("/healthz", self._health), web.get("/livez", self._alive)])
        app.add_routes([web.get("/metrics", self._metrics), web.route("*", "/{path:.*}", self._export)])
        # aiohttp's log of a malformed request quotes it.
        silent = logging.Logger("aiohttp", logging.CRITICAL)
        self._runner = web.AppRunner(
            app, access_log=None, logger=silent, auto_decompress=False, shutdown_timeout=_DRAIN_SECONDS
        )

    async def start(self, address: Address) -> int:
        await self._runner.setup()
        context = self._access.tls.context() if self._access.tls else None
        try:
            await web.TCPSite(self._runner, address.host, address.port, ssl_context=context).start()
        except OSError:
            raise address.unusable() from None
        return int(self._runner.addresses[0][1])

    async def stop(self) -> None:
        await self._runner.cleanup()
        self._workers.shutdown()

    async def _export(self, request: web.Request) -> web.Response:
        is_json = request.content_type == _JSON
        chunks: list[bytes] = []
        try:
            signal, encoding = self._admit(request)
            await self._read(request, chunks)
            work = partial(self._accept, signal, chunks, encoding, is_json)
            return _reply(200, await asyncio.get_running_loop().run_in_executor(self._workers, work), is_json)
        except Refusal as refusal:
            self._intake.count(refusal)
            reply = _reply(refusal.http_status, refusal.status(), is_json)
            reply.headers.update(_HEADERS.get(refusal.reason, {}))
            return reply
        finally:
            self._buffered -= sum(map(len, chunks))

    def _admit(self, request: web.Request) -> tuple[Signal, str]:
        """All that can be checked without the body."""
        self._access.authenticate(request.headers.get("Authorization", ""))
        if (signal := _PATHS.get(request.path.rstrip("/"))) is None:
            raise Refusal(Reason.UNKNOWN_PATH, "post traces to /v1/traces and logs to /v1/logs")
        if request.method != "POST":
            raise Refusal(Reason.WRONG_METHOD, "use POST")
        if request.content_type not in (_JSON, _PROTOBUF, "application/protobuf"):
            raise Refusal(Reason.UNSUPPORTED, f"set Content-Type to {_PROTOBUF} or {_JSON}")
        if (encoding := request.headers.get("Content-Encoding", "").strip().lower() or "identity") not in _CODECS:
            raise Refusal(Reason.UNSUPPORTED, f"set Content-Encoding to one of {', '.join(_CODECS)}")
        _check_size(request.content_length or 0)
        return signal, encoding

    async def _read(self, request: web.Request, chunks: list[bytes]) -> None:
        size = 0
        try:
            async with asyncio.timeout(MAX_SENDING_SECONDS):
                async for chunk in request.content.iter_any():
                    chunks.append(chunk)
                    self._buffered += len(chunk)
                    _check_size(size := size + len(chunk))
                    if self._buffered > _BUFFERED_BYTES:
                        raise Refusal(Reason.UNAVAILABLE, "too many large requests at once")
        except (TimeoutError, ConnectionError):
            raise Refusal(Reason.UNAVAILABLE, "the body did not arrive whole") from None
        except (HttpProcessingError, web.RequestPayloadError):
            raise Refusal(Reason.MALFORMED, "the body is not valid HTTP") from None

    def _accept(self, signal: Signal, chunks: list[bytes], encoding: str, is_json: bool) -> Message:
        self._intake.wait_for_room()
        body = b"".join(chunks)
        try:
            if codec := _CODECS[encoding]:
                body = pa.CompressedInputStream(pa.BufferReader(body), codec).read(MAX_REQUEST_BYTES + 1)
        except OSError:
            raise Refusal(Reason.MALFORMED, f"the body is not whole {encoding}") from None
        _check_size(len(body))
        return self._intake.accept(signal, body, is_json)

    async def _health(self, request: web.Request) -> web.Response:
        trouble = self._intake.trouble()
        return web.Response(text=f"{trouble or 'ok'}\n", status=503 if trouble else 200)

    async def _alive(self, request: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def _metrics(self, request: web.Request) -> web.Response:
        body = generate_latest(self._intake.metrics.registry)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})


def _check_size(size: int) -> None:
    if size > MAX_REQUEST_BYTES:
        limit = MAX_REQUEST_BYTES // 2**20
        raise Refusal(Reason.TOO_LARGE, f"a request may have {limit} MiB, also once inflated; send smaller batches")


def _reply(status: int, message: Message, is_json: bool) -> web.Response:
    if is_json:
        return web.json_response(json_format.MessageToDict(message), status=status)
    return web.Response(body=message.SerializeToString(), status=status, content_type=_PROTOBUF)
