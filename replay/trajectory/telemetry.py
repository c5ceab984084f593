"""Sends the agent's own spans to the gate, and keeps all its telemetry from the production backend."""

from typing import Any

from replaygate.replay.trajectory import link
from replaygate.replay.trajectory.imports import when_imported
from replaygate.replay.trajectory.protocol import Telemetry

SWITCHED_OFF = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "LANGSMITH_TRACING_V2": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "LOGFIRE_SEND_TO_LOGFIRE": "false",
    "TRACELOOP_TELEMETRY": "false",
    "DO_NOT_TRACK": "1",
    "OTEL_TRACES_SAMPLER": "always_on",
}
"""For the agent's environment: the tracers that do not export through opentelemetry-sdk."""


def install() -> None:
    when_imported("opentelemetry.sdk.trace", _divert_spans)
    when_imported("opentelemetry.sdk._logs", lambda logs: _mute(logs.LoggerProvider, "add_log_record_processor"))
    when_imported(
        "opentelemetry.sdk.metrics.export", lambda export: _mute(export.PeriodicExportingMetricReader, "collect")
    )
    # gRPC connects from native code, where the guard cannot see, and its threads do not survive a fork.
    when_imported(
        "opentelemetry.exporter.otlp.proto.grpc.exporter",
        lambda grpc: _mute(grpc.OTLPExporterMixin, "__init__", "_export", "shutdown"),
    )


def _mute(kind: type, *methods: str) -> None:
    for method in methods:
        setattr(kind, method, lambda *args, **kwargs: None)


def _divert_spans(sdk: Any) -> None:
    def on_end(processor: Any, span: Any) -> None:
        from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

        if link.current:
            link.current.tell(Telemetry(encode_spans([span]).SerializeToString()))

    for kind in (sdk.SynchronousMultiSpanProcessor, sdk.ConcurrentMultiSpanProcessor):
        _mute(kind, "add_span_processor")
        kind.on_end = on_end
