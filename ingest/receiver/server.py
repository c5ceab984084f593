"""Starts and stops the receiver."""

import asyncio
import signal
from collections.abc import Callable
from contextlib import AsyncExitStack
from pathlib import Path

from replaygate.ingest.receiver.grpc_transport import start_grpc
from replaygate.ingest.receiver.http_transport import start_http
from replaygate.ingest.receiver.intake import Intake
from replaygate.schemas.config import Config
from replaygate.schemas.store.store import Store
from replaygate.schemas.store.views import publish_views

_DRAIN_SECONDS = 5


async def serve(
    store: Store, config: Config, journal: Path, grpc: str, http: str, ready: Callable[[int, int], None]
) -> None:
    """Receive until SIGTERM or SIGINT, then write everything out. `ready` gets the two ports."""
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with AsyncExitStack() as started:
        intake = Intake(store, config, journal)
        started.callback(intake.close)
        publish_views(store, config.task)
        grpc_server, grpc_port = start_grpc(intake, grpc)
        started.callback(lambda: grpc_server.stop(_DRAIN_SECONDS).wait())
        http_server, http_port = await start_http(intake, http)
        started.push_async_callback(http_server.cleanup)
        ready(grpc_port, http_port)
        await stop.wait()
