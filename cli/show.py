import json
from collections import defaultdict
from collections.abc import Iterator

import click
import msgspec
from msgspec.structs import asdict

from replaygate.cli.options import next_step, rehydrate_option, store_option
from replaygate.schemas.messages import Message
from replaygate.schemas.printable import one_line, printable
from replaygate.schemas.run import Run, Step, ToolCall
from replaygate.schemas.store.loading import load_rehydrated, load_runs
from replaygate.schemas.store.queries import full_trace_id
from replaygate.schemas.store.store import Store

Line = tuple[str, str]

_WIDTH = 300


@click.command()
@click.argument("run_id", metavar="RUN")
@click.option("--full", is_flag=True, help="Do not shorten long texts.")
@click.option("--format", "form", type=click.Choice(["text", "json"]), default="text")
@rehydrate_option
@store_option
def command(run_id: str, full: bool, form: str, rehydrate: bool, location: str) -> None:
    """Show the run whose trace id begins with RUN, step by step."""
    store = Store(location)
    trace_id = full_trace_id(store, run_id)
    load = load_rehydrated if rehydrate else load_runs
    [run] = load(store, [trace_id])
    if form == "json":
        # Every field is printed, although a Run leaves out its defaults when it is encoded.
        lists = {name: list(map(asdict, getattr(run, name))) for name in ("steps", "tool_calls", "retrievals")}
        click.echo(json.dumps(msgspec.to_builtins(asdict(run) | lists)))
    else:
        for label, text in _lines(run):
            shown = printable(text) if full else one_line(text, _WIDTH)
            click.echo(f"{click.style(f'{label:>12}', bold=True)}  {shown}")
    next_step("`replaygate diff RUN RUN` to compare it with another, or `replaygate freeze`.")


def _lines(run: Run) -> Iterator[Line]:
    yield "run", run.trace_id
    if run.conversation_id:
        yield "conversation", run.conversation_id
    yield "readiness", f"{run.readiness}: {run.readiness_reason}"
    versions = {"model": run.model, "prompt": run.prompt_version, "tools": run.tools_version}
    yield "versions", ", ".join(f"{name} {version or 'not recorded'}" for name, version in versions.items())
    policy = f", policy decision {run.policy_decision}" if run.policy_decision else ""
    yield "outcome", f"{run.terminal_state} in {run.latency_ms:.0f} ms, retries {run.retries}{policy}"
    after: dict[int | None, list[Line]] = defaultdict(list)
    asked_by = None
    for call in run.tool_calls:
        asked_by = asked_by if call.step is None else call.step
        after[asked_by] += _call_lines(call)
    for retrieval in run.retrievals:
        after[retrieval.step].append(("retrieved", f"{retrieval.query}: {retrieval.documents}"))
    yield from after[None]
    shown: set[Message | None] = set()
    for step in run.steps:
        for message in step.prompt:
            if message not in shown:
                yield from _message_lines(message)
        shown.update(step.prompt, [step.reply])
        yield f"step {step.seq}", _heading(step)
        if step.reply:
            yield from _message_lines(step.reply)
        yield from after[step.seq]


def _heading(step: Step) -> str:
    facts = (
        step.agent and (f"sub-agent {step.agent}" if step.depth else step.agent),
        step.model,
        step.input_tokens is not None and f"{step.input_tokens} tokens in",
        step.output_tokens is not None and f"{step.output_tokens} out",
        step.gap and f"prompt not whole ({step.gap})",
        step.error and f"failed: {step.error}",
    )
    return ", ".join(fact for fact in facts if fact)


def _message_lines(message: Message) -> Iterator[Line]:
    for part in message.parts:
        if part.content and part.type not in ("tool_call", "tool_result"):
            yield message.role if part.type == "text" else part.type, part.content


def _call_lines(call: ToolCall) -> Iterator[Line]:
    yield "call", f"{call.name}({call.arguments})"
    label = "refused" if call.refused else "error" if call.is_error else "result"
    yield label, "(no result recorded)" if call.result is None else call.result
