"""Draws conversations from the store: seeded, stratified by task and tool trajectory."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from duckdb import DuckDBPyConnection

from replaygate.replay.population import MOST_RUNS, TRAITS, describe_population
from replaygate.schemas.config import Config
from replaygate.schemas.errors import UserError
from replaygate.schemas.store.store import Store
from replaygate.schemas.store.views import query
from replaygate.scoring.power import default_cases

T = TypeVar("T")

LARGEST_DEFAULT_SIZE = 500
_COVERED_SHARE = 0.9
_GATE_CASES_PER_HELD_OUT = 4

# Ordering by an exponential draw over the weight samples in proportion to the weight.
_STRATIFIED = """
WITH draws AS (
    SELECT id, shape, stratum, weight, -ln((id + 1.0) / 2 ** 64) / weight AS draw
    FROM conversations JOIN shapes USING (shape)
), ranked AS MATERIALIZED (
    SELECT *, row_number() OVER (PARTITION BY stratum ORDER BY draw) AS nth FROM draws
), firsts AS (
    SELECT task, traits, first.* FROM shapes
    JOIN (SELECT shape, arg_min(id, draw) AS id, min(nth) AS nth, min(draw) AS draw FROM ranked GROUP BY 1) first
    USING (shape)
), for_trait AS (
    SELECT arg_min(id, (nth, draw)) AS id FROM (SELECT *, unnest(traits) AS trait FROM firsts) GROUP BY trait
), for_task AS (
    SELECT arg_min(id, draw) AS id FROM firsts
    WHERE task NOT IN (SELECT task FROM firsts SEMI JOIN for_trait USING (id)) GROUP BY task
)
SELECT id, shape, (id NOT IN (FROM for_trait), id NOT IN (FROM for_task), (nth - 1) / weight, draw) AS place
FROM ranked WHERE nth <= {count} OR id IN (FROM for_trait)
"""
_UNIFORM = "SELECT id, shape, id AS place FROM conversations"
_DRAWN = f"""
WITH chosen AS MATERIALIZED (FROM ({{order}}) ORDER BY place LIMIT {{count}}), members AS (
    SELECT id, arg_min(trace_id, (start_ns, trace_id), {MOST_RUNS}) AS trace_ids
    FROM turns SEMI JOIN chosen USING (id) GROUP BY id
)
SELECT trace_ids, task, trajectory, traits FROM chosen JOIN members USING (id) JOIN shapes USING (shape) ORDER BY place
"""
_TRAFFIC = f"""
SELECT coalesce(sum(size), 0), count(DISTINCT task), count(*), count(*) FILTER (before < {_COVERED_SHARE} * total)
FROM (
    SELECT *, sum(size) OVER (ORDER BY size DESC ROWS UNBOUNDED PRECEDING) - size AS before, sum(size) OVER () AS total
    FROM (SELECT task, sum(size) AS size FROM shapes GROUP BY task, stratum)
)
"""
_TRAITS = "SELECT trait, sum(size) FROM (SELECT size, unnest(traits) AS trait FROM shapes) GROUP BY trait"
_STRATA = """
WITH strata AS (SELECT task, trajectory, sum(size) AS size, min(example) AS id FROM shapes GROUP BY ALL)
SELECT task, trajectory, size, arg_min(trace_id, (start_ns, trace_id)) FROM strata JOIN turns USING (id)
GROUP BY ALL ORDER BY size DESC, task, trajectory
"""


@dataclass(frozen=True)
class Drawn:
    trace_ids: list[str]
    task: str
    trajectory: str
    traits: list[str]


@dataclass(frozen=True)
class Sample:
    gate: list[Drawn]
    held_out: list[Drawn]
    traffic: dict[str, int]
    """How many `conversations`, `tasks` and `strata` the traffic has, and how many conversations with each trait."""

    def coverage(self) -> dict[str, tuple[int, int]]:
        """For each key of `traffic`: how many the traffic has, and how many the gate set."""
        chosen = {
            "conversations": len(self.gate),
            "tasks": len({drawn.task for drawn in self.gate}),
            "strata": len({(drawn.task, drawn.trajectory) for drawn in self.gate}),
            **{trait: sum(trait in drawn.traits for drawn in self.gate) for trait in TRAITS},
        }
        return {key: (self.traffic.get(key, 0), count) for key, count in chosen.items()}


def sample(store: Store, config: Config, size: int | None, seed: int, where: str = "true") -> Sample:
    """Every trait and task comes first, then every stratum once, and only then any stratum again."""

    def ask(connection: DuckDBPyConnection) -> Sample:
        [(total, tasks, strata, common)] = connection.execute(_TRAFFIC).fetchall()
        if not total:
            raise UserError("No replayable run matches; `replaygate runs` says what was captured and what to change.")
        wanted = max(default_cases(config.gate.margin), min(max(common, tasks), LARGEST_DEFAULT_SIZE))
        gate = min(size or min(wanted, total - total // (_GATE_CASES_PER_HELD_OUT + 1)), total)
        drawn = _draw(connection, _STRATIFIED, gate + -(-gate // _GATE_CASES_PER_HELD_OUT))
        traffic = dict(connection.execute(_TRAITS).fetchall())
        return Sample(drawn[:gate], drawn[gate:], traffic | {"conversations": total, "tasks": tasks, "strata": strata})

    return _ask(store, config, seed, where, ask)


def uniform(store: Store, config: Config, size: int, seed: int, where: str = "true") -> list[Drawn]:
    """Every conversation is as likely as any other. Empty if none matches."""
    return _ask(store, config, seed, where, lambda connection: _draw(connection, _UNIFORM, size))


def strata(store: Store, config: Config, where: str = "true") -> list[tuple[str, str, int, str]]:
    """Each task and trajectory with its number of conversations and a trace id of one, largest first."""
    return _ask(store, config, 0, where, lambda connection: connection.execute(_STRATA).fetchall())


def _draw(connection: DuckDBPyConnection, order: str, count: int) -> list[Drawn]:
    rows = connection.execute(_DRAWN.format(order=order.format(count=count), count=count)).fetchall()
    return [Drawn(*row) for row in rows]


def _ask(store: Store, config: Config, seed: int, where: str, ask: Callable[[DuckDBPyConnection], T]) -> T:
    def described(connection: DuckDBPyConnection) -> T:
        describe_population(connection, config, seed, where)
        return ask(connection)

    return query(store, config.task, described)
