"""OTLP over gRPC."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import grpc

from replaygate.ingest.otlp import Signal, Undecodable, from_protobuf
from replaygate.ingest.receiver.intake import MAX_REQUEST_BYTES, Intake
from replaygate.ingest.receiver.responses import export_response
from replaygate.schemas.errors import UserError

_SERVICES: dict[Signal, str] = {
    "traces": "opentelemetry.proto.collector.trace.v1.TraceService",
    "logs": "opentelemetry.proto.collector.logs.v1.LogsService",
}


def start_grpc(intake: Intake, address: str) -> tuple[grpc.Server, int]:
    def export(signal: Signal, body: bytes, context: grpc.ServicerContext) -> bytes:
        try:
            return export_response(intake.accept(signal, from_protobuf(signal, body), body)).SerializeToString()
        except Undecodable as error:
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
        except OSError:
            context.abort(grpc.StatusCode.UNAVAILABLE, "the journal cannot be written")

    # gRPC would otherwise share its port with a second receiver, silently.
    options = [("grpc.so_reuseport", 0), ("grpc.max_receive_message_length", MAX_REQUEST_BYTES)]
    server = grpc.server(ThreadPoolExecutor(4), options=options)
    for signal, service in _SERVICES.items():
        handler: grpc.RpcMethodHandler[bytes, bytes] = grpc.unary_unary_rpc_method_handler(partial(export, signal))
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(service, {"Export": handler})])
    try:
        port = server.add_insecure_port(address)
    except RuntimeError:
        raise UserError(f"Cannot listen on {address}; free the port or choose another with --grpc.") from None
    server.start()
    return server, port
