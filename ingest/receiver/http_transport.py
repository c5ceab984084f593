"""OTLP over HTTP, and the health check."""

import asyncio
from functools import partial

from aiohttp import web
from google.protobuf import json_format
from google.protobuf.message import Message
from google.rpc.status_pb2 import Status

from replaygate.ingest.otlp import REQUESTS, Signal, Undecodable, from_json, from_protobuf
from replaygate.ingest.receiver.intake import MAX_REQUEST_BYTES, Intake
from replaygate.ingest.receiver.responses import export_response
from replaygate.schemas.errors import UserError


async def start_http(intake: Intake, address: str) -> tuple[web.AppRunner, int]:
    def accept(signal: Signal, body: bytes, is_json: bool) -> int:
        request = from_json(body, signal) if is_json else from_protobuf(signal, body)
        return intake.accept(signal, request, request.SerializeToString() if is_json else body)

    async def export(signal: Signal, request: web.Request) -> web.Response:
        is_json = request.content_type == "application/json"
        try:
            rejected = await asyncio.to_thread(accept, signal, await request.read(), is_json)
        except Undecodable as error:
            return _reply(400, Status(message=str(error)), is_json)
        except OSError:
            return _reply(503, Status(message="the journal cannot be written"), is_json)
        return _reply(200, export_response(rejected), is_json)

    async def health(request: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    app = web.Application(client_max_size=MAX_REQUEST_BYTES)
    app.add_routes([web.post(f"/v1/{signal}", partial(export, signal)) for signal in REQUESTS])
    app.add_routes([web.get("/healthz", health)])
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    host, _, port = address.rpartition(":")
    try:
        await web.TCPSite(runner, host.strip("[]"), int(port)).start()
    except (OSError, ValueError):
        await runner.cleanup()
        raise UserError(f"Cannot listen on {address}; free the port or choose another with --http.") from None
    return runner, runner.addresses[0][1]


def _reply(status: int, message: Message, is_json: bool) -> web.Response:
    if is_json:
        return web.json_response(json_format.MessageToDict(message), status=status)
    return web.Response(body=message.SerializeToString(), status=status, content_type="application/x-protobuf")
