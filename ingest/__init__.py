"""From OTLP requests to scrubbed runs in the store."""
