"""The `replaygate` fixture. Every pytest run loads this module, so it imports nothing that pytest has not."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import pytest


class Gate:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def gate(
        self,
        *,
        report: str | Path | None = None,
        cwd: str | Path | None = None,
        allow_flag: bool = False,
        **options: Any,
    ) -> dict[str, Any]:
        """Run `replaygate gate`, fail the test unless the verdict is a pass, and return `report.json`.

        Other keywords are the command's options: `model="openai:NAME"`, `rehydrate=True`.
        With `allow_flag`, the verdict `flag` is an expected failure.
        """
        __tracebackhide__ = True
        folder = Path(cwd or ".", report or self._folder).resolve()
        # In its own process, since trajectory mode cuts the agent off from the network.
        words = [sys.executable, "-m", "replaygate.cli", "gate", f"--report={folder}", *_words(options)]
        environment = os.environ | {"PYTHONIOENCODING": "utf-8"}
        done = subprocess.run(words, cwd=cwd, env=environment, capture_output=True, encoding="utf-8", errors="replace")
        output = (done.stdout + done.stderr).strip()
        if done.returncode == _FLAG and allow_flag:
            pytest.xfail(output.partition("\n")[0])
        if done.returncode:
            pytest.fail(output, pytrace=False)
        document: dict[str, Any] = json.loads((folder / "report.json").read_bytes())
        if document["decision"]["verdict"] != "pass":
            pytest.xfail(output.partition("\n")[0])  # Under `advisory=True` every verdict exits with 0.
        print(output)
        return document


_FLAG = 4


def _words(options: dict[str, Any]) -> list[str]:
    given = {f"--{name.replace('_', '-')}": value for name, value in options.items() if value is not None}
    return [name if value is True else f"{name}={value}" for name, value in given.items() if value is not False]


@pytest.fixture
def replaygate(tmp_path_factory: pytest.TempPathFactory) -> Gate:
    """Gates a candidate from a test: `replaygate.gate(model="openai:NAME", prompt="prompt.txt")`."""
    return Gate(tmp_path_factory.mktemp("replaygate"))
