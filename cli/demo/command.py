import os
import shlex
import sys
import tempfile
from contextlib import chdir

import click

from replaygate.cli.demo import model, shop
from replaygate.cli.demo.traffic import play, receiver
from replaygate.cli.main import main
from replaygate.cli.options import next_step
from replaygate.schemas.decision import EXIT_CODES

_CONVERSATIONS = 60


@click.command()
def command() -> None:
    """Trace a small agent, freeze a suite, then pass a harmless change and block a silent regression."""
    with (
        tempfile.TemporaryDirectory() as folder,
        chdir(folder),
        model.serving(lambda request: (200, model.completion(request, model.shop_reply(request)))) as url,
    ):
        for name in [name for name in os.environ if name.startswith(("OTEL_", "OPENAI_", "REPLAYGATE_"))]:
            del os.environ[name]
        os.environ.update(REPLAYGATE_KEY_FILE=f"{folder}/key", OPENAI_BASE_URL=url, OPENAI_API_KEY="scripted")
        os.environ.update(no_proxy="127.0.0.1", GRPC_VERBOSITY="NONE")
        _say(f"A shop agent sends {_CONVERSATIONS} traces over gRPC. Its model is a scripted server on loopback.")
        with receiver() as address:
            play(_CONVERSATIONS, url, address)
        exits = [
            _run("What was captured:", "runs", "--limit", "4"),
            _run("Freeze a suite:", "freeze"),
            _run("Measure the agent as it is:", "baseline", "--model", f"openai:{shop.MODEL}"),
            _run("A model that only words things differently:", "gate", "--model", f"openai:{model.REWORDED}"),
            _run("A model that refunds double, with no error:", "gate", "--model", f"openai:{model.GENEROUS}"),
        ]
    if exits != [0, 0, 0, EXIT_CODES["pass"], EXIT_CODES["block"]]:
        sys.exit(f"The demo went wrong: its commands exited with {exits}.")
    _say("The harmless change passed, and the regression was blocked.")
    next_step("`replaygate serve`, and point your own agent's exporter at it.")


def _say(text: str) -> None:
    click.secho(f"\n{text}", fg="cyan", bold=True)


def _run(caption: str, *words: str) -> int | str | None:
    _say(caption)
    click.secho(f"$ replaygate {shlex.join(words)}", bold=True)
    try:
        main(words, standalone_mode=False)
    except SystemExit as stop:
        return stop.code
    return 0
