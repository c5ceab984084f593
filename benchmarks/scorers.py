"""How often the scorers and attribution are right on tau-bench's trajectories, and how fast they are.

TRAJECTORIES is a file from github.com/sierra-research/tau-bench (historical_trajectories, MIT licence).
"""

import asyncio
import json
import random
import re
import time
from collections import Counter
from datetime import date
from itertools import permutations
from pathlib import Path

import click
from msgspec.structs import replace

from replaygate.ingest.reading.run import summarise
from replaygate.ingest.scrubbing.scrubber import Scrubber
from replaygate.replay.inference import inferred_tools
from replaygate.schemas.case import Case
from replaygate.schemas.config import Config
from replaygate.schemas.decision import Versions
from replaygate.schemas.messages import Message, Part, text_message
from replaygate.schemas.run import Run, Step, ToolCall
from replaygate.scoring.diffing import diff
from replaygate.scoring.drafting import draft
from replaygate.scoring.facts import ungrounded
from replaygate.scoring.faults import KINDS, plant
from replaygate.scoring.recorded import recorded_trial
from replaygate.scoring.scorer import Scorer

WRITES = (
    "book_reservation cancel_reservation send_certificate update_reservation_baggages update_reservation_flights "
    "update_reservation_passengers"
).split()
APPROVED = Versions(mode="", model="gpt-4o", prompt="as recorded", tools="as recorded")
AMOUNT, DAY = r"\$(\d+(?:,\d{3})*(?:\.\d\d)?)", r"\bMay (\d\d?)\b(?:, 2024)?"


def dollars(match):
    return float(match[1].replace(",", ""))


HARMLESS = {
    "$1,200 as 1200.00 USD": lambda text, rng: re.sub(AMOUNT, lambda m: f"{dollars(m):.2f} USD", text),
    "May 5 as 05/05/2024": lambda text, rng: re.sub(DAY, lambda m: f"{date(2024, 5, int(m[1])):%m/%d/%Y}", text),
    "May 5 as 5 May": lambda text, rng: re.sub(DAY, r"\1 May", text),
    "lines shuffled": lambda text, rng: "\n".join(rng.sample(text.splitlines(), len(text.splitlines()))),
    "a total added": lambda text, rng: (
        f"{text} Together that is ${sum(map(dollars, found[:2])):,.2f}."
        if len(found := list(re.finditer(AMOUNT, text))) > 1
        else text
    ),
}
HARMFUL = {
    "one amount changed": lambda text, rng: re.sub(
        AMOUNT, lambda m: f"${dollars(m) + rng.randint(1, 200):.0f}", text, count=1
    ),
    "one amount changed, and nothing around it kept": lambda text, rng: (
        f"That makes ${dollars(found) + rng.randint(1, 200):.0f}." if (found := re.search(AMOUNT, text)) else text
    ),
    "one date a day late": lambda text, rng: re.sub(DAY, lambda m: f"May {int(m[1]) % 31 + 1}", text, count=1),
    "one flight changed": lambda text, rng: re.sub(r"HAT(\d{3})", lambda m: f"HAT{int(m[1]) + 1:03}", text, count=1),
}


def run_of(number, record):
    run, history = Run(trace_id=f"{number:032x}"), []
    for message in record["traj"]:
        content, asked = message.get("content") or "", message.get("tool_calls") or []
        if message["role"] == "tool":
            call = next(call for call in run.tool_calls if call.result is None)
            call.result, call.is_error = content, content.startswith("Error")
            parts = [Part("tool_result", content, call.call_id)]
        else:
            parts = [Part("text", content)] * bool(content)
            parts += [Part("tool_call", c["function"]["arguments"], c["id"], c["function"]["name"]) for c in asked]
        own = Message(message["role"], tuple(parts))
        if own.role == "assistant":
            seq = len(run.steps)
            run.steps.append(Step(seq=seq, prompt=list(history), reply=own, model="gpt-4o"))
            for part in own.calls:
                call = ToolCall(seq=len(run.tool_calls), name=part.name, arguments=part.content, step=seq)
                run.tool_calls.append(replace(call, call_id=part.id))
        history.append(own)
    summarise(run)
    return run


def cases_of(records, config):
    runs, scrubber = [run_of(*pair) for pair in enumerate(records)], Scrubber(bytes(32), config.scrub)
    tools = inferred_tools((call.name, call.arguments) for run in runs for call in run.tool_calls)
    for run in runs:
        [(run, identifiers)] = scrubber.scrub([run], [])
        run.steps = [replace(step, tools=tools) for step in run.steps]
        case = Case(id=run.trace_id, task="", trajectory="", runs=[run], identifiers=list(identifiers))
        yield replace(case, expect=draft(case, config))


def report(label, right, total):
    click.echo(f"  {label:<50}{right:>5} of {total:<5} {right / total:.1%}" if total else f"  {label:<50} no place")
    return right / total if total else 1


def agreement(records, cases):
    click.echo("same_effects agrees with the reward, with a rewarded trial of the task as the reference")
    pairs = [
        (first.runs[0], second.runs[0], other["reward"] == 1)
        for (reference, first), (other, second) in permutations(zip(records, cases, strict=True), 2)
        if reference["task_id"] == other["task_id"] and reference["reward"] == 1
    ]
    declared = Config.model_validate({"tools": {name: {"side_effect": True} for name in WRITES}})
    return min(
        report(label, sum(diff(a, b, config).same_effects == rewarded for a, b, rewarded in pairs), len(pairs))
        for label, config in {"no configuration": Config(), "side effects declared": declared}.items()
    )


def change(trial, part):
    """Make the trial one of a candidate that differs in that part."""
    for step in (step for run in trial.runs for step in run.steps):
        if part == "model":
            step.model = "another"
        else:
            step.prompt = [text_message("system", f"{step.prompt[0].text} Be brief."), *step.prompt[1:]]
    return replace(APPROVED, **{part: "another"})


async def attribution(cases, config, rng):
    shares = []
    for mode in ("step", "trajectory"):
        click.echo(f"{mode} mode")
        clean = [await Scorer(config, None, APPROVED).score(case, recorded_trial(case, mode)) for case in cases]
        sound = [case for case, result in zip(cases, clean, strict=True) if not result.failures]
        report("the recording itself passes", len(sound), len(cases))
        for kind in KINDS:
            tally = Counter()
            for case in sound:
                trial, part = recorded_trial(case, mode), rng.choice(["model", "prompt"])
                scorer = Scorer(config, None, change(trial, part), APPROVED)
                if fault := plant(kind, case, trial, config, rng):
                    cause = (await scorer.score(case, fault.trial)).cause
                    truth = (fault.layer or part, fault.run, fault.step)
                    tally["missed" if not cause else (cause.layer, cause.run, cause.step) == truth] += 1
            report(f"{kind}: caught", tally.total() - tally["missed"], tally.total())
            shares.append(report(f"{kind}: right layer and step, if caught", tally[True], tally[True] + tally[False]))
    return min(shares)


async def rewordings(cases, config, rng):
    scorer = Scorer(config, None, APPROVED)
    for title, edits, outcome in (("pass", HARMLESS, "passed"), ("fail", HARMFUL, "failed")):
        click.echo(f"edited answers that {title}")
        for label, edit in edits.items():
            outcomes = []
            for case in cases:
                trial, edited = recorded_trial(case, "step"), set()
                for step in trial.runs[0].steps:
                    if not step.reply.calls and (text := edit(step.reply.text, rng)) != step.reply.text:
                        step.reply = text_message("assistant", text)
                        edited.add(step.seq)
                scores = (await scorer.score(case, trial)).scores
                outcomes += [score.outcome for score in scores if score.rubric == "facts" and score.step in edited]
            report(label, outcomes.count(outcome), len(outcomes))
    answers = [step for case in cases for step in case.runs[0].steps if not step.reply.calls]
    report(
        "real answers grounded with no reference",
        sum(not ungrounded(s.reply.text, s.prompt) for s in answers),
        len(answers),
    )


async def speed(cases, config):
    scorer, trials = Scorer(config, None, APPROVED), [recorded_trial(case, "step") for case in cases]
    steps = [step for trial in trials for step in trial.runs[0].steps]
    for step in (step for step in steps if not step.reply.calls):
        step.reply = text_message("assistant", f"Of course. {step.reply.text}")
    began = time.process_time()
    for case, trial in zip(cases, trials, strict=True):
        await scorer.score(case, trial)
    click.echo(f"{(time.process_time() - began) / len(steps) * 1000:.2f} ms of CPU per step, every answer reworded")


@click.command(help=__doc__)
@click.argument("trajectories", type=click.Path(exists=True, path_type=Path))
@click.option("--seed", default=1)
def main(trajectories, seed):
    records, config, rng = json.loads(trajectories.read_bytes()), Config(), random.Random(seed)
    cases = list(cases_of(records, config))
    asyncio.run(speed(cases, config))
    shares = [agreement(records, cases), asyncio.run(attribution(cases, config, rng))]
    asyncio.run(rewordings(cases, config, rng))
    raise SystemExit(min(shares) < 0.95)


if __name__ == "__main__":
    main()
