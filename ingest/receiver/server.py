"""Starts and stops the receiver."""

import asyncio
import signal
from collections.abc import Callable, Collection
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from replaygate.ingest.receiver.access import Access, Address
from replaygate.ingest.receiver.backlog import TRACE_TIMEOUT_SECONDS, Backlog
from replaygate.ingest.receiver.grpc_transport import GrpcTransport
from replaygate.ingest.receiver.http_transport import HttpTransport
from replaygate.ingest.receiver.intake import Intake
from replaygate.ingest.receiver.journal import default_folder
from replaygate.ingest.upkeep import Upkeep
from replaygate.schemas.config import Config
from replaygate.schemas.store.store import Store
from replaygate.schemas.store.views import publish_views

Ready = Callable[[Address, Address], None]

_HEALTH_SECONDS = 0.5


@dataclass(frozen=True)
class Settings:
    grpc: Address
    http: Address
    access: Access
    journal: Path | None = None
    trace_timeout: float = TRACE_TIMEOUT_SECONDS

    def __post_init__(self) -> None:
        self.access.check_exposure(self.grpc)
        self.access.check_exposure(self.http)
        if self.access.tls:
            self.access.tls.context()  # gRPC would report a bad certificate as a busy port.


async def serve(store: Store, config: Config, settings: Settings, ready: Ready, stop: asyncio.Event) -> None:
    """Receive until `stop` is set, then write everything out. `ready` gets the gRPC and HTTP addresses."""
    async with AsyncExitStack() as started:
        backlog = Backlog(store, config, settings.journal or default_folder(store), settings.trace_timeout)
        intake = Intake(backlog, Upkeep(store))
        started.callback(intake.close)
        grpc = GrpcTransport(intake, settings.grpc, settings.access)
        started.callback(grpc.stop)
        http = HttpTransport(intake, settings.access)
        started.push_async_callback(http.stop)
        http_port = await http.start(settings.http)
        publish_views(store, config.task)
        await asyncio.to_thread(intake.start)
        grpc.show_health()
        ready(replace(settings.grpc, port=grpc.port), replace(settings.http, port=http_port))
        while not stop.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), _HEALTH_SECONDS)
            grpc.show_health()
            grpc.drop_stalled()


async def serve_until_signalled(
    store: Store, config: Config, settings: Settings, ready: Ready, signals: Collection[signal.Signals]
) -> None:
    """The caller may have blocked the signals, so as to miss none before now."""
    stop = asyncio.Event()
    for number in signals:
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, signals)
    await serve(store, config, settings, ready, stop)
