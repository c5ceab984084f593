"""Turns a production incident into a case: held out now, and in the gate set from the next cycle."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec
from msgspec.structs import replace

from replaygate.ingest.scrubbing.scrubber import Scrubber
from replaygate.replay.freezing import cases_of
from replaygate.replay.rehydration import real_values
from replaygate.replay.release.ledger import record
from replaygate.replay.sampling import Drawn
from replaygate.replay.suite import INCIDENT_SUFFIX, Suite, case_files, open_suite
from replaygate.schemas.case import Case
from replaygate.schemas.config import Config
from replaygate.schemas.errors import UserError
from replaygate.schemas.expectations import Answer
from replaygate.schemas.jsontext import dumps
from replaygate.schemas.store.queries import select
from replaygate.schemas.store.store import Store
from replaygate.schemas.tokens import tokens_in
from replaygate.scoring import drafting

# Later runs of the conversation followed from the mistake, so they are no reference.
_RUNS_UP_TO = """
SELECT runs.trace_id, runs.task, runs.trajectory, runs.traits, runs.readiness
FROM runs, (FROM runs WHERE trace_id = ?) incident
WHERE runs.trace_id = incident.trace_id
    OR runs.conversation_id = incident.conversation_id AND runs.start_ns < incident.start_ns
ORDER BY runs.start_ns
"""


@dataclass(frozen=True)
class Ruling:
    """What a person decided about the run."""

    outcome: Answer | Literal["rejected", "escalated"]
    reason: str
    step: int | None = None
    safety: bool = False


def promote(store: Store, config: Config, trace_id: str, ruling: Ruling) -> Path:
    suite = open_suite(Path(config.suite.path))
    held_out = suite.cases("held-out")
    case = replace(_case_up_to(store, config, trace_id), id=trace_id + INCIDENT_SUFFIX)
    if f"gate/{case.id}.json" in suite.manifest.files:
        raise UserError(f"{trace_id} is in the gate set already; override its expectations in replaygate.toml.")

    reason, outcome = _scrubbed(store, config, case, ruling)
    at = None if ruling.step is None else (len(case.runs) - 1, ruling.step)
    if isinstance(outcome, Answer):
        expect = drafting.corrected(case, config, outcome, at)
    else:
        expect = (drafting.rejected if outcome == "rejected" else drafting.escalated)(case, config, at)
    case.expect, case.incident = replace(expect, safety=ruling.safety), reason

    # An ordinary held-out case of the same conversation would go on expecting the mistake.
    outdated = {f"held-out/{old.id}.json" for old in held_out if any(run.trace_id == trace_id for run in old.runs)}
    kept = {name: digest for name, digest in suite.manifest.files.items() if name not in outdated}
    files = case_files("held-out", [case])
    suite = Suite(suite.folder, replace(suite.manifest, files=kept)).with_files(files)
    suite.write(files)
    record(suite, "promote", f"{trace_id}: {reason}")
    return suite.folder / next(iter(files))


def _case_up_to(store: Store, config: Config, trace_id: str) -> Case:
    trace_ids, tasks, trajectories, traits, readiness = zip(
        *select(store, config.task, _RUNS_UP_TO, [trace_id])[1], strict=True
    )
    if readiness[-1] == "not_replayable":
        raise UserError(f"{trace_id} cannot be replayed; `replaygate show {trace_id[:12]}` says what it lacks.")
    trajectory = " > ".join(filter(None, trajectories))
    [case] = cases_of(store, config, [Drawn(list(trace_ids), tasks[-1], trajectory, traits[-1])])
    return case


def _scrubbed(store: Store, config: Config, case: Case, ruling: Ruling) -> tuple[str, Answer | str]:
    """People type real values into reasons and corrections. The case learns any new tokens."""
    values = real_values(store, config, [case])
    known = [replace(identifier, value=values.get(identifier.token)) for identifier in case.identifiers]
    texts = [ruling.reason, dumps(ruling.outcome)]
    changes, found = Scrubber(store.keys.token, config.scrub).scrub_texts(texts, known)
    reason, outcome = (changes.get(text, text) for text in texts)
    new = tokens_in(outcome) - {identifier.token for identifier in known}
    case.identifiers += [replace(found[token], value=None) for token in sorted(new) if token in found]
    return reason, msgspec.json.decode(outcome, type=Answer | str)
