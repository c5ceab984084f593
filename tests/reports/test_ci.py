"""The CI files' scripts, run for real in a repository with a frozen suite."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

CI = Path(__file__).parents[2] / "deploy/ci"
WORKFLOW = Path(".github/workflows/replaygate.yml")


def git(*words):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    return subprocess.run(["git", *identity, *words], check=True, capture_output=True, text=True).stdout.strip()


def bash(script, **variables):
    here = Path.cwd()
    runner = {"RUNNER_TEMP": here, "GITHUB_STEP_SUMMARY": here / "summary", "GITHUB_OUTPUT": here / "output"}
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", "GITHUB_ACTION_PATH": CI}
    environment = os.environ | runner | path | variables
    return subprocess.run(["bash", "-e", "-c", script], env=environment, capture_output=True, text=True)


def steps_of_workflow():
    return {step.get("name"): step for step in yaml.safe_load(WORKFLOW.read_text())["jobs"]["gate"]["steps"]}


def run_action(**inputs):
    [step] = [s for s in yaml.safe_load((CI / "action.yml").read_text())["runs"]["steps"] if s.get("id") == "gate"]
    return bash(step["run"], **dict.fromkeys(step["env"], "") | inputs)


@pytest.fixture
def base(shop_suite):
    Path("replaygate.toml").write_text("[gate]\nrepeats = 1\n")
    # These tools refuse recorded calls, which blocks with no replay.
    Path("tools.json").write_text('[{"name": "get_order"}]')
    git("init", "-q")
    git("add", "golden", "replaygate.toml")
    git("commit", "-qm", "Freeze")
    return git("rev-parse", "HEAD")


def test_the_workflow_gates_against_the_base_and_posts_the_summary(cli, base):
    Path("it's my prompt.txt").write_text("Refund the total.")
    cli("init", "--force", "--tools", "tools.json", "--prompt", "it's my prompt.txt")
    steps = steps_of_workflow()
    assert steps["Gate"]["env"]["BASE"] == "${{ github.event.pull_request.base.sha }}"
    assert bash(steps["Gate"]["run"], BASE=base).returncode == 1
    bash(steps["Post the summary"]["run"])
    posted = Path("summary").read_text()
    assert "BLOCK" in posted and "alters the test" in posted


def test_no_change_goes_untested_for_want_of_a_candidate_or_a_source(cli, base):
    assert "baseline --model openai:scripted-v1" in cli("init").stderr
    steps = steps_of_workflow()
    stub = 'replaygate() { echo "$@"; }; '
    assert bash(stub + steps["Gate"]["run"], BASE=base).stdout.startswith("gate --model openai:scripted-v1 --base")
    Path("Prompts").mkdir()
    Path("Prompts/system.txt").write_text("Refund twice.")
    git("add", "Prompts")
    assert bash(stub + steps["Gate"]["run"], BASE=base).returncode == 3
    assert "REPLAYGATE_SOURCE" in bash("python() { :; }; " + steps["Install"]["run"], GITHUB_PATH="path").stderr
    assert run_action().returncode == 2


def test_the_action_reports_its_verdict(base):
    assert run_action(TOOLS="tools.json", BASE=base, ALLOW_FLAG="true").returncode == 1
    outputs = dict(line.split("=") for line in Path("output").read_text().splitlines())
    assert outputs["verdict"] == "block" and Path(outputs["report"], "report.html").exists()
    assert "BLOCK" in Path("summary").read_text()


def test_the_gitlab_job_gates_and_leaves_its_junit_file(base):
    job = yaml.safe_load((CI / "gitlab-ci.yml").read_text())["replaygate"]
    Path("prompt.txt").write_text("Refund the total.")
    done = bash("\n".join(job["script"]), CI_MERGE_REQUEST_DIFF_BASE_SHA=base)
    assert done.returncode == 0, done.stdout + done.stderr
    assert Path(job["artifacts"]["reports"]["junit"]).exists()


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not on PATH")
def test_actionlint_accepts_the_workflows_and_the_action(cli, shop_store):
    git("init", "-q")
    Path("uv.lock").touch()
    for number, options in enumerate([[], ["--agent", "shop:answer", "--source", "https://example.com/r.git"]]):
        cli("init", *options)
        WORKFLOW.rename(WORKFLOW.with_name(f"{number}.yml"))
    shutil.copy(CI / "drift.yml", WORKFLOW.parent)
    shutil.copytree(CI, "action")
    # actionlint reads an action's metadata only where it is used, and its steps only if they stand in a workflow.
    action = yaml.safe_load((CI / "action.yml").read_text())
    inputs = {name: {"type": "string"} for name in action["inputs"]}
    use = [{"id": "it", "uses": "./action", "with": {"model": "m"}}, {"run": "echo ${{ steps.it.outputs.verdict }}"}]
    for name, steps in {"use": use, "steps": action["runs"]["steps"]}.items():
        jobs = {"gate": {"runs-on": "ubuntu-latest", "steps": steps}}
        WORKFLOW.with_name(f"{name}.yml").write_text(
            yaml.dump({"on": {"workflow_call": {"inputs": inputs}}, "jobs": jobs})
        )
    done = subprocess.run(["actionlint"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
