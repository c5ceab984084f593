import asyncio
import os
from pathlib import Path

import click

from replaygate.cli.options import next_step, store_option
from replaygate.schemas.config import load_config
from replaygate.schemas.store.store import Store


@click.command()
@click.option("--grpc", default="127.0.0.1:4317", metavar="HOST:PORT")
@click.option("--http", default="127.0.0.1:4318", metavar="HOST:PORT")
@click.option("--journal", type=click.Path(path_type=Path), help="By default, `journal` inside the store.")
@store_option
def command(grpc: str, http: str, journal: Path | None, location: str) -> None:
    """Receive OTLP until SIGTERM or Ctrl-C, then write everything out."""
    # Read by gRPC as it loads; its own log would repeat our errors less clearly.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    from replaygate.ingest.receiver.server import serve

    def ready(grpc_port: int, http_port: int) -> None:
        hosts = grpc.rpartition(":")[0], http.rpartition(":")[0]
        click.echo(f"Receiving gRPC on {hosts[0]}:{grpc_port} and HTTP on {hosts[1]}:{http_port} into {location}")
        next_step("point OTEL_EXPORTER_OTLP_ENDPOINT here, then run `replaygate runs`.")

    config, store = load_config(), Store(location, create=True)
    journal = journal or (store.files.folder or Path(".replaygate")) / "journal"
    asyncio.run(serve(store, config, journal, grpc, http, ready))
