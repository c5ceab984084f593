# Sends all spans and logs of a trace to one of many receivers. Needs the contrib or k8s distribution.
# Collectors from before May 2026 call the exporter `loadbalancing`.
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
  load_balancing:
    routing_key: traceID
    resolver:
      dns:
        # The headless service of deploy/kubernetes.
        hostname: ${env:REPLAYGATE_HOST:-replaygate.default.svc.cluster.local}
        port: "4317"
    # Queue and retry here and not for each receiver, so that what a stopped receiver missed goes to another.
    sending_queue:
      enabled: true
    retry_on_failure:
      enabled: true
      max_elapsed_time: 30m
    timeout: 60s
    protocol:
      otlp:
        headers:
          authorization: Bearer ${env:REPLAYGATE_TOKEN}
        # Remove this if the receivers have --tls-cert.
        tls:
          insecure: true
        timeout: 30s
        sending_queue:
          enabled: false
        retry_on_failure:
          enabled: false

service:
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [load_balancing]
    logs:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [load_balancing]
