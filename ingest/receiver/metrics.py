"""What `/metrics` shows."""

from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector

from replaygate.ingest.otlp import Signal
from replaygate.ingest.receiver.refusals import Reason
from replaygate.schemas.run import Readiness


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        signals, reasons = get_args(Signal), tuple(reason.name.lower() for reason in Reason)
        self.accepted = self._counter("accepted_records", "Spans and log records acknowledged.", signal=signals)
        self.rejected = self._counter("rejected_records", "Records rejected in a partial success.", signal=signals)
        self.refused = self._counter("refused_requests", "Requests refused whole.", reason=reasons)
        self.runs = self._counter("runs_written", "Runs written or amended.", readiness=get_args(Readiness))
        self.write_failures = self._counter("write_failures", "Failed attempts to write to the store.")
        self.held = self._counter("held_traces", "Traces that could not be written, and stay in the journal.")
        self.ready = self._gauge("ready", "1 while requests are taken.")
        self.backlog_records = self._gauge("backlog_records", "Records acknowledged but not yet in the store.")
        self.backlog_bytes = self._gauge("backlog_bytes", "Their estimated size.")
        self.backlog_age = self._gauge("backlog_age_seconds", "How long the oldest has waited.")

    def _counter(self, name: str, meaning: str, **labels: tuple[str, ...]) -> Counter:
        counter = Counter(name, meaning, labels, namespace="replaygate", registry=self.registry)
        for values in labels.values():
            for value in values:
                counter.labels(value)  # Starts at zero, so that a rate sees the first increase.
        return counter

    def _gauge(self, name: str, meaning: str) -> Gauge:
        return Gauge(name, meaning, namespace="replaygate", registry=self.registry)
