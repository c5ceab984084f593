"""Freezes the suite for a release cycle."""

from dataclasses import dataclass
from pathlib import Path

from replaygate.replay.freezing import cases_of
from replaygate.replay.release.ledger import approvals, record, without_identifiers
from replaygate.replay.sampling import sample
from replaygate.replay.suite import Suite, SuiteManifest, case_files, has_suite, open_suite
from replaygate.schemas.case import Case
from replaygate.schemas.config import Config
from replaygate.schemas.errors import UserError
from replaygate.schemas.store.store import Store


@dataclass(frozen=True)
class Frozen:
    suite: Suite
    gate: list[Case]
    held_out: list[Case]


def freeze(store: Store, config: Config, size: int | None, seed: int, where: str, reason: str | None) -> Frozen:
    """Incidents that were promoted earlier join the gate set, on top of the sample."""
    folder, reason = Path(config.suite.path), (reason or "").strip()
    before = open_suite(folder) if has_suite(folder) else None
    incidents = before.incidents() if before else []
    taken = {run.trace_id for case in incidents for run in case.runs}
    drawn = sample(store, config, size, seed, where)
    gate, held_out = ([one for one in own if taken.isdisjoint(one.trace_ids)] for own in (drawn.gate, drawn.held_out))
    cases = cases_of(store, config, gate + held_out)
    frozen_gate, frozen_held_out = cases[: len(gate)] + incidents, cases[len(gate) :]

    files = case_files("gate", frozen_gate) | case_files("held-out", frozen_held_out)
    shown = without_identifiers(where, config)
    suite = Suite(folder, SuiteManifest(seed=seed, where=shown, coverage=drawn.coverage())).with_files(files)
    if before and before.hash != suite.hash and approvals(before) and not reason:
        raise UserError(f"{folder} is frozen for this release cycle; begin the next with `freeze --reason TEXT`.")
    suite.write(files)
    if reason:
        record(suite, "cycle", without_identifiers(reason, config))
    return Frozen(suite, frozen_gate, frozen_held_out)
