from collections.abc import Iterator

import click

from replaygate.cli.options import next_step, rehydrate_option, store_option
from replaygate.schemas.config import load_config
from replaygate.schemas.jsontext import dumps
from replaygate.schemas.printable import printable
from replaygate.schemas.store.loading import load_rehydrated, load_runs
from replaygate.schemas.store.queries import full_trace_id
from replaygate.schemas.store.store import Store
from replaygate.scoring.diffing import Diff, Difference, diff

_WORDS = {True: "same", False: "different", None: "unknown"}


@click.command()
@click.argument("reference", metavar="RUN")
@click.argument("other", metavar="RUN")
@click.option("--format", "form", type=click.Choice(["text", "json"]), default="text", help="How to print it.")
@rehydrate_option
@store_option
def command(reference: str, other: str, form: str, rehydrate: bool, location: str) -> None:
    """Score the second run against the first: what each did to the world, where their paths part, and the answer."""
    config, store = load_config(), Store(location)
    trace_ids = [full_trace_id(store, reference), full_trace_id(store, other)]
    load = load_rehydrated if rehydrate else load_runs
    runs = {run.trace_id: run for run in load(store, set(trace_ids))}
    found = diff(runs[trace_ids[0]], runs[trace_ids[1]], config)
    if form == "json":
        click.echo(dumps(found))
    else:
        for label, text in _lines(found):
            click.echo(f"{click.style(f'{label:>10}', bold=True)}  {printable(text)}")
    next_step("`replaygate show RUN` for either run in full, or `replaygate promote RUN` to make one a case.")


def _lines(found: Diff) -> Iterator[tuple[str, str]]:
    yield "runs", f"- {found.reference}  + {found.other}"
    yield "effects", _WORDS[found.same_effects]
    for difference in found.effects:
        yield "", difference.summary
        yield from _sides(difference)
    if divergence := found.first_divergence:
        yield "path", f"different from {divergence.summary} on"
        yield from _sides(divergence)
    else:
        yield "path", "same"
    if not found.same_escalation:
        yield "escalation", "only one of them hands over to a person"
    if answer := found.answer:
        unread = "; its meaning was not judged" if answer.rubric == "facts" else ""
        yield "answer", f"{answer.rubric} {answer.outcome}{': ' if answer.detail else ''}{answer.detail}{unread}"
    yield from (("note", note) for note in found.notes)


def _sides(difference: Difference) -> Iterator[tuple[str, str]]:
    sides = {"-": difference.reference, "+": difference.other}
    return (("", f"{sign} {call}") for sign, call in sides.items() if call)
