from collections.abc import Iterator

import click

from replaygate.cli.options import next_step, rehydrate_option, store_option
from replaygate.schemas.printable import one_line, printable
from replaygate.schemas.run import Run
from replaygate.schemas.store.loading import load_identifiers, load_runs
from replaygate.schemas.store.queries import full_trace_id
from replaygate.schemas.store.store import Store
from replaygate.schemas.texts import rewritten
from replaygate.schemas.tokens import restore, values_by_token

_WIDTH = 300


@click.command()
@click.argument("run_id", metavar="RUN")
@click.option("--full", is_flag=True, help="Do not shorten long texts.")
@rehydrate_option
@store_option
def command(run_id: str, full: bool, rehydrate: bool, location: str) -> None:
    """Show the run whose trace id begins with RUN, step by step."""
    store = Store(location)
    trace_id = full_trace_id(store, run_id)
    [run] = load_runs(store, [trace_id])
    if rehydrate:
        values = values_by_token(load_identifiers(store, [trace_id])[trace_id])
        run = rewritten(run, lambda text: restore(text, values))
    for label, text in _lines(run):
        click.echo(f"{click.style(f'{label:>12}', bold=True)}  {printable(text) if full else one_line(text, _WIDTH)}")
    next_step("`replaygate diff RUN RUN` to compare it with another, or `replaygate freeze`.")


def _lines(run: Run) -> Iterator[tuple[str, str]]:
    yield "run", run.trace_id
    yield "readiness", f"{run.readiness}: {run.readiness_reason}"
    yield "versions", f"model {run.model}, prompt {run.prompt_version}, tools {run.tools_version}"
    yield "outcome", f"{run.terminal_state} after {run.latency_ms:.0f} ms and {run.retries} retries"
    shown = set()
    for step in [*run.steps, None]:
        if step:
            yield from ((m.role, m.text) for m in step.prompt if m.text and m not in shown)
            shown |= {*step.prompt, step.reply}
            usage = f"{step.input_tokens} tokens in, {step.output_tokens} out"
            yield f"step {step.seq}", f"{step.agent or ''} {step.model}, {usage} {step.error or ''}".strip()
            if step.reply and step.reply.text:
                yield "assistant", step.reply.text
        seq = step.seq if step else None
        for call in (call for call in run.tool_calls if call.step == seq):
            yield "call", f"{call.name}({call.arguments})"
            missing = "refused" if call.refused else "not recorded"
            yield (
                "error" if call.is_error else "result",
                f"({missing})" if call.result is None else call.result,
            )
        yield from (("retrieved", f"{r.query}: {r.documents}") for r in run.retrievals if r.step == seq)
