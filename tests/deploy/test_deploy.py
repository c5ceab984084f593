"""The files under deploy/ name commands, options, variables and addresses that the product has."""

import json
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import click
import pytest
import yaml

from replaygate.cli.main import main
from support.receiver import receiver_process

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
DOCKERFILE = (DEPLOY / "Dockerfile").read_text()


def container(name):
    spec = next(yaml.safe_load_all((DEPLOY / "kubernetes" / name).read_text()))["spec"]
    [only] = (spec["jobTemplate"]["spec"] if "jobTemplate" in spec else spec)["template"]["spec"]["containers"]
    return only


def command_lines():
    yield json.loads(re.search(r"^CMD (.+)", DOCKERFILE, re.MULTILINE)[1])
    yield re.search(r"ExecStart=\S+ (.+)", (DEPLOY / "replaygate.service").read_text())[1].split()
    yield from (container(name)["args"] for name in ("receiver.yaml", "compact.yaml", "drift.yaml"))


@pytest.mark.parametrize("words", list(command_lines()), ids=" ".join)
def test_each_command_line_parses(words):
    command = main.get_command(None, words[0])
    _, left_over, _ = command.make_parser(click.Context(command)).parse_args(words[1:])
    assert not left_over


def test_the_image_is_built_from_every_package():
    folders = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"].values()
    assert {f"!{folder}" for folder in folders} <= set((DEPLOY / "Dockerfile.dockerignore").read_text().split())


def test_a_receiver_started_as_in_a_pod_answers_its_probes_and_the_collector(cli, project, shop_file, monkeypatch):
    pod = container("receiver.yaml")
    (project / "token").mkdir()
    (project / "token" / "token").write_text("a-long-and-secret-token\n")
    options = [re.sub(r"^0\.0\.0\.0:\d+", "127.0.0.1:0", word).removeprefix("/") for word in pod["args"][1:]]
    variables = dict(re.findall(r"(REPLAYGATE_\w+)=/(\S+)", DOCKERFILE))
    for name, path in variables.items():
        monkeypatch.setenv(name, path)
    collector = yaml.safe_load((DEPLOY / "collector" / "beside-a-backend.yaml").read_text())
    header = collector["exporters"]["otlp_grpc/replaygate"]["headers"]["authorization"]
    metadata = [("authorization", header.replace("${env:REPLAYGATE_TOKEN}", "a-long-and-secret-token"))]

    with receiver_process(*options) as client:
        for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
            assert client.get(pod[probe]["httpGet"]["path"]).status == 200
        check = json.loads(re.search(r"HEALTHCHECK CMD (.+)", DOCKERFILE)[1])
        subprocess.run([sys.executable, "-c", check[2].replace("127.0.0.1:4318", client.http)], check=True)
        assert client.post(shop_file.read_bytes()).status == 401
        client.call(shop_file.read_bytes(), metadata=metadata)
    assert client.process.returncode == 0
    assert all(Path(path).exists() for path in variables.values())
    assert len(cli.sql("FROM runs")) == 60


@pytest.mark.parametrize("path", sorted((DEPLOY / "collector").iterdir()), ids=lambda path: path.name)
def test_a_collectors_pipelines_use_the_parts_that_it_defines(path):
    settings = yaml.safe_load(path.read_text())
    pipelines = settings["service"]["pipelines"]
    assert {name.partition("/")[0] for name in pipelines} == {"traces", "logs"}
    for kind in ("receivers", "processors", "exporters"):
        assert {name for pipeline in pipelines.values() for name in pipeline[kind]} == set(settings[kind])
