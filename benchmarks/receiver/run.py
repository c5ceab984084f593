"""Measures the receiver and `import`, and prints the table of docs/receiver.md."""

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
from functools import cached_property, partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

import click
import grpc
import traffic
from harness import SERVICE, Project, cpu_of_session, disk_bytes, finished, free_address, over_grpc, over_http, send
from kills import kills
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

PARTS = ("speed", "http", "growth", "import", "shapes", "delay", "kills")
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


def row(name, cost=None, remark=""):
    figures = (
        (f"{cost.spans / cost.cpu:,.0f}", f"{cost.peak} MB", f"{cost.disk / cost.spans:,.0f} B") if cost else [""] * 3
    )
    click.echo(f"| {' | '.join([name, *figures, remark])} |")


class Bench:
    def __init__(self, conversations, scratch, runs):
        self.conversations, self.scratch, self.runs = conversations, scratch, runs
        self.plain = self.build(runs)
        self.idle = 0
        self.idle = min(self.receive(Traffic(Path(tempfile.mkdtemp(dir=scratch)), 0, 0)).cpu for _ in range(2))

    def build(self, runs, shape="plain"):
        folder = Path(tempfile.mkdtemp(dir=self.scratch)) / shape
        return Traffic(folder, *traffic.build(self.conversations, folder, runs, shape))

    def receive(self, sent, http=False, laps=1):
        """From start to clean exit, less what an idle receiver takes for that."""
        project = Project(self.scratch)
        with project.serving() as process:
            send(sent.folder, partial(over_http, project.http) if http else partial(over_grpc, project.grpc), laps=laps)
            process.terminate()
            cpu, peak = finished(process)
        return checked(project, sent.spans * laps, cpu - self.idle, peak)

    @cached_property
    def by_grpc(self):
        return sorted(self.receive(self.plain) for _ in range(3))[1]

    def speed(self):
        times = self.by_grpc.cpu / median(bare_receive(self.plain) for _ in range(3))
        row(f"{self.runs:,} runs over gRPC", self.by_grpc, f"{times:.1f} times the CPU of only receiving and parsing")

    def http(self, mlflow):
        """MLflow gets the first tenth of the traffic, which spares it a large database."""
        paths, few = sorted(self.plain.folder.iterdir()), Path(tempfile.mkdtemp(dir=self.scratch))
        for path in paths[: len(paths) // 10 + 2]:
            shutil.copy(path, few)
        ours, remark = self.receive(self.plain, http=True), ""
        if mlflow:
            theirs = mlflow_rate(Path(mlflow).absolute(), counted(few), self.scratch)
            remark = f"{ours.spans / ours.cpu / theirs:.1f} times MLflow's {theirs:,.0f} with SQLite"
        row("The same over HTTP", ours, remark)

    def growth(self):
        cost = self.receive(self.plain, laps=10)
        row(f"{10 * self.runs:,} runs", cost, f"{cost.cpu / 10 / self.by_grpc.cpu:.2f} times the CPU per span")

    def imports(self):
        cores = os.sched_getaffinity(0)
        for name, used in (("one core", {min(cores)}), (f"{len(cores)} cores", cores)):
            project, began = Project(self.scratch), time.monotonic()
            os.sched_setaffinity(0, used)
            process = project.start("import", self.plain.folder)
            os.sched_setaffinity(0, cores)
            cpu, peak = finished(process)
            remark = f"{self.plain.spans / (time.monotonic() - began):,.0f} spans a second, start included"
            row(f"`import` on {name}", checked(project, self.plain.spans, cpu, peak), remark)

    def shapes(self):
        """Only shuffling gets harder with the number of runs, so the others have a fifth of them."""
        plain = self.by_grpc.cpu / self.plain.size
        for shape, name in traffic.SHAPES.items():
            sent = self.build(self.runs if shape == "shuffled" else self.runs // 5, shape)
            cost = self.receive(sent, http=shape in ("json", "gzip"))
            row(name, cost, f"{cost.cpu / sent.size / plain:.1f} times the CPU per byte")
            shutil.rmtree(sent.folder)

    def delay(self):
        project, sent = Project(self.scratch), self.plain
        with project.serving():
            send(sent.folder, partial(over_grpc, project.grpc))
            began = time.monotonic()
            while project.count("spans") < sent.spans:
                continue
            row("A burst at full speed", remark=f"Queryable {time.monotonic() - began:.1f} s after its last span")

    def kills(self, count):
        acknowledged, lost, doubled, early = kills(self.scratch, self.plain.folder, count)
        remark = f"Of {acknowledged:,} acknowledged spans, {lost} lost and {doubled} doubled"
        row(f"{count} kills, {early} of them during the start", remark=remark)
        if lost or doubled:
            raise click.ClickException("an acknowledged span was lost or doubled")


def counted(folder):
    requests = (ExportTraceServiceRequest.FromString(path.read_bytes()) for path in folder.iterdir())
    spans = sum(len(scope.spans) for r in requests for resource in r.resource_spans for scope in resource.scope_spans)
    return Traffic(folder, spans, disk_bytes(folder))


def checked(project, spans, cpu, peak):
    """A figure counts only if every span is there, and was understood."""
    if (stored := project.count("spans")) != spans:
        raise click.ClickException(f"{stored} of {spans} spans were stored")
    if unread := project.count("runs WHERE readiness = 'not_replayable'"):
        raise click.ClickException(f"{unread} runs are not replayable")
    return Cost(cpu, peak, disk_bytes(project.store), spans)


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
@click.option("--only", type=click.Choice(PARTS), multiple=True)
def main(conversations, runs, kill_count, mlflow, only):
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(json.loads(conversations.read_bytes()), scratch, runs)
        click.echo("| Traffic | Spans per CPU-second | Peak memory | Disk per span | Result |\n|---|---|---|---|---|")
        parts = {
            "import": bench.imports,
            "kills": partial(bench.kills, kill_count),
            "http": partial(bench.http, mlflow),
        }
        for part in only or PARTS:
            (parts.get(part) or getattr(bench, part))()


if __name__ == "__main__":
    main()
