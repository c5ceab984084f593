"""A receiver on real sockets, in this process or in its own."""

import asyncio
import http.client
import os
import re
import subprocess
import sys
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import grpc
import pyarrow.parquet as pq

from replaygate.ingest.receiver.access import Access, Address
from replaygate.ingest.receiver.server import Settings, serve
from replaygate.schemas.config import load_config
from replaygate.schemas.store.store import Store

METHODS = {
    "traces": "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
    "logs": "/opentelemetry.proto.collector.logs.v1.LogsService/Export",
}


class Client:
    def __init__(self, grpc_address, http_address, process=None):
        self.grpc, self.http, self.process = str(grpc_address), str(http_address), process

    def post(self, body, path="/v1/traces", method="POST", **headers):
        """The response, with its `body` read."""
        headers = {"content_type": "application/x-protobuf", **headers}
        with closing(http.client.HTTPConnection(self.http, timeout=30)) as connection:
            connection.request(method, path, body, {name.replace("_", "-"): value for name, value in headers.items()})
            response = connection.getresponse()
            response.body = response.read()
        return response

    def get(self, path):
        return self.post(None, path, "GET")

    def call(self, body, signal="traces", credentials=None, **options):
        channel = grpc.secure_channel(self.grpc, credentials) if credentials else grpc.insecure_channel(self.grpc)
        with channel:
            return channel.unary_unary(METHODS[signal])(body, timeout=30, **options)

    def metric(self, name):
        return float(re.search(rf"^replaygate_{re.escape(name)} (.+)", self.get("/metrics").body.decode(), re.M)[1])


def store():
    return Store(os.environ["REPLAYGATE_STORE"], create=True)


@contextmanager
def receiving(access=None, **options):
    loopback = Address("127.0.0.1", 0, "")
    settings, started, stop = Settings(loopback, loopback, access or Access(), **options), Future(), asyncio.Event()

    def ready(*addresses):
        started.set_result((Client(*addresses), asyncio.get_running_loop()))

    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(asyncio.run, serve(store(), load_config(), settings, ready, stop))
        eventually(lambda: started.done() or (running.done() and running.result()))
        client, loop = started.result()
        try:
            yield client
        finally:
            loop.call_soon_threadsafe(stop.set)
            running.result()


@contextmanager
def receiver_process(*options):
    words = [sys.executable, "-m", "replaygate.cli", "serve", "--grpc", "127.0.0.1:0", "--http", "127.0.0.1:0"]
    with subprocess.Popen([*words, *options], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Client(*re.search(r"gRPC on (\S+) and HTTP on (\S+)", process.stdout.readline()).groups(), process)
        finally:
            process.terminate()


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def count(cli, view):
    return cli.sql(f"SELECT count(*) AS n FROM {view}")[0]["n"]


def on_disk():
    """All that can be read in the store's folder without the key, whether or not a manifest names it."""
    files = [path for path in Path(os.environ["REPLAYGATE_STORE"]).rglob("*") if path.is_file()]
    return str([pq.ParquetFile(f).read().to_pylist() if f.suffix == ".parquet" else f.read_bytes() for f in files])
