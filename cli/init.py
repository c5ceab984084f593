import json
import shlex
from dataclasses import replace
from pathlib import Path

import click

from replaygate.cli.init_config import config_text, survey
from replaygate.cli.init_workflow import Change, Workflow
from replaygate.cli.options import EXISTING_FILE, next_step, store_option
from replaygate.schemas.config import CONFIG_FILE, Config, load_config
from replaygate.schemas.config.schema import json_schema
from replaygate.schemas.store.store import Store


@click.command()
@click.option("--model", metavar="PROVIDER:NAME", help="The model for the workflow. By default, the latest runs'.")
@click.option("--prompt", type=EXISTING_FILE, help="The system prompt's file, for the workflow to gate.")
@click.option("--tools", type=EXISTING_FILE, help="The tool definitions' file, for the workflow to gate.")
@click.option("--agent", metavar="MODULE:FUNCTION", help="The agent, for the workflow to gate in trajectory mode.")
@click.option("--source", metavar="URL", help="replaygate's git URL. By default, the one it was installed from.")
@click.option("--force", is_flag=True, help="Replace files that exist.")
@click.option("--schema", is_flag=True, help="Only print the JSON Schema of replaygate.toml.")
@store_option
def command(
    model: str | None,
    prompt: Path | None,
    tools: Path | None,
    agent: str | None,
    source: str | None,
    force: bool,
    schema: bool,
    location: str,
) -> None:
    """Write replaygate.toml from what the store holds, and a GitHub Actions workflow."""
    if schema:
        click.echo(json.dumps(json_schema(), indent=2))
        return
    change = Change(model, prompt, tools, agent)
    config = Config() if force else load_config()
    found = survey(Store(location))
    if not change.words:
        change = replace(change, model=found.model)
    workflow = Workflow(change, source, config.suite.path)
    text = workflow.text()
    if _write(CONFIG_FILE, config_text(found), force):
        writes = sum(Config().changes_state(tool.name) for tool in found.tools)
        click.echo(f"  {writes} of {len(found.tools)} tools count as side effects. Check each line marked REVIEW.")
    if _write(workflow.path, text, force):
        for need in workflow.needs():
            click.echo(f"  {need}")
    next_step(f"`replaygate freeze`, then `{shlex.join(['replaygate', 'baseline', *change.words])}`.")


def _write(path: Path, text: str, force: bool) -> bool:
    if (existed := path.exists()) and not force:
        click.echo(f"Kept {path}, which exists; --force replaces it.")
        return False
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    click.echo(f"{'Replaced' if existed else 'Wrote'} {path}.")
    return True
