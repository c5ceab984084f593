"""The SQL views, for our own connections and for a stock DuckDB."""

import re
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from replaygate.schemas.errors import UserError
from replaygate.schemas.jsontext import pointer_to
from replaygate.schemas.store.files import sql_string
from replaygate.schemas.store.manifest import Manifest
from replaygate.schemas.store.store import FORMAT, Store, empty_file

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

    from replaygate.schemas.config.sample import TaskConfig

T = TypeVar("T")

VIEWS_FILE = "views.sql"
_LONGEST_ERROR = 500
_START = "make_timestamp(start_ns // 1000) AS start_time"
_SPAN = f"""trace_id, span_id, parent_span_id, name, kind, role, {_START}, start_ns, end_ns,
    (end_ns - start_ns) / 1e6 AS latency_ms, is_error, status_message, attributes, resource, scope, events, links"""
_CONTENT = "array_to_string([part.content FOR part IN parts], chr(10)) AS content"
# Taken from the file's name, so that a condition on it skips whole files.
_DAY = "try_cast(regexp_extract(filename, 'day=([^/]*)/[^/]*$', 1) AS DATE) AS day"
# `start_time` is UTC, and would be compared with `now()` in the machine's zone.
_UTC = "SET TimeZone = 'UTC';\n"

_STOCK_PRELUDE = r"""-- The views of this replaygate store as it is now. Run the script again to see newer runs.
-- Run it in the store's folder, or after: SET VARIABLE store = 'PATH';
SET VARIABLE replaygate_root = regexp_replace(rtrim(coalesce(getvariable('store'), '.'), '/'), '[[*?]', '[\0]', 'g');
SET VARIABLE replaygate_manifest = (SELECT max(parse_filename(file))
    FROM glob(getvariable('replaygate_root') || '/manifest/*.json'));
SET VARIABLE replaygate_segments = (SELECT segments FROM read_json(
    getvariable('replaygate_root') || '/manifest/' || coalesce(getvariable('replaygate_manifest'),
        error('No replaygate store here. First: SET VARIABLE store = ''PATH''')),
    columns = {segments: 'STRUCT(name VARCHAR, superseded JSON[])[]'}, maximum_object_size = 268435456));
CREATE OR REPLACE TEMP TABLE replaygate_superseded AS SELECT pair ->> 0 AS trace_id, (pair ->> 1)::BIGINT AS revision
    FROM unnest(getvariable('replaygate_segments')) segments(segment), unnest(segment.superseded) pairs(pair);
"""


def view_definitions(source: Callable[[str], str], tasks: "TaskConfig | None") -> str:
    """`source` gives the table expression that holds a table's current rows."""
    queries = {
        "runs": f"SELECT * EXCLUDE (revision) REPLACE ({_task(tasks)} AS task), {_START} FROM {source('runs')}",
        "steps": f"SELECT * EXCLUDE (revision), {_START} FROM {source('steps')}",
        "tool_calls": f"SELECT * EXCLUDE (revision) FROM {source('tool_calls')}",
        "retrievals": f"SELECT * EXCLUDE (revision) FROM {source('retrievals')}",
        "messages": f"SELECT trace_id, seq, role, {_CONTENT}, parts, day FROM {source('messages')}",
        "spans": f"SELECT {_SPAN}, day FROM {source('spans')} WHERE NOT is_log",
        "logs": f"""SELECT trace_id, parent_span_id AS span_id, name, {_START}, attributes, resource, scope, day
    FROM {source("spans")} WHERE is_log""",
    }
    return "".join(f"CREATE OR REPLACE TEMP VIEW {name} AS {query};\n" for name, query in queries.items())


@contextmanager
def connected() -> "Iterator[DuckDBPyConnection]":
    """An empty DuckDB that downloads nothing, and whose errors become one line."""
    import duckdb

    # DuckDB makes this folder only if a query outgrows memory. By default it would lie in the user's project.
    spill = Path(tempfile.gettempdir(), f"replaygate-{uuid.uuid4().hex}")
    try:
        with duckdb.connect(config={"autoinstall_known_extensions": False, "temp_directory": str(spill)}) as connection:
            connection.execute(f"{_UTC} SET enable_progress_bar = false; SET parquet_metadata_cache = true")
            yield connection
    except duckdb.Error as error:
        cause = " ".join(re.split(r"\nLINE |\sCandidate functions:", str(error))[0].split())[:_LONGEST_ERROR]
        raise UserError(f"The query failed: {cause}") from None


@contextmanager
def querying(store: Store, tasks: "TaskConfig | None", ask: "Callable[[DuckDBPyConnection], T]") -> Iterator[T]:
    """What `ask` returns, given a connection whose views show one state of the store. The connection stays open.

    If compaction removes a file meanwhile, `ask` is called again with a new one.
    """

    def read(manifest: Manifest) -> tuple[T, ExitStack]:
        with ExitStack() as stack:
            connection = stack.enter_context(connected())
            _create_views(connection, store, manifest, tasks)
            return ask(connection), stack.pop_all()

    answer, opened = store.consistently(read)
    with opened:
        yield answer


def query(store: Store, tasks: "TaskConfig | None", ask: "Callable[[DuckDBPyConnection], T]") -> T:
    with querying(store, tasks, ask) as answer:
        return answer


def _create_views(
    connection: "DuckDBPyConnection", store: Store, manifest: Manifest, tasks: "TaskConfig | None"
) -> None:
    if tasks:
        _check_rules(connection, tasks)
    root = store.files.attach(connection)
    superseded = " ".join(f"{trace_id}:{number}" for s in manifest.segments for trace_id, number in s.superseded)
    if superseded:
        connection.execute(f"""CREATE TEMP TABLE replaygate_superseded AS
            SELECT split_part(pair, ':', 1) AS trace_id, split_part(pair, ':', -1)::BIGINT AS revision
            FROM unnest(string_split({sql_string(superseded)}, ' ')) pairs(pair)""")

    def source(table: str) -> str:
        # DuckDB takes the columns from the first file.
        names = [empty_file(table), *(segment.file(table) for segment in manifest.segments)]
        paths = "[" + ", ".join(sql_string(f"{root}/{name}") for name in names) + "]"
        return _rows(table, paths, typed=store.header.format < FORMAT, superseded=bool(superseded))

    connection.execute(view_definitions(source, tasks))


def _check_rules(connection: "DuckDBPyConnection", tasks: "TaskConfig") -> None:
    import duckdb

    for rule in (rule for rule in tasks.rules if rule.request):
        try:
            connection.execute("SELECT regexp_matches('', ?)", [rule.request]).fetchall()
        except duckdb.InvalidInputException as error:
            cause = str(error).partition("Error: ")[2].partition("\n")[0]
            raise UserError(
                f"The task rule `{rule.name}` has no RE2 regular expression ({cause}); mend it in replaygate.toml."
            ) from None


def publish_views(store: Store, tasks: "TaskConfig") -> None:
    """Write the script that gives a stock DuckDB the views. It names no path, so the store can be moved."""

    def source(table: str) -> str:
        names = "['empty'] || [segment['name'] FOR segment IN getvariable('replaygate_segments')]"
        paths = f"[getvariable('replaygate_root') || '/{table}/' || stem || '.parquet'\n        FOR stem IN {names}]"
        return _rows(table, paths, typed=store.header.format < FORMAT, superseded=True)

    script = (_STOCK_PRELUDE + _UTC + view_definitions(source, tasks)).encode()
    with suppress(FileNotFoundError):
        if store.files.read(VIEWS_FILE) == script:
            return
    store.files.write(VIEWS_FILE, script)


def _rows(table: str, paths: str, *, typed: bool, superseded: bool) -> str:
    schema = f", schema = {_schema(table)}" if typed else ""
    rows = f"(SELECT *, {_DAY}\n    FROM read_parquet({paths}, hive_partitioning = false{schema}))"
    return f"(FROM {rows}\n    ANTI JOIN replaygate_superseded USING (trace_id, revision))" if superseded else rows


def _schema(table: str) -> str:
    """Today's columns, for a store whose older files lack some."""
    import duckdb

    from replaygate.schemas.store.evolution import default_of
    from replaygate.schemas.store.tables import SCHEMAS

    with duckdb.connect() as connection:
        kinds = map(str, connection.from_arrow(SCHEMAS[table].empty_table()).types)
    entries = []
    for name, kind in zip(SCHEMAS[table].names, kinds, strict=True):
        default = "NULL" if (value := default_of(table, name)) is None else sql_string(str(value))
        entries.append(f"'{name}': {{name: '{name}', type: {sql_string(kind)}, default_value: {default}}}")
    return f"MAP {{{', '.join(entries)}}}"


def _task(tasks: "TaskConfig | None") -> str:
    choices = []
    if tasks and tasks.attribute:
        pointer = sql_string(pointer_to(tasks.attribute))
        choices += [f"nullif(json_extract_string({column}, {pointer}), '')" for column in ("attributes", "resource")]
    for rule in tasks.rules if tasks else ():
        tests = []
        if rule.request:
            tests.append(f"regexp_matches(request, {sql_string(rule.request)}, 'i')")
        if rule.tool:
            tests.append(f"list_contains(string_split(trajectory, ' > '), {sql_string(rule.tool)})")
        choices.append(f"CASE WHEN {' AND '.join(tests)} THEN {sql_string(rule.name)} END")
    return f"coalesce({', '.join([*choices, 'task'])})" if choices else "task"
