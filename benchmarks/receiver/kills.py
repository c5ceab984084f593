"""Kills a loaded receiver at random moments, and compares the store with what was acknowledged."""

import itertools
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from harness import Project, Refused, over_grpc, over_http
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


def kills(scratch, requests, count):
    """Half of the refused requests are never sent again, so that a retry cannot hide a loss."""
    project, rng, done = Project(scratch), random.Random(1), threading.Event()
    paths, numbers, acknowledged = sorted(requests.iterdir()), itertools.count(), set()

    def load(connect):
        with connect as post:
            while not done.is_set():
                lap, at = divmod(number := next(numbers), len(paths))
                request = ExportTraceServiceRequest.FromString(paths[at].read_bytes())
                spans = request.resource_spans[0].scope_spans[0].spans
                for span in spans:
                    span.trace_id = lap.to_bytes(4) + span.trace_id[4:]
                while not done.is_set():
                    try:
                        post("", request.SerializeToString())
                        acknowledged.update(span.trace_id.hex() + span.span_id.hex() for span in spans)
                        break
                    except Refused:
                        time.sleep(0.1)
                        if number % 2:
                            break
                time.sleep(0.1)

    before_ready = 0
    with ThreadPoolExecutor() as pool:
        senders = [pool.submit(load, connect) for connect in (over_grpc(project.grpc), over_http(project.http))]
        try:
            start_seconds = 1.0
            for _ in range(count):
                began = time.monotonic()
                with project.start_receiver() as process:
                    if rng.random() < 0.3:  # Late in the start, where recovery is.
                        time.sleep(start_seconds * rng.uniform(0.5, 1))
                    elif process.stdout.readline():
                        start_seconds = time.monotonic() - began
                        time.sleep(rng.uniform(0, 4.5))
                        before_ready -= 1
                    if process.poll() is not None:
                        raise RuntimeError("the receiver ended by itself")
                    process.kill()
                    before_ready += not process.stdout.read()
        finally:
            done.set()
    for sender in senders:
        sender.result()
    with project.serving():
        pass
    stored = [row["id"] for row in project.sql("SELECT trace_id || span_id AS id FROM spans")]
    doubled = (
        len(stored) - len(set(stored)) + project.count("(FROM runs SELECT 1 GROUP BY trace_id HAVING count(*) > 1)")
    )
    return len(acknowledged), len(acknowledged.difference(stored)), doubled, before_ready
