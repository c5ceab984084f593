"""Kills loaded receivers at random moments, and compares the store with what was acknowledged."""

import itertools
import random
import select
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from harness import Project, Refused, free_address, over_grpc, over_http
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

_LONGEST_LIFE = 3.5
"""Seconds once ready: long enough to be writing, merging, or between the two."""


def kills(scratch, requests, count):
    """Two receivers share a store and the spans of each trace; one takes gRPC and the other HTTP.

    Half of the refused requests are never sent again, so that a retry cannot hide a loss.
    """
    project, done = Project(scratch), threading.Event()
    paths, numbers, acknowledged = sorted(requests.iterdir()), itertools.count(), set()
    addresses = [(free_address(), free_address()) for _ in range(2)]

    def load(connect):
        with connect as post:
            while not done.is_set():
                lap, at = divmod(number := next(numbers), len(paths))
                request = ExportTraceServiceRequest.FromString(paths[at].read_bytes())
                spans = request.resource_spans[0].scope_spans[0].spans
                for span in spans:
                    span.trace_id = lap.to_bytes(4) + span.trace_id[4:]
                body = request.SerializeToString()
                while not done.wait(0.1):
                    try:
                        post("", body)
                        acknowledged.update(span.trace_id.hex() + span.span_id.hex() for span in spans)
                        break
                    except Refused:
                        if number % 2:
                            break

    def start(lane):
        grpc, http = addresses[lane]
        return project.start("serve", "--grpc", grpc, "--http", http, "--journal", f"journal-{lane}")

    def kill_repeatedly(lane):
        """Gives the number of kills that came before the receiver was ready."""
        rng, start_seconds, before_ready = random.Random(lane), 1.0, 0
        for _ in range(lane, count, 2):
            began = time.monotonic()
            with start(lane) as process:
                # Some come late in the start, where recovery is.
                patience = start_seconds * rng.uniform(0.5, 1) if rng.random() < 0.3 else None
                if not select.select([process.stdout], [], [], patience)[0]:
                    before_ready += 1
                elif patience is None:
                    start_seconds = time.monotonic() - began
                    time.sleep(rng.uniform(0, _LONGEST_LIFE))
                if process.poll() is not None:
                    raise RuntimeError("the receiver ended by itself")
                process.kill()
        return before_ready

    with ThreadPoolExecutor(4) as pool:
        senders = [pool.submit(load, connect) for connect in (over_grpc(addresses[0][0]), over_http(addresses[1][1]))]
        try:
            before_ready = sum(pool.map(kill_repeatedly, range(2)))
        finally:
            done.set()
    for sender in senders:
        sender.result()
    for lane in range(2):
        with start(lane) as process:
            process.stdout.readline()
            process.terminate()
    stored = [row["id"] for row in project.sql("SELECT trace_id || span_id AS id FROM spans")]
    doubled = (
        len(stored) - len(set(stored)) + project.count("(FROM runs SELECT 1 GROUP BY trace_id HAVING count(*) > 1)")
    )
    return len(acknowledged), len(acknowledged.difference(stored)), doubled, before_ready
