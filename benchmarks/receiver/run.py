"""Measures the receiver and `import`, and prints every figure of docs/receiver.md."""

import json
import multiprocessing
import os
import shutil
import signal
import sqlite3
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

import click
import grpc
import traffic
from harness import SERVICE, Project, cpu_of_session, disk_bytes, finished, free_address, over_grpc, over_http, send
from kills import kills
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

PARTS = ("speed", "mlflow", "growth", "import", "shapes", "delay", "kills")
EXISTING = click.Path(exists=True, path_type=Path, resolve_path=True)


class Traffic(NamedTuple):
    folder: Path
    spans: int
    size: int


class Cost(NamedTuple):
    cpu: float
    peak: int
    disk: int
    spans: int

    def __str__(self):
        return (
            f"{self.spans / self.cpu:7,.0f} spans/CPU-s, {self.peak} MB, {self.disk / self.spans:,.0f} B/span on disk"
        )


class Bench:
    def __init__(self, conversations, scratch, runs, requests):
        self.conversations, self.scratch, self.runs = conversations, scratch, runs
        self.plain = counted(requests) if requests else self.build(runs)
        self.idle = 0
        self.idle = min(self.receive(Traffic(Path(tempfile.mkdtemp(dir=scratch)), 0, 0)).cpu for _ in range(2))

    def build(self, runs, shape="plain"):
        folder = Path(tempfile.mkdtemp(dir=self.scratch)) / shape
        return Traffic(folder, *traffic.build(self.conversations, folder, runs, shape))

    def receive(self, sent, http=False):
        """From start to clean exit, less what an idle receiver takes for that."""
        project = Project(self.scratch)
        with project.serving() as process:
            send(sent.folder, partial(over_http, project.http) if http else partial(over_grpc, project.grpc))
            process.terminate()
            cpu, peak = finished(process)
        return checked(project, sent, cpu - self.idle, peak)

    def speed(self):
        ours = sorted(self.receive(self.plain) for _ in range(3))[1]
        floor = median(bare_receive(self.plain) for _ in range(3))
        click.echo(f"gRPC           {ours}; {ours.cpu / floor:.1f}x the CPU of only receiving and parsing")
        click.echo(f"HTTP           {self.receive(self.plain, http=True)}")

    def mlflow(self, program):
        """MLflow gets the first tenth of the traffic, which spares it a large database."""
        paths, few = sorted(self.plain.folder.iterdir()), Path(tempfile.mkdtemp(dir=self.scratch))
        for path in paths[: len(paths) // 10 + 2]:
            shutil.copy(path, few)
        theirs, ours = mlflow_rate(program, counted(few), self.scratch), self.receive(self.plain, http=True)
        click.echo(f"MLflow         {theirs:7,.0f} spans/CPU-s; ours is {ours.spans / ours.cpu / theirs:.1f}x that")

    def growth(self):
        for runs in (self.runs, 10 * self.runs):
            click.echo(f"{runs:6} runs    {self.receive(sent := self.build(runs))}")
            shutil.rmtree(sent.folder)

    def imports(self):
        cores = os.sched_getaffinity(0)
        for used in ({min(cores)}, cores):
            project, began = Project(self.scratch), time.monotonic()
            os.sched_setaffinity(0, used)
            process = project.start("import", self.plain.folder)
            os.sched_setaffinity(0, cores)
            cpu, peak = finished(process)
            rate = self.plain.spans / (time.monotonic() - began)
            click.echo(f"import, {len(used)} core {checked(project, self.plain, cpu, peak)}; {rate:,.0f} spans/s")

    def shapes(self):
        plain = None
        for shape in traffic.SHAPES:
            sent = self.build(self.runs, shape)
            cost = self.receive(sent, http=shape in ("json", "gzip"))
            plain = plain or cost.cpu / sent.size
            click.echo(f"{shape:14} {cost}; {cost.cpu / sent.size / plain:.1f}x plain per byte")
            shutil.rmtree(sent.folder)

    def delay(self):
        project, sent = Project(self.scratch), self.plain
        with project.serving():
            send(sent.folder, partial(over_grpc, project.grpc))
            began = time.monotonic()
            while project.count("spans") < sent.spans:
                continue
            click.echo(f"Queryable      {time.monotonic() - began:.1f} s after the last span of a burst")

    def kills(self, count):
        acknowledged, lost, doubled, early = kills(self.scratch, self.plain.folder, count)
        click.echo(f"{count} kills, {early} before ready: of {acknowledged:,} spans, {lost} lost and {doubled} doubled")
        if lost or doubled:
            raise click.ClickException("an acknowledged span was lost or doubled")


def counted(folder):
    requests = (ExportTraceServiceRequest.FromString(path.read_bytes()) for path in folder.iterdir())
    spans = sum(len(scope.spans) for r in requests for resource in r.resource_spans for scope in resource.scope_spans)
    return Traffic(folder, spans, disk_bytes(folder))


def checked(project, sent, cpu, peak):
    """A figure counts only if every span is there, and was understood."""
    if (stored := project.count("spans")) != sent.spans:
        raise click.ClickException(f"{stored} of {sent.spans} spans were stored")
    if unread := project.count("runs WHERE readiness = 'not_replayable'"):
        raise click.ClickException(f"{unread} runs are not replayable")
    return Cost(cpu, peak, disk_bytes(project.store), sent.spans)


def bare_receive(sent):
    def export(body, context):
        ExportTraceServiceRequest.FromString(body)
        return b""

    server, address = grpc.server(ThreadPoolExecutor(1)), free_address()
    methods = {"Export": grpc.unary_unary_rpc_method_handler(export)}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(SERVICE.format("trace", "Trace"), methods)])
    server.add_insecure_port(address)
    server.start()
    began = time.process_time()
    sender = multiprocessing.get_context("spawn").Process(target=send, args=(sent.folder, partial(over_grpc, address)))
    sender.start()
    sender.join()
    seconds = time.process_time() - began
    server.stop(None).wait()
    return seconds


def mlflow_rate(program, sent, scratch):
    """MLflow stores a request before it answers. Its start is not counted."""
    folder, address = Path(tempfile.mkdtemp(dir=scratch)), free_address()
    quiet = {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
    env = {**os.environ, **quiet, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    words = [program, "server", "--host", "127.0.0.1", "--port", address.partition(":")[2], "--workers", "1"]
    words += ["--backend-store-uri", "sqlite:///mlflow.db"]
    silent = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    to_mlflow = partial(over_http, address, {"x-mlflow-experiment-id": "0"})
    with subprocess.Popen(words, cwd=folder, env=env, start_new_session=True, **silent) as process:
        try:
            (warm_up := folder / "warm-up").mkdir()
            shutil.move(min(sent.folder.iterdir()), warm_up)
            send(warm_up, to_mlflow)
            began = cpu_of_session(process.pid)
            send(sent.folder, to_mlflow, connections=1)
            cpu = cpu_of_session(process.pid) - began
        finally:
            os.killpg(process.pid, signal.SIGTERM)
    with closing(sqlite3.connect(folder / "mlflow.db")) as database:
        if (stored := database.execute("SELECT count(*) FROM spans").fetchone()[0]) != sent.spans:
            raise click.ClickException(f"MLflow stored {stored} of {sent.spans} spans")
    return counted(sent.folder).spans / cpu


@click.command(help=__doc__)
@click.argument("conversations", type=EXISTING)
@click.option("--runs", default=4000, show_default=True)
@click.option("--kills", "kill_count", default=100, show_default=True)
@click.option("--mlflow", type=click.Path(exists=True), help="The `mlflow` program, from an environment of its own.")
@click.option("--requests", type=EXISTING, help="A folder of *.traces.pb, in place of the plain traffic.")
@click.option("--only", type=click.Choice(PARTS), multiple=True)
def main(conversations, runs, kill_count, mlflow, requests, only):
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(json.loads(conversations.read_bytes()), scratch, runs, requests)
        click.echo(f"{bench.plain.spans:,} spans of {bench.plain.size / bench.plain.spans:,.0f} bytes each")
        parts = {"import": bench.imports, "kills": partial(bench.kills, kill_count)}
        parts["mlflow"] = (
            partial(bench.mlflow, Path(mlflow).absolute()) if mlflow else lambda: click.echo("No --mlflow")
        )
        for part in only or PARTS:
            (parts.get(part) or getattr(bench, part))()


if __name__ == "__main__":
    main()
