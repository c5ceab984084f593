"""Recent traffic: what the suite no longer covers, and a fresh sample to replay."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from replaygate.replay.freezing import cases_of
from replaygate.replay.sampling import strata, uniform
from replaygate.schemas.case import Case
from replaygate.schemas.config import Config
from replaygate.schemas.errors import UserError
from replaygate.schemas.store.files import sql_string
from replaygate.schemas.store.store import Store
from replaygate.schemas.store.views import query

_DAY_NS = 86_400 * 10**9


@dataclass(frozen=True)
class Gap:
    """A kind of conversation that the gate set lacks."""

    task: str
    trajectory: str
    conversations: int
    example: str
    is_new_task: bool


@dataclass
class Traffic:
    until_ns: int
    conversations: int = 0
    gaps: list[Gap] = field(default_factory=list)
    """New tasks first, then the largest."""
    fresh: list[Case] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)


def recent_traffic(
    location: str, config: Config, gate: Sequence[Case], others: Sequence[Case], since_ns: int
) -> Traffic:
    """The sample holds nothing from before `since_ns` or from the suite, so that no conversation counts twice."""
    traffic = Traffic(since_ns)
    try:
        store = Store(location)
    except UserError as error:
        traffic.skipped.append(f"fresh traffic and coverage: {error}")
        return traffic
    # A run from a machine whose clock is ahead must not hide the real ones.
    latest = f"SELECT max(start_ns) FROM runs WHERE start_ns <= {time.time_ns()} AND ({config.drift.where})"
    [(newest,)] = query(store, config.task, lambda connection: connection.execute(latest).fetchall())
    if newest is None:
        traffic.skipped.append("fresh traffic and coverage: no run in the store matches")
        return traffic
    oldest = max(newest - int(config.drift.days * _DAY_NS), 0)
    # The condition on `day` lets the query skip whole files.
    recent = f"day >= make_timestamp({oldest // 1000})::DATE AND start_ns BETWEEN {oldest} AND {newest}"
    recent += f" AND ({config.drift.where})"
    found = strata(store, config, recent)
    tasks, covered = {case.task for case in gate}, {(case.task, case.trajectory) for case in gate}
    gaps = [Gap(*stratum, stratum[0] not in tasks) for stratum in found if stratum[:2] not in covered]
    traffic.gaps = sorted(gaps, key=lambda gap: (not gap.is_new_task, -gap.conversations))
    traffic.conversations = sum(stratum[2] for stratum in found)

    frozen = ", ".join(sql_string(run.trace_id) for case in (*gate, *others) for run in case.runs) or "''"
    unseen = f"{recent} AND start_ns > {since_ns} AND trace_id NOT IN ({frozen})"
    if not config.drift.sample:
        traffic.skipped.append("fresh traffic: `[drift] sample` is 0")
    elif not (drawn := uniform(store, config, config.drift.sample, newest, unseen)):
        traffic.skipped.append("fresh traffic: the store has no replayable conversation that is new")
    else:
        try:
            traffic.fresh, traffic.until_ns = cases_of(store, config, drawn), newest
        except UserError as error:
            traffic.skipped.append(f"fresh traffic: {error}")
    return traffic
