"""Drafts the GitHub Actions workflow. replaygate is on no package index, so it is never installed by name."""

import json
import os
import re
import shlex
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import distribution
from pathlib import Path
from urllib.parse import urlsplit

from jinja2 import Environment, StrictUndefined

from replaygate.replay.providers.pool import split_model
from replaygate.replay.repository import repository_of
from replaygate.schemas.config import CONFIG_FILE
from replaygate.schemas.errors import UserError

_FILE = Path(".github/workflows/replaygate.yml")
_TRIGGERS = ("prompt", "model", "tool", "schema", "index")
_INSTALLS = {
    "uv.lock": "pip install uv && uv sync --frozen --inexact --active",
    "requirements.txt": "pip install -r requirements.txt",
    "pyproject.toml": "pip install .",
}


@dataclass(frozen=True)
class Change:
    """The parts of the agent that a pull request may change."""

    model: str | None
    prompt: Path | None
    tools: Path | None
    agent: str | None

    def __post_init__(self) -> None:
        if self.model is not None:
            split_model(self.model)
        if self.agent is not None and not re.fullmatch(r"[\w.]+:[\w.]+", self.agent):
            raise UserError("--agent must be MODULE:FUNCTION, such as shop.agent:answer.")

    @property
    def files(self) -> dict[str, str]:
        given = {"--prompt": self.prompt, "--tools": self.tools}
        return {option: _relative(path, Path.cwd()) for option, path in given.items() if path}

    @property
    def words(self) -> list[str]:
        mode = self.agent and "trajectory"
        options = {"--mode": mode, "--agent": self.agent, "--model": self.model, **self.files}
        return [word for option, value in options.items() if value for word in (option, value)]


@dataclass(frozen=True)
class Workflow:
    change: Change
    given_source: str | None
    suite: str

    @cached_property
    def root(self) -> Path:
        """GitHub reads workflows only at the top of a repository."""
        return repository_of(Path.cwd())

    @property
    def path(self) -> Path:
        return Path(_relative(self.root / _FILE, Path.cwd()))

    @cached_property
    def source(self) -> str | None:
        """replaygate's git URL, without any credentials."""
        source = self.given_source or _installed_from()
        if not source:
            return None
        if not re.fullmatch(r"(git\+)?(https?|ssh)://\S+", source):
            raise UserError("--source must be a git URL, such as https://example.com/replaygate.git@v0.1.0.")
        url = urlsplit(source.removeprefix("git+"))
        user, _, host = url.netloc.rpartition("@")
        login = f"{user.partition(':')[0]}@" if user and url.scheme == "ssh" else ""
        return f"git+{url._replace(netloc=login + host).geturl()}"

    def needs(self) -> list[str]:
        """What the user has still to do."""
        needs = ["It needs the secret OPENAI_API_KEY or ANTHROPIC_API_KEY."]
        if not (self.source or _project_has_replaygate()):
            needs.append("It needs replaygate's git URL in the repository variable REPLAYGATE_SOURCE, or --source.")
        if not (self.change.prompt or self.change.agent):
            needs.append("It cannot test a change of prompt, and fails on one: add --prompt FILE or --agent to it.")
        return needs

    def text(self) -> str:
        folder = _relative(Path.cwd(), self.root)
        named = [str(CONFIG_FILE), *self.change.files.values()]
        paths = [
            *(pattern for word in _TRIGGERS for pattern in (f"**/*{word}*", f"**/*{word}*/**")),
            *(["**.py", "**/pyproject.toml", "**/requirements*.txt", "**/*.lock"] if self.change.agent else []),
            *(_literally(_relative(Path(name), self.root)) for name in named),
            f"{_literally(_relative(Path(self.suite), self.root))}/**",
            _FILE.as_posix(),
        ]
        candidate = shlex.join(self.change.words)
        if any("${{" in text or not text.isprintable() for text in (candidate, folder, self.source or "", *paths)):
            raise UserError("A workflow cannot hold a name with `${{` or a control character; rename it.")
        # These delimiters leave GitHub's own braces alone.
        environment = Environment(
            "<%", "%>", "<<", ">>", trim_blocks=True, keep_trailing_newline=True, undefined=StrictUndefined
        )
        environment.filters["quoted"] = lambda text: json.dumps(text, ensure_ascii=False)
        own = _project_has_replaygate() and not self.given_source
        return environment.from_string(Path(__file__).with_name("workflow.yml.jinja").read_text("utf-8")).render(
            paths=paths,
            folder=folder,
            candidate=candidate,
            tests_prompt=self.change.prompt or self.change.agent,
            source=self.source,
            from_project=own,
            project=_INSTALLS.get(_project_file() or "") if own or self.change.agent else None,
        )


def _installed_from() -> str | None:
    origin = json.loads(distribution("replaygate").read_text("direct_url.json") or "{}")
    is_remote = origin.get("vcs_info", {}).get("vcs") == "git" and not origin["url"].startswith("file:")
    return f"{origin['url']}@{origin['vcs_info']['commit_id']}" if is_remote else None


def _project_has_replaygate() -> bool:
    """Only a dependency with a git URL counts."""
    project = _project_file()
    pinned = rb'(?m)^name = "replaygate"\s+version = .*\s+source = \{ git|^[^#\n]*\breplaygate(\[.*?\])? *@ *git\+'
    return bool(project and re.search(pinned, Path(project).read_bytes()))


def _project_file() -> str | None:
    return next((name for name in _INSTALLS if Path(name).is_file()), None)


def _relative(path: Path, start: Path) -> str:
    return Path(os.path.relpath(path, start)).as_posix()


def _literally(path: str) -> str:
    return re.sub(r"[*?+\[\]!\\]", r"\\\g<0>", path)
