"""Starts servers on loopback, sends them traffic, and reads what they cost. Linux only."""

import http.client
import itertools
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import grpc
from traffic import in_lap

SERVICE = "opentelemetry.proto.collector.{}.v1.{}Service"
CONNECTIONS = 4


class Refused(Exception):
    """The request may be sent again."""


class Project:
    """An empty folder with its own store and key."""

    def __init__(self, parent):
        self.folder = Path(tempfile.mkdtemp(dir=parent))
        self.store = self.folder / "store"
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("REPLAYGATE_")}
        self.env |= {"REPLAYGATE_STORE": str(self.store), "REPLAYGATE_KEY_FILE": str(self.folder / "key")}
        self.grpc, self.http = free_address(), free_address()

    def start(self, *words, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, **options}
        words = [sys.executable, "-m", "replaygate.cli", *map(str, words)]
        return subprocess.Popen(words, cwd=self.folder, env=self.env, **options)

    @contextmanager
    def serving(self):
        with self.start("serve", "--grpc", self.grpc, "--http", self.http) as process:
            try:
                if not process.stdout.readline():
                    raise RuntimeError("the receiver did not start")
                yield process
            finally:
                process.terminate()

    def sql(self, query):
        return json.loads(self.start("sql", query, "--format", "json", stderr=None).communicate()[0])

    def count(self, view):
        return self.sql(f"SELECT count(*) AS n FROM {view}")[0]["n"]


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


def finished(process):
    """Wait for a process. Gives the CPU seconds of it and its children, and the peak megabytes of the process.

    The peak is polled, because the kernel's own figure starts from the size of the parent.
    """
    peak = 0
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        with suppress(OSError, TypeError):
            peak = int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) // 1024
        time.sleep(0.02)
    if ended[1]:
        raise RuntimeError(f"{process.args} ended with status {os.waitstatus_to_exitcode(ended[1])}")
    return ended[2].ru_utime + ended[2].ru_stime, peak


def cpu_of_session(leader):
    """CPU seconds so far of all processes in a session."""
    ticks = 0
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            fields = path.read_text().rpartition(")")[2].split()
            ticks += int(fields[11]) + int(fields[12]) if int(fields[3]) == leader else 0
    return ticks / os.sysconf("SC_CLK_TCK")


def disk_bytes(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


@contextmanager
def over_grpc(address):
    options = [("grpc.use_local_subchannel_pool", 1), ("grpc.max_reconnect_backoff_ms", 100)]
    with grpc.insecure_channel(address, [*options, ("grpc.initial_reconnect_backoff_ms", 100)]) as channel:

        def post(name, body):
            service = SERVICE.format(*(("logs", "Logs") if ".logs." in name else ("trace", "Trace")))
            try:
                return channel.unary_unary(f"/{service}/Export")(body, timeout=60)
            except grpc.RpcError as error:
                raise (Refused if error.code() == grpc.StatusCode.UNAVAILABLE else error) from None

        yield post


@contextmanager
def over_http(address, headers=()):
    with closing(http.client.HTTPConnection(address, timeout=600)) as connection:

        def post(name, body):
            own = {"content-type": "application/json" if name.endswith(".json") else "application/x-protobuf"}
            own |= {"content-encoding": "gzip"} if name.endswith(".gz") else {}
            try:
                connection.request("POST", "/v1/logs" if ".logs." in name else "/v1/traces", body, own | dict(headers))
                reply = (response := connection.getresponse()).read()
            except (OSError, http.client.HTTPException):
                connection.close()
                raise Refused from None
            if response.status != 200:
                raise Refused if response.status == 503 else RuntimeError(f"HTTP {response.status}")
            return reply

        yield post


def send(folder, connect, connections=CONNECTIONS, laps=1):
    """Send each file until it is acknowledged. Each lap has traces and conversations of its own."""
    paths = itertools.product(range(laps), sorted(folder.iterdir()))

    def work(_):
        with connect() as post:
            for lap, path in paths:
                body = in_lap(path.read_bytes(), lap)
                for _ in range(600):
                    with suppress(Refused):
                        post(path.name, body)
                        break
                    time.sleep(0.2)
                else:
                    raise RuntimeError(f"{path.name} was never acknowledged")

    with ThreadPoolExecutor(connections) as pool:
        list(pool.map(work, range(connections)))
