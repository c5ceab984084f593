"""What both transports hand requests to. It acknowledges or refuses them, and keeps the store written."""

import logging
import re
import threading
import time
from collections.abc import Callable
from itertools import islice

import numpy as np
from google.protobuf.message import Message
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsPartialSuccess, ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTracePartialSuccess,
    ExportTraceServiceResponse,
)

from replaygate.ingest.assembler import Taken, count_records
from replaygate.ingest.limits import MAX_FIELDS_PER_REQUEST, MAX_RECORDS_PER_REQUEST
from replaygate.ingest.otlp import Request, Signal, Undecodable, from_json, from_protobuf
from replaygate.ingest.receiver.backlog import Backlog
from replaygate.ingest.receiver.refusals import Reason, Refusal
from replaygate.ingest.upkeep import Upkeep
from replaygate.schemas.errors import UserError

_FLUSH_SECONDS = 2.0
_JSON_OBJECT = re.compile(rb'\{\s*["}]')

log = logging.getLogger("replaygate")


class Intake:
    def __init__(self, backlog: Backlog, upkeep: Upkeep) -> None:
        self._backlog, self._upkeep, self.metrics = backlog, upkeep, backlog.metrics
        self._wake, self._closing = threading.Event(), threading.Event()
        self._threads: list[threading.Thread] = []
        self._journal_failure: str | None = None
        self._write_failed = False
        self.metrics.ready.set_function(lambda: self.trouble() is None)

    def start(self) -> None:
        if records := self._backlog.recover():
            log.info("Recovered %d spans and log records from the journal.", records)
            self._upkeep.after_crash()
        self._threads = [
            threading.Thread(target=self._repeat, args=(self._flush, self._wake, "write to"), daemon=True),
            threading.Thread(target=self._repeat, args=(self._tidy, self._closing, "compact"), daemon=True),
        ]
        for thread in self._threads:
            thread.start()

    def close(self) -> None:
        """Write everything out. The transports have stopped."""
        self._closing.set()
        self._wake.set()
        try:
            for thread in self._threads:
                thread.join()
            if self._threads:
                self._backlog.flush_all()
                self._upkeep.finish()
                self._sweep_after_failure()
        except OSError as error:
            raise UserError(
                f"Could not write to the store ({_cause(error)}); mend that and run `replaygate serve` again, "
                f"which recovers every span from {self._backlog.journal.folder}."
            ) from None
        finally:
            self._backlog.journal.close()

    def trouble(self) -> str | None:
        """Why a request would be refused now."""
        if not self._threads or self._closing.is_set():
            return "the receiver is starting or stopping"
        if self._backlog.stalled:
            return "the store is not keeping up"
        return self._journal_failure

    def accept(self, signal: Signal, body: bytes, is_json: bool = False) -> Message:
        """The response, once the request is durable. Raises Refusal."""
        try:
            taken = self._backlog.add(signal, *_decoded(signal, body, is_json))
        except Refusal:
            raise
        except OSError as error:
            if self._journal_failure is None:
                log.warning("Refusing requests, because the journal cannot be written (%s).", _cause(error))
            self._journal_failure = failure = f"the journal cannot be written ({_cause(error)})"
            raise Refusal(Reason.UNAVAILABLE, failure) from None
        except Exception as error:
            log.error("Refused a request, because replaygate failed on it (%s).", _cause(error))
            raise Refusal(Reason.UNAVAILABLE, f"the receiver failed ({_cause(error)})") from None
        self._journal_failure = None
        if self._backlog.worth_writing:
            self._wake.set()
        self.metrics.accepted.labels(signal).inc(taken.accepted)
        if taken.rejected:
            self.metrics.rejected.labels(signal).inc(taken.rejected)
        return _response(signal, taken)

    def count(self, refusal: Refusal) -> None:
        self.metrics.refused.labels(refusal.reason.name.lower()).inc()

    def wait_for_room(self) -> None:
        """Called before a request is read. Raises Refusal."""
        if self._threads:
            self._backlog.wait_for_room()
        if (trouble := self.trouble()) and trouble != self._journal_failure:
            raise Refusal(Reason.UNAVAILABLE, trouble)

    def _flush(self) -> None:
        self._wake.clear()
        if self._backlog.flush():
            self._upkeep.wake()
        if self._backlog.behind or self._closing.is_set():
            self._wake.set()
        if self._journal_failure and self._backlog.journal_works():
            # A load balancer sends nothing to an unhealthy receiver, so no request would show the recovery.
            self._journal_failure = None

    def _tidy(self) -> None:
        self._upkeep.step(time.monotonic())
        self._sweep_after_failure()

    def _sweep_after_failure(self) -> None:
        """Each failed write leaves uncommitted files, as a crash does."""
        if self._write_failed:
            self._write_failed = False
            self._upkeep.after_crash()

    def _repeat(self, work: Callable[[], None], wake: threading.Event, verb: str) -> None:
        failure = None
        while True:
            (self._closing if failure else wake).wait(_FLUSH_SECONDS)
            if self._closing.is_set():
                return
            try:
                work()
            except Exception as error:
                self._write_failed = True
                self.metrics.write_failures.inc()
                if failure != (failure := _cause(error)):
                    log.warning("Could not %s the store (%s); will keep trying.", verb, failure)
            else:
                if failure:
                    log.info("Can %s the store again.", verb)
                failure = None


def _cause(error: Exception) -> str:
    """The message of any other exception may quote a trace."""
    if isinstance(error, OSError | UserError):
        return getattr(error, "strerror", None) or str(error)
    return type(error).__name__


def _decoded(signal: Signal, body: bytes, is_json: bool) -> tuple[Request, bytes]:
    """The request, and the protobuf that recovery is sure to read it from."""
    if _has_too_many_fields(body, is_json):
        limit = MAX_FIELDS_PER_REQUEST
        raise Refusal(Reason.TOO_LARGE, f"a request may have {limit} spans and attributes; send smaller batches")
    try:
        if is_json:
            body = from_json(body, signal).SerializeToString()
        request = from_protobuf(signal, body)
    except Undecodable as error:
        raise Refusal(Reason.MALFORMED, str(error)) from None
    if count_records(request) > MAX_RECORDS_PER_REQUEST:
        raise Refusal(Reason.TOO_LARGE, f"a request may have {MAX_RECORDS_PER_REQUEST} records; send smaller batches")
    return request, body


def _has_too_many_fields(body: bytes, is_json: bool) -> bool:
    """Each span and attribute brings one such byte. Texts have few, except for the braces of JSON inside a string."""
    opener, limit = ord("{") if is_json else 0x12, MAX_FIELDS_PER_REQUEST
    if len(body) <= 2 * limit or np.count_nonzero(np.frombuffer(body, np.uint8) == opener) <= limit:
        return False
    return not is_json or any(islice(_JSON_OBJECT.finditer(body), limit, None))


def _response(signal: Signal, taken: Taken) -> Message:
    reasons = "; ".join(sorted(taken.reasons))
    if signal == "traces":
        spans = ExportTracePartialSuccess(rejected_spans=taken.rejected, error_message=reasons)
        return ExportTraceServiceResponse(partial_success=spans if taken.rejected else None)
    records = ExportLogsPartialSuccess(rejected_log_records=taken.rejected, error_message=reasons)
    return ExportLogsServiceResponse(partial_success=records if taken.rejected else None)
