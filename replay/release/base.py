"""Takes the reference from a pull request's base, so that a change cannot weaken its own test."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from replaygate.replay.documents import as_committed
from replaygate.replay.release.ledger import entries_in
from replaygate.replay.suite import Suite, has_suite, open_suite
from replaygate.schemas.config import CONFIG_FILE, Config, load_config, parse_config
from replaygate.schemas.config.replay import OPERATIONAL
from replaygate.schemas.errors import UserError


@dataclass(frozen=True)
class Reference:
    config: Config
    suite: Suite
    changes: list[str] = field(default_factory=list)
    """What the working tree would change about it."""
    notes: list[str] = field(default_factory=list)


@contextmanager
def reference_at(base: str | None) -> Iterator[Reference]:
    """The configuration and suite of the git revision `base`, or without one, of the working tree."""
    own = load_config()
    folder = Path(own.suite.path)
    if base is None:
        yield Reference(own, open_suite(folder))
        return
    commit = _commit_of(base)
    settings = _git("show", f"{commit}:./{CONFIG_FILE}")
    if settings is None and _git("ls-tree", commit, "--", str(CONFIG_FILE)):
        raise UserError(f"git cannot read {CONFIG_FILE} from {base}; fetch that commit in full.")
    config = parse_config(settings or b"", f"{CONFIG_FILE} at {base}")
    with tempfile.TemporaryDirectory() as scratch:
        committed = Path(scratch, "suite")
        _check_out(commit, Path(config.suite.path), committed)
        if not has_suite(committed):
            yield Reference(own, open_suite(folder), notes=[f"{base} has no suite yet, so this change's own was used"])
            return
        operational = own.replay.model_dump(include=OPERATIONAL)
        config = config.model_copy(update={"replay": config.replay.model_copy(update=operational)})
        changes = [*_setting_changes(config, own), *_suite_changes(committed, folder)]
        named = commit[:12] if commit.startswith(base) else f"{base} ({commit[:12]})"
        note = f"suite, baseline, thresholds and judge are those of {named}"
        yield Reference(config, open_suite(committed), changes, [note])


def head_commit() -> str | None:
    found = shutil.which("git") and _git("rev-parse", "HEAD")
    return found.decode().strip() if found else None


def _commit_of(base: str) -> str:
    if not (commit := _git("rev-parse", "--verify", "--end-of-options", f"{base}^{{commit}}")):
        raise UserError(f"git knows no commit {base} here; fetch it first, as `fetch-depth: 0` does in CI.")
    return commit.decode().strip()


def _check_out(commit: str, folder: Path, into: Path) -> None:
    """Through an index of its own, since `git archive` would leave out whatever is marked `export-ignore`."""
    top = os.fsdecode(_git("rev-parse", "--show-toplevel") or b".").rstrip("\n")
    if not folder.resolve().is_relative_to(Path(top).resolve()):
        raise UserError(f"{folder} is outside this repository, so --base cannot find it; commit it here.")
    path = folder.resolve().relative_to(Path(top).resolve()).as_posix()
    index = str(into.with_name("index"))
    if _git("-C", top, "ls-tree", commit, "--", path) == b"":
        return
    for words in (("read-tree", f"{commit}:{path}"), ("checkout-index", "--all", f"--prefix={into}/")):
        if _git("-C", top, "-c", "core.sparseCheckout=false", *words, GIT_INDEX_FILE=index) is None:
            raise UserError(f"git cannot read {path} from {commit[:12]}; fetch that commit in full.")


def _git(*words: str, **variables: str) -> bytes | None:
    done = subprocess.run(["git", *words], capture_output=True, check=False, env=os.environ | variables)
    return done.stdout if done.returncode == 0 else None


def _setting_changes(before: Config, after: Config) -> Iterator[str]:
    old, new = (dict(_settings(config.model_dump(mode="json"))) for config in (before, after))
    for name in sorted(old.keys() | new.keys()):
        if old.get(name) != new.get(name):
            yield f"{name}: {old.get(name, 'unset')} -> {new.get(name, 'unset')}"


def _settings(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _settings(value, f"{prefix}{key}.")
        elif value is not None:
            yield prefix + key, value


def _suite_changes(before: Path, after: Path) -> Iterator[str]:
    old, new = (
        {path.relative_to(folder).as_posix(): as_committed(path) for path in folder.rglob("*.json")}
        for folder in (before, after)
    )
    groups: dict[str, list[str]] = {}
    for name in sorted(old.keys() | new.keys()):
        if old.get(name) != new.get(name):
            verb = "adds" if name not in old else "removes" if name not in new else "edits"
            groups.setdefault(verb, []).append(name)
    for verb, names in groups.items():
        more = f" and {len(names) - 3} more" if len(names) > 3 else ""
        yield f"{verb} {len(names)} of the suite's files: {', '.join(names[:3])}{more}"
    known = entries_in(before)
    yield from (f"records a new {entry.event}: {entry.reason}" for entry in entries_in(after) if entry not in known)
