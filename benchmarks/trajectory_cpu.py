"""CPU time to replay and score tau-bench conversations with an instant agent, beside reenact.

Each tool runs its own command, start-up and child processes included, on the same conversations. The agent takes its
replies from a script and calls the recorded tools. reenact is measured twice: as it is meant to be used, with the
scripted model behind its OpenAI client, and with the model left out of its recording.
TRAJECTORIES is tau-bench's gpt-4o-airline file, or part of it.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import click
from msgspec.structs import replace
from tau_cases import SCRUBBER, calls_in, case_of, records_in

from replaygate.replay.disguise import Disguise
from replaygate.replay.suite import Suite, SuiteManifest, case_files
from replaygate.schemas.texts import rewritten

RUNS = 2
SCRIPT = """
import json
SCRIPTS = json.load(open("scripts.json"))
NAMES = {c["function"]["name"] for talk in SCRIPTS for m in talk for c in m.get("tool_calls") or ()}

def turn(messages, complete, tools):
    while True:
        messages.append(reply := complete(messages))
        if not reply.get("tool_calls"):
            return reply["content"]
        for call in reply["tool_calls"]:
            try:
                result = tools[call["function"]["name"]](**json.loads(call["function"]["arguments"]))
            except Exception as error:
                result = str(error)
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})

def scripted(talk, messages):
    return talk[len(messages)] if len(messages) < len(talk) else {"role": "assistant", "content": ""}
"""
OURS = """
from replaygate.replay import tool
from script import NAMES, SCRIPTS, scripted, turn

def real(**arguments) -> str: ...
TOOLS = {name: tool(name=name)(real) for name in NAMES}

def answer(messages):
    talk = SCRIPTS[int(messages[0]["content"].partition(" ")[0])]
    said = sum(message["role"] == "user" for message in messages)
    start = [at for at, message in enumerate(talk) if message["role"] == "user"][said - 1]
    return turn(talk[: start + 1], lambda messages: scripted(talk, messages), TOOLS)
"""
THEIRS = """
from types import SimpleNamespace
from script import NAMES, SCRIPTS, scripted, turn

def run(rt, *, number, model):
    talk, messages = SCRIPTS[number], []
    def create(**request):
        body = {"choices": [{"message": scripted(talk, request["messages"])}]}
        return SimpleNamespace(model_dump=lambda **_: body)
    def real(**arguments):
        return talk[len(messages)]["content"]
    complete = lambda messages: scripted(talk, messages)
    if model:
        client = rt.openai(SimpleNamespace(chat=SimpleNamespace(completions=SimpleNamespace(create=create))))
        ask = lambda messages: client.chat.completions.create(model="gpt-4o", messages=list(messages))
        complete = lambda messages: ask(messages).model_dump()["choices"][0]["message"]
    tools = {name: rt.tool(real, name=name) for name in NAMES}
    messages.append(talk[0])
    while len(messages) < len(talk) - 1:
        messages.append(talk[len(messages)])
        turn(messages, complete, tools)
"""


def cpu_of(*words: str) -> float:
    def spent() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = spent()
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    if done.returncode:
        raise click.ClickException(f"{' '.join(words)} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return spent() - before


def prepare(records: list[dict], count: int) -> list[list[dict]]:
    """Writes our suite and both agents. Gives the scripts, in which identifiers are the stand-ins of replay."""
    cases, scripts = [], []
    for number, record in enumerate(records):
        talk = record["traj"][:-1] if record["traj"][-1]["role"] == "user" else record["traj"]
        talk[1]["content"] = f"{number} {talk[1]['content']}"
        cases.append(case := case_of(talk, number)[0])
        shown = rewritten(case.runs[0], Disguise(case, lambda: SCRUBBER, {}).show)
        last = shown.steps[-1]
        scripts.append(script := json.loads(json.dumps(talk)))
        for own, message in zip(script, [*last.prompt, last.reply], strict=False):
            own["content"] = message.parts[0].content if message.role == "tool" else message.text
            for call, part in zip(own.get("tool_calls") or (), message.calls, strict=True):
                call["function"]["arguments"] = part.content
    files = case_files("gate", [replace(cases[n % len(cases)], id=f"{n:032x}") for n in range(count)])
    Suite(Path("golden"), SuiteManifest(seed=0, where="true", coverage={})).with_files(files).write(files)
    Path("replaygate.toml").write_text('[replay]\nside_effects = "simulate"\n')
    for name, text in {"scripts.json": json.dumps(scripts), "script.py": SCRIPT, "ours.py": OURS}.items():
        Path(name).write_text(text)
    Path("theirs.py").write_text(THEIRS)
    return scripts


def reenact_suite(scripts: list[list[dict]], count: int, model: bool) -> str:
    lines = ['entrypoint = "theirs.py:run"']
    for n in range(count):
        number = n % len(scripts)
        lines += ["[[scenario]]", f'name = "c{n}"', f'cassette = "cassettes/{n}.json"']
        lines += [f"args = {{ number = {number}, model = {json.dumps(model)} }}"]
        for name in dict(calls_in(scripts[number])):
            lines += ["[[scenario.check]]", 'type = "called_tool"', f'name = "{name}"']
    return "\n".join(lines)


@click.command(help=__doc__)
@click.argument("trajectories", type=click.Path(exists=True, path_type=Path))
@click.option("--reenact", type=click.Path(exists=True, resolve_path=True), help="reenact's executable.")
@click.option("--count", default=1000, help="Conversations; those of the file are repeated.")
@click.option("--keep", type=click.Path(), help="A new folder to work in, and to leave behind.")
def main(trajectories: Path, reenact: str | None, count: int, keep: str | None) -> None:
    records = records_in(trajectories)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder := keep or folder).mkdir(exist_ok=True)
        with chdir(folder):
            os.environ.update(XDG_CACHE_HOME=str(Path("cache").resolve()), PYTHONPATH=".")
            # Both tools get compiled modules, as after an ordinary install.
            os.environ.update(PYTHONPYCACHEPREFIX=str(Path("compiled").resolve()), PYTHONDONTWRITEBYTECODE="")
            scripts = prepare(records, count)
            candidate = ("--mode", "trajectory", "--agent", "ours:answer", "--repeats", "1")
            command = (sys.executable, "-m", "replaygate.cli", "baseline", *candidate, "--reason", "benchmark")
            ours = min(cpu_of(*command) for _ in range(RUNS))
            click.echo(f"{'replaygate':<28}{ours:>6.2f} CPU-seconds")
            for name, model in (("reenact", True), ("reenact without the model", False)) if reenact else ():
                Path("suite.toml").write_text(reenact_suite(scripts, count, model))
                cpu_of(reenact, "record", "suite.toml")
                theirs = min(cpu_of(reenact, "check", "suite.toml") for _ in range(RUNS))
                click.echo(f"{name:<28}{theirs:>6.2f} CPU-seconds; replaygate takes {ours / theirs:.2f} of that")


if __name__ == "__main__":
    main()
