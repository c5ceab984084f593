"""Times every command, on a small store and on large ones, and prints the tables of docs/performance.md.

CONVERSATIONS is a JSON file of tau-bench trajectories. The stores are built in --work, and used again if they are
there: a million runs take 3 GB. Each cell is the quickest of --repeats, start-up included, with its peak memory.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from functools import cache, partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

import click

HERE = Path(__file__).resolve().parent
REPLAYGATE = Path(sys.executable).with_name("replaygate")
QUERIES = re.findall(r"### ([^\n]+)\s+```sql\n(.*?)```", (HERE.parent / "docs" / "sql.md").read_text(), re.DOTALL)
EXPORT = "SELECT trace_id, start_time, task, request, latency_ms FROM runs"
VERDICTS = (0, 1, 3, 4)
TRAFFIC = """
import json, pathlib, sys
from receiver.traffic import build
conversations, folder = json.loads(pathlib.Path(sys.argv[1]).read_bytes()), pathlib.Path(sys.argv[2])
folder.mkdir()
build(conversations, folder / "large", 1600), build(conversations, folder / "small", 160)
build(conversations, folder / "turns", 64, "trace-per-turn")
"""
# The time of the query alone, in a DuckDB that has the views already.
BARE = """
import duckdb, os, sys, time
duckdb.execute("SET enable_progress_bar = false; SET VARIABLE store = ?", [store := os.environ["REPLAYGATE_STORE"]])
duckdb.execute(open(store + "/views.sql").read())
began = time.perf_counter()
duckdb.execute(sys.argv[1]).fetchall()
print(time.perf_counter() - began)
"""
BARE_FREEZE = """CREATE TABLE drawn AS SELECT trace_id FROM runs
    ORDER BY row_number() OVER (PARTITION BY task, trajectory ORDER BY md5(trace_id)) LIMIT 625;""" + "".join(
    f"CREATE TABLE drawn_{view} AS SELECT {columns} FROM {view} SEMI JOIN drawn USING (trace_id);"
    for view, columns in {"runs": "*", "steps": "*", "tool_calls": "*", "messages": "trace_id, role, parts"}.items()
)
AGENT = """from openai import OpenAI
client = OpenAI()
def answer(messages):
    return client.chat.completions.create(model="instant", messages=messages).choices[0].message.content
"""
PERSON = "only.once@example.com"


class Cost(NamedTuple):
    wall: float
    cpu: float
    megabytes: int

    def __str__(self):
        return f"{self.wall:.2f} s ({self.cpu:.1f}), {self.megabytes} MB"


class InstantModel(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True
    reply = b'{"choices": [{"message": {"role": "assistant", "content": "No."}, "finish_reason": "stop"}]}'

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        head = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n" % len(self.reply)
        self.wfile.write(head + self.reply)


class Project:
    """An empty folder that points at a store. Keep this process small: a child's peak memory starts from ours."""

    def __init__(self, scratch, store, key, model="http://127.0.0.1:9"):
        self.folder = Path(tempfile.mkdtemp(dir=scratch))
        self.environment = os.environ | {
            "REPLAYGATE_STORE": str(store),
            "REPLAYGATE_KEY_FILE": str(key),
            "OPENAI_BASE_URL": model,
            "OPENAI_API_KEY": "unused",
            "XDG_CACHE_HOME": str(self.folder / "cache"),
            "XDG_STATE_HOME": str(self.folder / "state"),
        }

    def output(self, *words):
        return subprocess.check_output(list(map(str, words)), cwd=self.folder, env=self.environment, text=True)

    def first(self, query):
        [row] = json.loads(self.output(REPLAYGATE, "sql", f"{query} LIMIT 1", "--format", "json"))
        return next(iter(row.values()))

    def cost(self, *words, program=REPLAYGATE, statuses=(0,)):
        with tempfile.TemporaryFile("w+") as errors:
            streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": errors}
            began = time.perf_counter()
            child = subprocess.Popen([program, *map(str, words)], cwd=self.folder, env=self.environment, **streams)
            _, status, usage = os.wait4(child.pid, 0)
            wall, child.returncode = time.perf_counter() - began, os.waitstatus_to_exitcode(status)
            errors.seek(0)
            if "replaygate crashed" in (said := errors.read()) or child.returncode not in statuses:
                raise click.ClickException(f"{words} ended with {child.returncode}: {said[-500:]}")
        return Cost(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss // 1024)


class Bench:
    def __init__(self, work, scratch, stores, repeats, only):
        self.work, self.scratch, self.stores, self.repeats, self.only = work, scratch, stores, repeats, only
        self.projects = [Project(scratch, store, work / "key") for store in stores.values()]

    def table(self, *columns):
        click.echo(f"\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}")

    def row(self, name, cells, repeats=None):
        """A cell is a function that measures once."""
        if re.search(self.only, name):
            best = (min(cell() for _ in range(repeats or self.repeats)) for cell in cells)
            click.echo(f"| {name} | {' | '.join(f'{x:.2f} s' if isinstance(x, float) else str(x) for x in best)} |")

    def start_up(self, peer):
        self.table("Start-up", "Time (CPU), memory")
        project = self.projects[0]
        for program in (REPLAYGATE, *([peer] if peer else [])):
            self.row(f"`{program.name} --help`", [partial(project.cost, "--help", program=program)], 9)
        for name in ("gate", "sql", "serve"):
            self.row(f"`replaygate {name} --help`", [partial(project.cost, name, "--help")])
        self.row("`replaygate demo`", [partial(project.cost, "demo")], 1)

    def reading(self):
        self.table("Command", *self.stores, "Bare DuckDB")
        oldest = {project: project.first("SELECT trace_id FROM runs ORDER BY start_ns") for project in self.projects}

        def row(name, *words, bare=None, statuses=(0,)):
            cells = [
                partial(project.cost, *(word.replace("RUN", run) for word in words), statuses=statuses)
                for project, run in oldest.items()
            ]
            query = partial(self.projects[-1].output, sys.executable, "-c", BARE, bare)
            query = cache(query) if bare is BARE_FREEZE else query  # It is slow enough to measure once.
            self.row(name, [*cells, (lambda: float(query())) if bare else str])

        row("`runs`", "runs", bare="FROM runs ORDER BY start_ns DESC LIMIT 20")
        row("`show`", "show", "RUN", bare=f"FROM messages WHERE trace_id = '{oldest[self.projects[-1]]}'")
        row("`show --rehydrate`", "show", "RUN", "--rehydrate")
        row("`diff`", "diff", "RUN", "RUN")
        row("`init`", "init", "--force")
        for project in self.projects:
            (project.folder / "replaygate.toml").unlink(missing_ok=True)
        row("`freeze --size 500`", "freeze", "--size", "500", bare=BARE_FREEZE)
        row("`canary`, over a day", "canary", "2", statuses=VERDICTS)
        row("`rehydrate`, of an unknown token", "rehydrate", "<pii_0123456789abcdef>", statuses=(2,))
        for question, query in QUERIES:
            row(f"`sql`: {question}", "sql", query, bare=query)
        for form in ("table", "json", "csv"):
            row(f"`sql --format {form}`, every run", "sql", EXPORT, "--format", form, bare=EXPORT)
        row("`sql --rehydrate`, every run", "sql", EXPORT, "--format", "json", "--rehydrate")

    def changing(self):
        """On copies made of hard links, which a store's files allow because they never change."""
        self.table("Command", *(name for name, store in self.stores.items() if isinstance(store, Path)))
        copies = []
        for store in (store for store in self.stores.values() if isinstance(store, Path)):
            copy = shutil.copytree(store, Path(tempfile.mkdtemp(dir=self.scratch)) / "store", copy_function=os.link)
            copies.append(Project(self.scratch, copy, shutil.copy(self.work / "key", copy.parent)))
            (copies[-1].folder / "one.json").write_text(one_trace())
        for name, *words in (
            ("`import`, one trace", "import", "one.json"),
            ("`import`, 160 runs", "import", self.work / "traffic" / "small"),
            ("`compact`", "compact"),
            ("`forget`", "forget", PERSON),
            ("`rotate-key`", "rotate-key"),
        ):
            self.row(name, [partial(copy.cost, *words) for copy in copies], 1)

    def replaying(self, cases):
        self.table("Command", f"{cases} cases", f"{10 * cases} cases")
        model = ThreadingHTTPServer(("127.0.0.1", 0), InstantModel, bind_and_activate=False)
        model.request_queue_size = 512
        model.server_bind(), model.server_activate()
        threading.Thread(target=model.serve_forever, daemon=True).start()
        url, suites = f"http://127.0.0.1:{model.server_port}", []
        for size in (cases, 10 * cases):
            suites.append(suite := Project(self.scratch, self.work / "seed", self.work / "key", url))
            (suite.folder / "agent.py").write_text(AGENT)
            suite.cost("freeze", "--size", size)
        step, agent = ("--model", "openai:instant"), ("--agent", "agent:answer")
        for name, *words in (
            ("`baseline --repeats 1`", "baseline", *step, "--repeats", 1),
            ("`gate --no-cache --report`", "gate", *step, "--no-cache", "--report", "report"),
            ("`shard 1/1`", "shard", "1/1", *step),
            ("`merge`", "merge", "shards"),
            ("`drift`", "drift", *step),
            ("`calibrate --gates 1`", "calibrate", *step, "--gates", 1),
            ("`baseline --agent --repeats 1`", "baseline", *agent, "--repeats", 1),
            ("`gate --agent`", "gate", *agent),
            ("`promote`", "promote", suite.first("SELECT trace_id FROM runs WHERE model_calls > 3")),
        ):
            self.row(name, [partial(suite.cost, *words, statuses=VERDICTS) for suite in suites], 1)

    def ingesting(self):
        sys.path.insert(0, str(HERE / "receiver"))
        import harness

        def served(folder, transport):
            project, began = harness.Project(self.scratch), time.perf_counter()
            with project.serving() as process:
                harness.send(folder, partial(getattr(harness, f"over_{transport}"), getattr(project, transport)))
                process.terminate()
                cpu, megabytes = harness.finished(process)
            return Cost(time.perf_counter() - began, cpu, megabytes)

        def imported(folder):
            return Project(self.scratch, "store", self.work / "key").cost("import", folder)

        self.table("Into an empty store", "160 runs", "1,600 runs")
        folders = [self.work / "traffic" / name for name in ("small", "large")]
        self.row("`import`", [partial(imported, folder) for folder in folders], 1)
        for transport, name in (("grpc", "gRPC"), ("http", "HTTP")):
            self.row(f"`serve`, {name}", [partial(served, folder, transport) for folder in folders], 1)


def one_trace():
    messages = json.dumps([{"role": "user", "parts": [{"type": "text", "content": f"Write to {PERSON}"}]}])
    attributes = {"gen_ai.operation.name": "chat", "gen_ai.input.messages": messages}
    span = {"traceId": "ab" * 16, "spanId": "cd" * 8, "startTimeUnixNano": time.time_ns()}
    span["attributes"] = [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]
    return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]})


def build_stores(conversations, work, sizes, url):
    """By the title of their column."""
    project = Project(work, work / "seed", work / "key")
    if not (work / "seed").exists():
        subprocess.run([sys.executable, "-c", TRAFFIC, conversations, work / "traffic"], cwd=HERE, check=True)
        project.cost("import", work / "traffic" / "large", work / "traffic" / "turns")
    stores = {}
    for runs in sizes:
        if not (work / str(runs) / "views.sql").exists():
            project.output(sys.executable, HERE / "large_store.py", work / "seed", work / str(runs), "--runs", runs)
        stores[f"{runs:,} runs"] = work / str(runs)
    if url:
        runs, location = sizes[len(sizes) // 2], f"{url}/{time.time_ns()}"
        project.output(sys.executable, HERE / "large_store.py", work / "seed", location, "--runs", runs)
        stores = {f"{runs:,} in a bucket": location, **stores}
    shutil.rmtree(project.folder)
    return stores


PARTS = ("start_up", "reading", "changing", "replaying", "ingesting")


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("conversations", type=click.Path(exists=True, path_type=Path, resolve_path=True))
@click.option("--work", required=True, type=click.Path(path_type=Path, resolve_path=True))
@click.option("--runs", "sizes", multiple=True, default=(2_000, 100_000, 1_000_000), help="A store's size.")
@click.option("--url", help="Also fill and read a store of the middle size below this s3:// URL. It is left there.")
@click.option("--peer", type=click.Path(exists=True, path_type=Path), help="A program whose --help to time.")
@click.option("--part", "parts", multiple=True, type=click.Choice(PARTS), default=PARTS)
@click.option("--only", default="", metavar="REGEX", help="The rows to measure.")
@click.option("--cases", default=50, help="The smaller suite. The larger has ten times as many.")
@click.option("--repeats", default=3)
def main(conversations, work, sizes, url, peer, parts, only, cases, repeats):
    work.mkdir(parents=True, exist_ok=True)
    # Modules stay compiled, as after an ordinary install, from the second use of this folder on.
    os.environ.update(PYTHONPYCACHEPREFIX=str(work.resolve() / "compiled"), PYTHONDONTWRITEBYTECODE="")
    stores = build_stores(conversations, work, sorted(sizes), url)
    with tempfile.TemporaryDirectory(dir=work) as scratch:
        bench = Bench(work, scratch, stores, repeats, only)
        arguments = {"start_up": [peer], "replaying": [cases]}
        for part in parts:
            getattr(bench, part)(*arguments.get(part, []))


if __name__ == "__main__":
    main()
