"""How long the reports of a large gate take to write, and the page to open and to answer a key.

uv run python benchmarks/report_page.py [--cases 2000] [--suite golden]
"""

import json
import random
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path
from statistics import median

import click
from msgspec.structs import replace

from replaygate.replay.reports.folder import write_reports
from replaygate.replay.suite import open_suite
from replaygate.schemas.scores import Cause, Score

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.browser import chromium
from support.reports import case_of, report_of, result_of, rubric_of, run_of

# Resolves once the selected case is on the screen.
SHOWN = """(id) => new Promise((done) => {
    const look = () => document.querySelector("#detail h3")?.textContent.startsWith(id)
        ? requestAnimationFrame(() => setTimeout(() => done(performance.now()))) : setTimeout(look, 2);
    look();
})"""


def made_up_case(draw):
    """Twelve tool calls, each with a kilobyte of result."""
    run = run_of(*((f"tool_{draw.randrange(12)}", {"id": draw.random()}) for _ in range(12)))
    for call in run.tool_calls:
        call.result = json.dumps([{"item": draw.randrange(10**9), "price": draw.randrange(999)} for _ in range(28)])
    return case_of("", run, task=f"task_{draw.randrange(20)}")


def replayed(case, draw):
    scores = [Score("tool_choice", "passed", step=step.seq) for step in case.runs[0].steps]
    if draw.random() < 0.7:
        return result_of(case, *scores, mode="step")
    wrong = Score("effects", "failed", "another amount", step=0, expected="refund(5)", actual="refund(50)")
    return result_of(case, wrong, *scores, mode="step", cause=Cause("prompt", 0, 0, f"cause {draw.randrange(40)}", ""))


@click.command()
@click.option("--cases", "count", default=2000)
@click.option(
    "--suite", type=click.Path(exists=True, path_type=Path), help="Repeat its cases in place of made-up ones."
)
def main(count, suite):
    draw = random.Random(0)
    source = islice(cycle(open_suite(suite).cases()), count) if suite else (made_up_case(draw) for _ in range(count))
    cases = [replace(case, id=f"{number:032x}") for number, case in enumerate(source)]
    report = report_of(cases, [replayed(case, draw) for case in cases], rubrics=[rubric_of("effects", "block", count)])
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        started = time.process_time()
        write_reports(report, Path(folder))
        path = Path(folder, "report.html")
        print(f"wrote all five files in {time.process_time() - started:.2f} s of CPU")
        print(f"report.html has {path.stat().st_size / 1e6:.1f} MB")
        opening, searching = [], []
        for _ in range(5):
            page = browser.new_page()
            page.goto(path.as_uri())
            opening.append(page.evaluate(SHOWN, ""))
            page.focus("#search")
            before = page.evaluate("performance.now()")
            page.keyboard.insert_text(cases[-1].id)
            searching.append(page.evaluate(SHOWN, cases[-1].id) - before)
            page.close()
    print(
        f"median of 5: opened with its first case in {median(opening):.0f} ms, searched in {median(searching):.0f} ms"
    )


if __name__ == "__main__":
    main()
