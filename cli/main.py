"""The `replaygate` command. A subcommand's module is imported only when it runs, so that `--help` is instant."""

import atexit
import gc
import importlib
import os
import sys
from typing import Any

import click

from replaygate.schemas.errors import UserError

USAGE, INCONCLUSIVE = 2, 3

# Name: module, and the line in `--help`.
COMMANDS = {
    "demo": ("demo.command", "Run the whole job on a bundled agent, offline."),
    "serve": ("serve", "Receive OTLP over gRPC and HTTP."),
    "import": ("import_files", "Read traces from files and folders."),
    "runs": ("runs", "List what was captured, and how ready it is."),
    "show": ("show", "Show one run."),
    "sql": ("sql", "Query the store with DuckDB."),
    "diff": ("diff", "Score two recorded runs against each other."),
    "init": ("init", "Write replaygate.toml and a CI workflow."),
    "freeze": ("freeze", "Sample the store into a gate set and a held-out set."),
    "baseline": ("baseline", "Measure and approve the current agent."),
    "gate": ("gate", "Replay a candidate, and give a verdict."),
    "shard": ("shard", "Replay one part of a gate, in a CI matrix."),
    "merge": ("merge", "Give one verdict on the shards of a gate."),
    "calibrate": ("calibrate", "Measure how often the gate is wrong."),
    "drift": ("drift", "Replay the suite and fresh traffic, and watch for a shift."),
    "canary": ("canary", "Compare live runs of a new version with the stable one."),
    "promote": ("promote", "Turn a production incident into a case."),
    "rehydrate": ("rehydrate", "Turn tokens back into values."),
    "forget": ("forget", "Erase a person's values for good."),
    "rotate-key": ("rotate_key", "Replace the key file. No token changes."),
    "compact": ("compact", "Merge small files, and apply a retention period."),
}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        # Modules and records live as long as the command, so collections would walk them in vain, at its exit too.
        gc.set_threshold(0)
        command: click.Command = importlib.import_module(f"replaygate.cli.{COMMANDS[cmd_name][0]}").command
        gc.freeze()
        gc.set_threshold(50_000, 20, 20)
        atexit.register(gc.freeze)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, click.Abort, BrokenPipeError):
            raise
        except KeyboardInterrupt:
            status, line = INCONCLUSIVE, "Interrupted."
        except UserError as error:
            status, line = USAGE, str(error)
        except OSError as error:
            place = f" ({error.filename})" if error.filename else ""
            status, line = USAGE, f"{error.strerror or error}{place}; mend that and run the command again."
        except Exception as error:
            if os.environ.get("REPLAYGATE_DEBUG"):
                raise
            # An exception's own message may quote a trace, and exit 1 would read as a verdict.
            status = INCONCLUSIVE
            line = f"replaygate crashed ({type(error).__name__}); set REPLAYGATE_DEBUG=1 to see where."
        click.echo(f"Error: {line}", err=True)
        sys.exit(status)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="replaygate")
def main() -> None:
    """Gate the deploy of an AI agent on replays of its production traces."""
