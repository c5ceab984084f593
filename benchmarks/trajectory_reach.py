"""How many real re-runs reach their end: each tau-bench trial is played against each other trial of its task.

The candidate makes all the tool calls of its trial, in order, in the first turn. A run reaches its end if every one
is answered, so this measures the tools, and not how well one trial's user fits another's questions.
TRAJECTORIES is tau-bench's gpt-4o-airline file, or part of it.
"""

import asyncio
import json
import tempfile
from collections import Counter
from itertools import permutations
from pathlib import Path

import click
from msgspec.structs import replace
from tau_cases import SCRUBBER, calls_in, case_of, records_in

from replaygate.replay.disguise import Disguise
from replaygate.replay.trajectory.replayer import TrajectoryReplayer
from replaygate.replay.trajectory.user import fits
from replaygate.schemas.config import parse_config
from replaygate.schemas.trial import Candidate

AGENT = """
import json
from replaygate.replay import ToolError, tool

SCRIPTS = json.load(open("scripts.json"))

def answer(messages):
    for name, arguments in SCRIPTS[int(messages[0]["content"])]:
        try:
            tool(name=name)(lambda **arguments: "")(**arguments)
        except ToolError:
            pass
    return "Done."
"""
SIMULATE = '[replay]\nside_effects = "simulate"\n[tools.think]\nlive = true\n[tools.calculate]\nlive = true\n'
READS = "get_user_details get_reservation_details search_direct_flight search_onestop_flight list_all_airports"
SETTINGS = {
    "defaults": "",
    "simulation, pure tools live": SIMULATE,
    "and borrowing": SIMULATE + "".join(f"[tools.{name}]\nborrow = true\n" for name in READS.split()),
}


async def measure(records: list[dict], folder: str) -> None:
    cases, real = [], {}
    for number, record in enumerate(records):
        case, values = case_of(record["traj"], number)
        cases.append(case)
        real |= values
    candidate = Candidate(mode="trajectory", agent="scripted:answer", directory=folder, rehydrate=True)
    for name, settings in SETTINGS.items():
        config, ends = parse_config(settings.encode(), name), Counter()
        for played, record in enumerate(records):
            # The candidate must not borrow from the very trial that it repeats.
            others = [number for number in range(len(records)) if number != played]
            replayer = TrajectoryReplayer(candidate, config, None, [cases[number] for number in others])
            for case in (cases[number] for number in others if records[number]["task_id"] == record["task_id"]):
                one_turn = replace(case, runs=[replace(case.runs[0], request=str(played), steps=[])])
                ends[(await replayer.replay(one_turn, 0, Disguise(one_turn, lambda: SCRUBBER, real))).end] += 1
            await replayer.close()
        click.echo(f"{name:<30}{ends['completed'] / ends.total():>6.1%} of {ends.total()}  {dict(ends)}")


def measure_fit(records: list[dict]) -> None:
    """Whether each trial's first answer may be followed by the second message of another trial's user."""
    openings = []
    for record in records:
        talk = record["traj"]
        at = [at for at, message in enumerate(talk) if message["role"] == "user"][1]
        openings.append((record["task_id"], talk[at - 1]["content"], talk[at]["content"]))
    pairs = [(own[1], *other[1:]) for own, other in permutations(openings, 2) if own[0] == other[0]]
    share = sum(fits(*pair, writes_owed=False) for pair in pairs) / len(pairs)
    click.echo(f"{'first answers that fit':<30}{share:>6.1%} of {len(pairs)}")


@click.command(help=__doc__)
@click.argument("trajectories", type=click.Path(exists=True, path_type=Path))
def main(trajectories: Path) -> None:
    records = records_in(trajectories)
    measure_fit(records)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "scripted.py").write_text(AGENT)
        Path(folder, "scripts.json").write_text(json.dumps([calls_in(record["traj"]) for record in records]))
        asyncio.run(measure(records, folder))


if __name__ == "__main__":
    main()
