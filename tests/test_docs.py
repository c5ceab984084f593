"""The manual is true: its commands run, its settings load, and its links lead somewhere."""

import re
import shlex
import shutil
from itertools import takewhile
from pathlib import Path

import pytest

from replaygate.cli.demo import shop
from replaygate.cli.main import COMMANDS, main
from replaygate.schemas.config import parse_config

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"^ *```{language}\n(.*?)^ *```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("replaygate ")]


@each_page
def test_settings_load(page):
    for block in blocks(page, "toml"):
        parse_config(block.encode(), page.name)


@each_page
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@each_page
def test_every_option_that_a_page_names_exists(page):
    mentions = re.findall(rf"(?:`|replaygate )({'|'.join(COMMANDS)}) ([^`\n|]*)", page.read_text())
    for name, rest in mentions:
        known = {
            option for param in main.get_command(None, name).params for option in param.opts + param.secondary_opts
        }
        assert set(re.findall(r"(?<![\w'\"-])--[a-z-]+", rest)) <= known | {"--help"}, f"{name} {rest}"


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in PAGES[0].read_text()] == []


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=lambda page: page.name)
def test_commands_run(page, cli, shop_store, model):
    """In order, on the demo's traffic."""
    Path("prompt.txt").write_text(shop.PROMPT)
    cli("freeze")
    if not any(words[0] == "baseline" for words in commands(page)):
        cli("baseline", "--model", "openai:gpt-4o")
    for words in commands(page):
        words = list(takewhile(lambda word: word not in ("|", ">", "<"), words))
        if words[0] == "freeze":
            shutil.rmtree("golden")
        cli(*words)
