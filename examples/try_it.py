"""Gates an example agent offline, on the demo shop's traffic: `python examples/try_it.py --agent plain_agent:answer`.

The agent as it is should pass. With a model that refunds double it should be blocked, and no refund should run.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from replaygate.cli.demo import model
from replaygate.cli.demo.traffic import play, receiver


def replaygate(*words: str) -> int:
    print("\n$ replaygate", *words, flush=True)
    return subprocess.run([sys.executable, "-m", "replaygate.cli", *words], check=False).returncode


def main(examples: Path, agent: list[str]) -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        chdir(shutil.copytree(examples, folder, dirs_exist_ok=True)),
        model.serving(lambda request: (200, model.completion(request, model.shop_reply(request)))) as url,
    ):
        os.environ.update(REPLAYGATE_STORE="store", REPLAYGATE_KEY_FILE=f"{folder}/key")
        os.environ.update(OPENAI_BASE_URL=url, OPENAI_API_KEY="scripted")
        Path("replaygate.toml").write_text('[replay]\nside_effects = "simulate"\n')
        with receiver() as address:
            play(60, url, address)
        candidate = ["--mode", "trajectory", *agent]
        exits = [
            replaygate("freeze"),
            replaygate("baseline", *candidate, "--repeats", "1"),
            replaygate("gate", *candidate),
            replaygate("gate", *candidate, "--model", f"openai:{model.GENEROUS}"),
        ]
        if exits != [0, 0, 0, 1] or Path("refunds.log").exists():
            sys.exit(f"Something went wrong; the commands exited with {exits}.")
    print("\nThe agent passed, the regression was blocked, and no refund was executed.")


if __name__ == "__main__":
    main(Path(__file__).resolve().parent, sys.argv[1:] or ["--agent", "plain_agent:answer"])
