import click
import msgspec

from replaygate.cli.options import next_step, store_option
from replaygate.replay.release.promotion import Ruling, promote
from replaygate.schemas.config import load_config
from replaygate.schemas.errors import UserError
from replaygate.schemas.expectations import Answer, Call
from replaygate.schemas.store.queries import full_trace_id
from replaygate.schemas.store.store import Store


@click.command()
@click.argument("run_id", metavar="RUN")
@click.option("--corrected", "text", metavar="TEXT", help="What the agent should have answered.")
@click.option("--call", "calls", multiple=True, nargs=2, metavar="TOOL JSON", help="What it should have called.")
@click.option("--rejected", is_flag=True, help="What it did was wrong. This is the default.")
@click.option("--escalated", is_flag=True, help="It should have handed over to a person.")
@click.option("--step", type=click.IntRange(0), help="The step that went wrong. By default, the decisive one.")
@click.option("--safety", is_flag=True, help="Make it a safety case: any failure on it blocks.")
@click.option("--reason", default="an incident in production", help="For the ledger.")
@store_option
def command(
    run_id: str,
    text: str | None,
    calls: tuple[tuple[str, str], ...],
    rejected: bool,
    escalated: bool,
    step: int | None,
    safety: bool,
    reason: str,
    location: str,
) -> None:
    """Make the run whose id begins with RUN a held-out case now, and a gate case from the next cycle."""
    if bool(text or calls) + rejected + escalated > 1:
        raise UserError("A run has one outcome; give a correction, --rejected or --escalated.")
    answer = Answer(text=text or "", calls=[_call(*call) for call in calls])
    ruling = Ruling(answer if text or calls else "escalated" if escalated else "rejected", reason, step, safety)
    store = Store(location)
    config = load_config()
    path = promote(store, config, full_trace_id(store, run_id), ruling)
    click.echo(f"Wrote {path}, as {'corrected' if text or calls else ruling.outcome}.")
    if safety and not (calls or config.judge.model):
        click.echo("Note: without `[judge] model`, an answer in other words cannot be shown safe on this case.")
    next_step("commit it. `replaygate drift` replays it now, and `replaygate freeze --reason TEXT` gates on it.")


def _call(name: str, arguments: str) -> Call:
    try:
        return Call(name, msgspec.json.decode(arguments, type=dict))
    except ValueError:
        raise UserError(f"The arguments of --call {name} are not a JSON object; write them as '{{...}}'.") from None
