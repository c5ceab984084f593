"""Draws conversations from the store: seeded, stratified by task and tool trajectory."""

from dataclasses import dataclass

import duckdb

from replaygate.schemas.config import Config
from replaygate.schemas.errors import UserError
from replaygate.schemas.store.store import Store
from replaygate.schemas.store.views import query
from replaygate.scoring.power import default_cases

TRAITS = (
    *("state_change", "policy_gated", "multi_tool", "no_action"),
    *("refusal", "adversarial", "unsafe_tool_denial", "timeout_recovery"),
)
LARGEST_DEFAULT_SIZE = 500
_COVERED_SHARE = 0.9
_GATE_CASES_PER_HELD_OUT = 4

_CONVERSATIONS = """
CREATE TEMP TABLE conversations AS
WITH grouped AS (
    SELECT coalesce(conversation_id, trace_id) AS id, list(trace_id) AS trace_ids,
        arg_max(task, (task <> 'no_tool', start_ns, trace_id)) AS task,
        coalesce(string_agg(nullif(trajectory, ''), ' > ' ORDER BY start_ns, trace_id), '') AS trajectory,
        list_distinct(flatten(list(traits))) AS own
    FROM runs GROUP BY 1 HAVING bool_or(readiness <> 'not_replayable' AND ({where}))
), marked AS (
    SELECT id, trace_ids, task, trajectory, list_concat(
        [trait FOR trait IN own IF trait <> 'no_action' OR trajectory = ''],
        CASE WHEN list_has_any(string_split(trajectory, ' > '), $writes::VARCHAR[]) THEN ['state_change'] END
    ) AS traits FROM grouped
)
SELECT *, 1 + 2 * list_contains(traits, 'state_change')::INT + list_contains(traits, 'policy_gated')::INT
        + list_contains(traits, 'multi_tool')::INT AS weight,
    -- Ordering by an exponential draw over the weight samples in proportion to the weight.
    -ln((md5_number_lower($seed || id) + 1.0) / 2 ** 64) / weight AS draw
FROM marked
"""
_ORDER = """
WITH in_stratum AS (
    SELECT *, row_number() OVER (PARTITION BY task, trajectory ORDER BY draw) AS nth FROM conversations
), for_trait AS (
    SELECT arg_min(id, (nth, draw)) AS id FROM (SELECT id, nth, draw, unnest(traits) AS trait FROM in_stratum)
    GROUP BY trait
), for_task AS (SELECT arg_min(id, draw) AS id FROM conversations GROUP BY task)
SELECT trace_ids, task, trajectory, list_sort(traits) FROM in_stratum
ORDER BY id IN (FROM for_trait) DESC, id IN (FROM for_task) DESC, (nth - 1) / weight, draw LIMIT $count
"""
_STRATA_NEEDED = """
SELECT count(*) FILTER (before < $share * total), count(DISTINCT task), count(*) FROM (
    SELECT task, sum(size) OVER (ORDER BY size DESC ROWS UNBOUNDED PRECEDING) - size AS before,
        sum(size) OVER () AS total
    FROM (SELECT task, count(*) AS size FROM conversations GROUP BY task, trajectory)
)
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

    def ask(connection: duckdb.DuckDBPyConnection) -> Sample:
        tools = "SELECT DISTINCT unnest(string_split(trajectory, ' > ')) FROM (SELECT DISTINCT trajectory FROM runs)"
        writes = [name for (name,) in connection.execute(tools).fetchall() if name and config.changes_state(name)]
        connection.execute(_CONVERSATIONS.replace("{where}", where), {"writes": writes, "seed": f"{seed}:"})
        [(total,)] = connection.execute("SELECT count(*) FROM conversations").fetchall()
        if not total:
            raise UserError("No replayable run matches; `replaygate runs` says what was captured and what to change.")
        [(common, tasks, strata)] = connection.execute(_STRATA_NEEDED, {"share": _COVERED_SHARE}).fetchall()
        wanted = max(default_cases(config.gate.margin), min(max(common, tasks), LARGEST_DEFAULT_SIZE))
        gate = size or min(wanted, total - total // (_GATE_CASES_PER_HELD_OUT + 1))
        count = gate + -(-gate // _GATE_CASES_PER_HELD_OUT)
        drawn = [Drawn(*row) for row in connection.execute(_ORDER, {"count": count}).fetchall()]
        traits = "SELECT trait, count(*) FROM (SELECT unnest(traits) AS trait FROM conversations) GROUP BY 1"
        traffic = dict(connection.execute(traits).fetchall())
        return Sample(drawn[:gate], drawn[gate:], traffic | {"conversations": total, "tasks": tasks, "strata": strata})

    return query(store, config.task, ask)
