"""From OTLP spans to a Run."""
