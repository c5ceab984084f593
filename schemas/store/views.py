"""The SQL views, for our own connections and for a stock DuckDB."""

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from replaygate.schemas.errors import UserError
from replaygate.schemas.store.files import sql_string
from replaygate.schemas.store.manifest import Manifest
from replaygate.schemas.store.store import Store, empty_file

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

    from replaygate.schemas.config.sample import TaskConfig

T = TypeVar("T")

VIEWS_FILE = "views.sql"
_START = "make_timestamp(start_ns // 1000) AS start_time"
_SPAN = f"""trace_id, span_id, parent_span_id, name, kind, role, {_START}, start_ns, end_ns,
    (end_ns - start_ns) / 1e6 AS latency_ms, is_error, status_message, attributes, resource, scope, events, links"""
_CONTENT = "array_to_string([part.content FOR part IN parts], chr(10)) AS content"


def view_definitions(source: Callable[[str], str], tasks: "TaskConfig") -> str:
    """`source` gives the table expression that holds a table's current rows."""
    queries = {
        "runs": f"""SELECT * EXCLUDE (revision) REPLACE ({_task(tasks)} AS task), {_START},
    start_time::DATE AS day FROM {source("runs")}""",
        "steps": f"SELECT * EXCLUDE (revision), {_START} FROM {source('steps')}",
        "tool_calls": f"SELECT * EXCLUDE (revision) FROM {source('tool_calls')}",
        "retrievals": f"SELECT * EXCLUDE (revision) FROM {source('retrievals')}",
        "messages": f"SELECT trace_id, seq, role, {_CONTENT}, parts FROM {source('messages')}",
        "spans": f"SELECT {_SPAN} FROM {source('spans')} WHERE NOT is_log",
        "logs": f"""SELECT trace_id, parent_span_id AS span_id, name, {_START}, attributes, resource, scope
    FROM {source("spans")} WHERE is_log""",
    }
    return "".join(f"CREATE OR REPLACE VIEW {name} AS {query};\n" for name, query in queries.items())


def query(store: Store, tasks: "TaskConfig", ask: "Callable[[DuckDBPyConnection], T]") -> T:
    """Call `ask` with a connection whose views show one state of the store."""
    import duckdb

    def read(manifest: Manifest) -> T:
        superseded = [revision for segment in manifest.segments for revision in segment.superseded]
        rows = ", ".join(f"({sql_string(trace_id)}, {revision})" for trace_id, revision in superseded)

        def source(table: str) -> str:
            names = [segment.file(table) for segment in manifest.segments] or [empty_file(table)]
            scan = store.files.scan(connection, names)
            return _current(scan, f"(VALUES {rows})") if rows else scan

        with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
            connection.execute(view_definitions(source, tasks))
            return ask(connection)

    try:
        return store.consistently(read)
    except duckdb.Error as error:
        cause = " ".join(str(error).partition("\nLINE")[0].split())
        raise UserError(f"The query failed: {cause}") from None


def publish_views(store: Store, tasks: "TaskConfig") -> None:
    """Write the script that gives a stock DuckDB the views. They follow the store as it grows."""
    root = store.files.location
    columns = "{version: 'BIGINT', segments: 'STRUCT(name VARCHAR, superseded JSON[])[]'}"
    segments = f"""CREATE OR REPLACE VIEW replaygate_segments AS SELECT unnest(segments, max_depth := 2)
    FROM (FROM read_json({sql_string(root + "/manifest/*.json")}, columns = {columns},
        maximum_object_size = 268435456) ORDER BY version DESC LIMIT 1);\n"""
    superseded = """(SELECT pair ->> 0, (pair ->> 1)::BIGINT
    FROM (SELECT unnest(superseded) AS pair FROM replaygate_segments))"""

    def source(table: str) -> str:
        folder = f"{root}/{table}/"
        files = f"read_parquet({sql_string(folder + '**/*.parquet')}, hive_partitioning = false)"
        live = f"SELECT {sql_string(folder)} || name || '.parquet' FROM replaygate_segments"
        return _current(f"(SELECT * FROM {files} WHERE filename IN ({live}))", superseded)

    store.files.write(VIEWS_FILE, (segments + view_definitions(source, tasks)).encode())


def _current(rows: str, superseded: str) -> str:
    return f"(FROM {rows} ANTI JOIN {superseded} old(trace_id, revision) USING (trace_id, revision))"


def _task(tasks: "TaskConfig") -> str:
    choices = []
    if tasks.attribute:
        pointer = sql_string("/" + tasks.attribute.replace("~", "~0").replace("/", "~1"))
        choices += [f"json_extract_string({column}, {pointer})" for column in ("attributes", "resource")]
    for rule in tasks.rules:
        tests = []
        if rule.request:
            tests.append(f"regexp_matches(request, {sql_string(rule.request)}, 'i')")
        if rule.tool:
            tests.append(f"list_contains(string_split(trajectory, ' > '), {sql_string(rule.tool)})")
        choices.append(f"CASE WHEN {' AND '.join(tests) or 'true'} THEN {sql_string(rule.name)} END")
    return f"coalesce({', '.join([*choices, 'task'])})"
