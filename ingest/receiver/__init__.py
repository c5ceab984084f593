"""The OTLP server and its journal."""
