"""Groups runs into the conversations that a sample is drawn from.

Traffic has far fewer kinds of run than runs, and far fewer shapes of conversation than conversations. So texts are
worked on once for each kind and shape, and the large tables hold little but numbers.
"""

from duckdb import DuckDBPyConnection

from replaygate.schemas.config import Config
from replaygate.schemas.store.files import sql_string

TRAITS = (
    *("state_change", "policy_gated", "multi_tool", "no_action"),
    *("refusal", "adversarial", "unsafe_tool_denial", "timeout_recovery"),
)
MOST_RUNS = 200
"""A case keeps the first runs of a longer conversation, such as one whose id all traffic shares."""

_KEY = "coalesce(conversation_id, trace_id)"
_REPLAYABLE = "readiness <> 'not_replayable'"
_KIND = "hash(task, trajectory, traits)"

# A conversation's id is also its random number. MD5, unlike `hash`, is the same in every version of DuckDB.
_TURNS = f"""
CREATE TEMP TABLE turns AS SELECT md5_number_lower('{{seed}}:' || {_KEY}) AS id, trace_id, start_ns, {_KIND} AS kind,
    {_REPLAYABLE} AS replayable FROM {{runs}};
CREATE TEMP TABLE kinds AS SELECT {_KIND} AS kind, *, string_split(trajectory, ' > ') AS tools
FROM (SELECT DISTINCT task, trajectory, traits FROM {{runs}});
CREATE TEMP TABLE conversations AS SELECT id, kinds, hash(kinds) AS shape FROM (
    SELECT id, [turn[2] FOR turn IN list_sort(list((start_ns, kind)))[:{MOST_RUNS}]] AS kinds
    FROM turns GROUP BY id HAVING bool_or(replayable)
)
"""
# A conversation has its last run's task, but one that the user named outranks a write, and a write outranks a read.
_SHAPES = """
CREATE TEMP TABLE shapes AS
WITH counted AS (
    SELECT shape, any_value(kinds) AS kinds, count(*) AS size, min(id) AS example FROM conversations GROUP BY shape
), marked AS (
    SELECT *, list_has_any(tools, {writes}) AS writes,
        CASE WHEN task = 'no_tool' THEN 0 WHEN task NOT IN tools THEN 3 WHEN list_contains({writes}, task) THEN 2
            ELSE 1 END AS rank
    FROM kinds
), joined AS (
    SELECT shape, size, example, arg_max(task, rank * {most_runs} + turn) AS task, bool_or(writes) AS writes,
        coalesce(string_agg(nullif(trajectory, ''), ' > ' ORDER BY turn), '') AS trajectory,
        flatten(list(traits)) AS shown
    FROM (SELECT shape, size, example, unnest(kinds) AS kind, unnest(range(len(kinds))) AS turn FROM counted)
    JOIN marked USING (kind) GROUP BY shape, size, example
), described AS (
    SELECT shape, size, example, task, trajectory, list_sort(list_distinct(
        [trait FOR trait IN shown IF trait <> 'no_action' OR trajectory = ''] || [
            CASE WHEN writes THEN 'state_change' END,
            CASE WHEN list_unique(string_split(trajectory, ' > ')) > 1 THEN 'multi_tool' END
        ]
    )) AS traits FROM joined
)
SELECT *, hash(task, trajectory) AS stratum,
    1 + 2 * ('state_change' IN traits)::INT + ('policy_gated' IN traits)::INT + ('multi_tool' IN traits)::INT AS weight
FROM described
"""


def describe_population(connection: DuckDBPyConnection, config: Config, seed: int, where: str) -> None:
    """Create `turns`, `conversations` and `shapes`, of the conversations in which a replayable run matches."""
    runs = "runs"
    if where != "true":
        connection.execute(f"CREATE TEMP TABLE wanted AS SELECT {_KEY} FROM runs WHERE {_REPLAYABLE} AND ({where}\n)")
        runs = f"runs WHERE {_KEY} IN (FROM wanted)"
    connection.execute(_TURNS.format(seed=seed, runs=runs))
    tools = connection.execute("SELECT DISTINCT unnest(tools) FROM kinds").fetchall()
    writes = ", ".join(sql_string(name) for (name,) in tools if name and config.changes_state(name))
    connection.execute(_SHAPES.format(writes=f"[{writes}]::VARCHAR[]", most_runs=MOST_RUNS))
