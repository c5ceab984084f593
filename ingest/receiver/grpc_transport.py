"""OTLP over gRPC, and the standard health service."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import grpc
from grpc_health.v1.health import HealthServicer
from grpc_health.v1.health_pb2 import HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import add_HealthServicer_to_server

from replaygate.ingest.limits import MAX_REQUEST_BYTES, MAX_SENDING_SECONDS
from replaygate.ingest.otlp import Signal
from replaygate.ingest.receiver.access import Access, Address
from replaygate.ingest.receiver.intake import Intake
from replaygate.ingest.receiver.refusals import Reason, Refusal

_SERVICES: dict[Signal, str] = {
    "traces": "opentelemetry.proto.collector.trace.v1.TraceService",
    "logs": "opentelemetry.proto.collector.logs.v1.LogsService",
}
_CODES = {code.value[0]: code for code in grpc.StatusCode}
_WORKERS = 8
_DRAIN_SECONDS = 5
_OPTIONS = [
    ("grpc.so_reuseport", 0),  # gRPC would otherwise share its port with a second receiver, silently.
    ("grpc.max_receive_message_length", MAX_REQUEST_BYTES),
    # Exporters with keep-alive set would otherwise be thrown off for pinging too often.
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.min_ping_interval_without_data_ms", 5000),
]


class GrpcTransport:
    def __init__(self, intake: Intake, address: Address, access: Access) -> None:
        self._intake, self._access, self._health = intake, access, HealthServicer()
        self._reading_since: dict[grpc.ServicerContext, float] = {}
        self._workers = ThreadPoolExecutor(_WORKERS)
        self._server = server = grpc.server(self._workers, options=_OPTIONS)
        for signal, service in _SERVICES.items():
            # Served as a stream, a request is read only once its sender is authenticated and there is room for it.
            handler: grpc.RpcMethodHandler[bytes, bytes]
            handler = grpc.stream_unary_rpc_method_handler(partial(self._export, signal))
            server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(service, {"Export": handler})])
        add_HealthServicer_to_server(self._health, server)
        self.show_health()
        # Given a name, gRPC is content with any of its addresses that is free, such as ::1 beside another's 127.0.0.1.
        target = str(address.resolved()[0])
        try:
            if tls := access.tls:
                pair = tls.key.read_bytes(), tls.certificate.read_bytes()
                authority = tls.client_ca.read_bytes() if tls.client_ca else None
                credentials = grpc.ssl_server_credentials([pair], authority, require_client_auth=bool(authority))
                self.port = server.add_secure_port(target, credentials)
            else:
                self.port = server.add_insecure_port(target)
        except RuntimeError:
            raise address.unusable() from None
        server.start()

    def show_health(self) -> None:
        status = HealthCheckResponse.NOT_SERVING if self._intake.trouble() else HealthCheckResponse.SERVING
        for service in ("", *_SERVICES.values()):
            self._health.set(service, status)

    def drop_stalled(self) -> None:
        """A sender without a deadline would otherwise keep one of the few workers for good."""
        for context, since in self._reading_since.copy().items():
            if time.monotonic() - since > MAX_SENDING_SECONDS:
                context.cancel()

    def stop(self) -> None:
        self._health.enter_graceful_shutdown()
        self._server.stop(_DRAIN_SECONDS).wait()
        self._workers.shutdown()

    def _read(self, bodies: Iterator[bytes], context: grpc.ServicerContext) -> bytes | None:
        self._reading_since[context] = time.monotonic()
        try:
            return next(bodies, None)
        finally:
            del self._reading_since[context]

    def _export(self, signal: Signal, bodies: Iterator[bytes], context: grpc.ServicerContext) -> bytes:
        try:
            if self._access.tokens:
                self._access.authenticate(str(dict(context.invocation_metadata()).get("authorization", "")))
            self._intake.wait_for_room()
            if (body := self._read(bodies, context)) is None:
                raise Refusal(Reason.TOO_LARGE, "the request is missing, or larger than the limit")
            return self._intake.accept(signal, body).SerializeToString()
        except Refusal as refusal:
            self._intake.count(refusal)
            status = refusal.status()
            trailers = [("grpc-status-details-bin", status.SerializeToString())]
            # Python's exporter looks for the delay here, and other languages in the status.
            trailers += [("google.rpc.retryinfo-bin", detail.value) for detail in status.details]
            context.set_trailing_metadata(tuple(trailers))
            context.abort(_CODES[refusal.grpc_code], str(refusal))
