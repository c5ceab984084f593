"""The export response, which is the same on both transports."""

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse


def export_response(rejected: int) -> ExportTraceServiceResponse:
    """An empty one is also a valid response to logs."""
    response = ExportTraceServiceResponse()
    if rejected:
        response.partial_success.rejected_spans = rejected
        response.partial_success.error_message = "a span needs a 16-byte trace id and an 8-byte span id"
    return response
