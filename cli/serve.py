import logging
import os
import signal
from pathlib import Path

import click

from replaygate.cli.options import EXISTING_FILE, next_step, store_option
from replaygate.schemas.errors import UserError

_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)


@click.command()
@click.option("--grpc", default="127.0.0.1:4317", metavar="HOST:PORT", help="Where to listen for OTLP over gRPC.")
@click.option("--http", default="127.0.0.1:4318", metavar="HOST:PORT", help="The same for HTTP, health and metrics.")
@click.option(
    "--journal",
    type=click.Path(file_okay=False, path_type=Path),
    envvar="REPLAYGATE_JOURNAL",
    show_envvar=True,
    help="A lasting folder of this receiver's own. By default inside the store, or for a URL in ~/.local/state.",
)
@click.option(
    "--trace-timeout",
    type=click.FloatRange(0, min_open=True),
    default=30.0,
    metavar="SECONDS",
    help="Write a trace without a root after this long a silence, and any trace after four times as long.",
)
@click.option(
    "--token-file",
    type=EXISTING_FILE,
    envvar="REPLAYGATE_TOKEN_FILE",
    show_envvar=True,
    help="Require one of these bearer tokens, one a line. REPLAYGATE_TOKEN may hold them instead.",
)
@click.option("--tls-cert", type=EXISTING_FILE, help="Serve both transports over TLS, with this certificate chain.")
@click.option("--tls-key", type=EXISTING_FILE, help="The certificate's private key.")
@click.option("--tls-client-ca", type=EXISTING_FILE, help="Require a client certificate signed by this authority.")
@click.option("--allow-unauthenticated", is_flag=True, help="Listen beyond loopback with neither token nor client CA.")
@store_option
def command(
    grpc: str,
    http: str,
    journal: Path | None,
    trace_timeout: float,
    token_file: Path | None,
    tls_cert: Path | None,
    tls_key: Path | None,
    tls_client_ca: Path | None,
    allow_unauthenticated: bool,
    location: str,
) -> None:
    """Receive OTLP until SIGTERM or Ctrl-C, then write everything out."""
    # Loading takes a second. A signal that comes meanwhile waits until the receiver can answer it.
    unblocked = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    click.get_current_context().call_on_close(lambda: signal.pthread_sigmask(signal.SIG_SETMASK, unblocked))
    # Read by gRPC as it loads; its own log would repeat our errors less clearly.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    import asyncio

    from replaygate.ingest.receiver.access import Access, Address, Tls, tokens_from
    from replaygate.ingest.receiver.server import Settings, serve_until_signalled
    from replaygate.ingest.tuning import tune_process
    from replaygate.schemas.config import load_config
    from replaygate.schemas.store.store import Store

    tls = Tls(tls_cert, tls_key, tls_client_ca) if tls_cert and tls_key else None
    if not tls and (tls_cert or tls_key or tls_client_ca):
        raise UserError("TLS needs a certificate and its key; pass both --tls-cert and --tls-key.")
    tokens = []
    if token_file:
        tokens += tokens_from(token_file.read_text("utf-8-sig", "replace"), str(token_file))
    if "REPLAYGATE_TOKEN" in os.environ:
        tokens += tokens_from(os.environ["REPLAYGATE_TOKEN"], "REPLAYGATE_TOKEN")
    access = Access(tokens, tls, allow_unauthenticated)
    settings = Settings(Address.parse(grpc, "--grpc"), Address.parse(http, "--http"), access, journal, trace_timeout)

    def ready(grpc: Address, http: Address) -> None:
        click.echo(f"Receiving gRPC on {grpc} and HTTP on {http} into {location}")
        next_step("point OTEL_EXPORTER_OTLP_ENDPOINT here, then run `replaygate runs`.")

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("replaygate").setLevel(logging.INFO)
    tune_process()
    config = load_config()
    asyncio.run(serve_until_signalled(Store(location, create=True), config, settings, ready, _STOP_SIGNALS))
