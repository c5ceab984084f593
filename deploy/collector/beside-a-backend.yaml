# Sends traces and logs to the backend that you have, and a copy to replaygate.
# Collectors before 0.144 call the exporter `otlp`.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:LISTEN_HOST:-localhost}:4317
        # Prompts are large, and the default of 4 MiB would drop a batch for good.
        max_recv_msg_size_mib: 64
      http:
        endpoint: ${env:LISTEN_HOST:-localhost}:4318
        max_request_body_size: 67108864

processors:
  memory_limiter:
    check_interval: 1s
    limit_percentage: 80
    spike_limit_percentage: 20

exporters:
  otlp_grpc/backend:
    endpoint: ${env:BACKEND_ENDPOINT}
  otlp_grpc/replaygate:
    endpoint: ${env:REPLAYGATE_ENDPOINT}
    headers:
      authorization: Bearer ${env:REPLAYGATE_TOKEN}
    # Remove this if the receiver has --tls-cert.
    tls:
      insecure: true
    timeout: 30s
    retry_on_failure:
      max_elapsed_time: 30m

service:
  # replaygate has pipelines of its own, so that processors which sample or redact for the backend leave it whole prompts.
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_grpc/backend]
    logs:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_grpc/backend]
    traces/replaygate:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_grpc/replaygate]
    # Some instrumentations send prompts as log records.
    logs/replaygate:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_grpc/replaygate]
