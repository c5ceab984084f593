import json
import runpy
import tomllib
from pathlib import Path

import jsonschema_rs
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from replaygate.cli.init_config import Survey, Tool, config_text
from replaygate.schemas.config import load_config, parse_config
from replaygate.schemas.tool_names import looks_read_only

DOCS = Path(__file__).parents[2] / "docs"
WORKFLOW = Path(".github/workflows/replaygate.yml")


def install_step():
    return yaml.safe_load(WORKFLOW.read_text())["jobs"]["gate"]["steps"][2]


def test_the_draft_passes_an_unchanged_agent(cli, shop_store, model):
    assert "replaygate freeze" in cli("init").stderr
    config = load_config()
    assert config.replay.side_effects == "simulate"
    assert {name: (tool.side_effect, tool.match_on) for name, tool in config.tools.items()} == {
        "issue_refund": (True, None),
        "get_order": (False, ("order_id",)),
    }
    assert config.budgets.retries > cli.sql("SELECT max(retries) AS most FROM runs")[0]["most"]
    schema = json.loads(cli("init", "--schema").stdout)
    assert jsonschema_rs.is_valid(schema, tomllib.loads(Path("replaygate.toml").read_text()))
    assert not jsonschema_rs.is_valid(schema, {"gate": {"margn": 0.1}})
    cli("freeze")
    cli("baseline", "--repeats", 1)
    cli("gate")


def test_nothing_is_replaced_without_force(cli, shop_store):
    Path("replaygate.toml").write_text("[gate]\nmargin = 0.2\n")
    assert "Kept replaygate.toml" in cli("init").stdout
    assert load_config().gate.margin == 0.2 and WORKFLOW.exists()
    Path("replaygate.toml").write_text("not toml")
    assert "Replaced replaygate.toml" in cli("init", "--force").stdout
    assert load_config().tools


@pytest.mark.parametrize(
    "options", [["--model", "gpt"], ["--agent", "a.py"], ["--source", "replaygate"], ["--model", "openai:${{ x }}"]]
)
def test_a_bad_option_writes_nothing(cli, shop_store, options):
    cli("init", *options, status=2)
    assert not Path("replaygate.toml").exists() and not WORKFLOW.exists()


def test_without_a_store_it_says_how_to_get_one(cli):
    assert "replaygate import" in cli("init", status=2).stderr


@given(st.text(min_size=1) | st.sampled_from(['a"]\n[scoring', "mcp.get_user", "a\\b", "\x7f", "注文"]), st.text())
def test_any_name_survives_and_an_unclear_one_is_a_write(name, argument):
    tool = Tool(name, calls=1)
    tool.note({argument: 1})
    config = parse_config(config_text(Survey(1, [tool], {})).encode(), "draft")
    assert list(config.tools) == [name]
    assert config.tools[name].match_on == ((argument,) if looks_read_only(name) else None)
    assert config.tools[name].side_effect != looks_read_only(name)


def test_prose_is_never_matched_on():
    def match_on(*calls):
        tool = Tool("cancel")
        for arguments in calls:
            tool.note(arguments)
        return tool.match_on

    assert match_on({"id": "7", "summary": "They asked for it."}) == ["id"]
    assert match_on({"id": "7", "reason": "damaged"}) == []


def test_the_source_loses_its_credentials(cli, shop_store):
    cli("init", "--source", "https://me:secret@example.com/replaygate.git@v1")
    assert install_step()["env"]["SOURCE"] == "git+https://example.com/replaygate.git@v1"


@pytest.mark.parametrize(
    ("requirement", "is_own"), [("replaygate @ git+https://example.com/r.git", True), ("replaygate", False)]
)
def test_the_project_supplies_replaygate_only_if_it_names_a_url(cli, shop_store, requirement, is_own):
    Path("requirements.txt").write_text(requirement)
    cli("init", "--agent", "shop:answer")
    installs = [line for line in install_step()["run"].splitlines() if "pip install" in line]
    first = [] if is_own else ['pip install "replaygate @ git+${SOURCE#git+}"']
    assert installs == [*first, "pip install -r requirements.txt"]


def test_in_a_subfolder_the_workflow_goes_to_the_top(cli, shop_store, project, monkeypatch):
    (project / ".git").mkdir()
    (project / "agent").mkdir()
    (project / "agent/system [v2].txt").write_text("Be kind.")
    monkeypatch.chdir(project / "agent")
    cli("init", "--prompt", "system [v2].txt")
    workflow = yaml.safe_load((project / WORKFLOW).read_text())
    assert workflow["jobs"]["gate"]["defaults"]["run"]["working-directory"] == "agent"
    assert {r"agent/system \[v2\].txt", "agent/golden/**"} <= set(workflow[True]["pull_request"]["paths"])


def test_the_schema_and_the_reference_are_current():
    generated = runpy.run_path(DOCS / "reference.py")["generated"]()
    stale = [path.name for path, text in generated.items() if path.read_text("utf-8") != text]
    assert not stale, "run `uv run python docs/reference.py`"
