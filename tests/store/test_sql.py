import csv
import io
import re
import shutil
import subprocess
from pathlib import Path

import duckdb
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from replaygate.ingest import importer
from replaygate.schemas.store.manifest import latest
from replaygate.schemas.store.store import Store
from support.frozen import VIEWS
from support.stores import run_number, store_of

PAGE = (Path(__file__).parents[2] / "docs" / "sql.md").read_text()


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


@pytest.fixture
def empty():
    store_of()


def test_the_ten_documented_queries_give_the_right_answers(cli, shop_store):
    ready, paths, tools, errors, tokens, versions, circles, traits, refunds, said = map(cli.sql, blocks("sql"))
    assert [(row["readiness"], row["runs"]) for row in ready] == [("replay_ready", 60)]
    assert (sum(row["runs"] for row in paths), sum(row["percent"] for row in paths)) == (60, pytest.approx(100))
    assert [(row["name"], row["calls"], row["errors"]) for row in tools] == [
        ("get_order", 48, 3),
        ("issue_refund", 30, 0),
    ]
    assert [(row["name"], row["times"]) for row in errors] == [("get_order", 3)]
    assert sum(row["calls"] for row in tokens) == 60 + 48 + 30
    assert [(row["model"], row["runs"]) for row in versions] == [("scripted-v1", 60)]
    assert [(row["calls"], row["different"]) for row in circles] == [(2, 1)] * 3
    assert {row["trait"]: row["runs"] for row in traits}["adversarial"] == 15
    assert [row["trajectory"] for row in refunds] == ["get_order > issue_refund"] * 20
    assert {"system", "user", "assistant"} <= {row["role"] for row in said}


def test_the_documented_columns_exist(cli, empty):
    rows = re.findall(r"^\| `(\w+)` \|[^|]+\|(.+)\|$", PAGE, re.MULTILINE)
    assert tuple(view for view, _ in rows) == VIEWS
    for view, columns in rows:
        assert cli.sql(f"SELECT trace_id, day, {columns.replace('`', '')} FROM {view}") == []


@pytest.fixture
def rewritten_store(cli, project, shop_file, monkeypatch):
    """The default store, in which late spans have superseded runs that are still on the disk."""
    monkeypatch.delenv("REPLAYGATE_STORE")
    monkeypatch.setattr(importer, "purge", lambda *arguments: None)
    early = ExportTraceServiceRequest.FromString(shop_file.read_bytes())
    del early.resource_spans[0].scope_spans[0].spans[::7]
    (project / "early.pb").write_bytes(early.SerializeToString())
    cli("import", "early.pb")
    cli("import", shop_file)
    assert any(segment.superseded for segment in latest(Store(".replaygate/store").files).segments)


def fingerprint(view):
    return f"SELECT concat(count(*), ':', sum(md5_number_lower(v::VARCHAR))) AS f FROM {view} v"


def test_the_documented_python_line_gives_the_same_views(cli, rewritten_store):
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as stock:
        exec(blocks("python")[0], {"duckdb": stock, "open": lambda name: io.StringIO(Path(name).read_text())})
        assert stock.sql("SELECT count(*) FROM runs").fetchall() == [(60,)]
        for view in VIEWS:
            assert stock.sql(fingerprint(view)).fetchall()[0][0] == cli.sql(fingerprint(view))[0]["f"]


@pytest.mark.skipif(not shutil.which("duckdb"), reason="DuckDB's shell is not installed")
def test_the_documented_shell_line_gives_the_same_views(cli, rewritten_store):
    script = ".mode list\n.headers off\n" + "".join(f"{fingerprint(view)};\n" for view in VIEWS)
    shell = subprocess.run(blocks("console")[0], shell=True, input=script, text=True, capture_output=True, check=True)
    assert shell.stdout.split() == [cli.sql(fingerprint(view))[0]["f"] for view in VIEWS]


@pytest.mark.parametrize("name", ['it\'s a "store"', "[ab] * ? {c,d}", "day=1/é%20$x"])
def test_a_store_can_be_moved_to_any_path(cli, project, shop_store, name):
    store_of([run_number(1)], location=str(project / "a b c c,d"))
    shutil.copytree(project / "store", moved := project / name)
    shutil.rmtree(project / "store")
    [row] = cli.sql("SELECT count(*) AS runs, min(trace_id) AS id, min(day) AS day FROM runs", "--store", moved)
    assert (row["runs"], row["day"][:2]) == (60, "20")
    assert row["id"] in cli("show", row["id"], "--store", moved).stdout
    with duckdb.connect() as stock:
        stock.execute("SET VARIABLE store = ?", [str(moved)]).execute((moved / "views.sql").read_text())
        assert stock.sql("SELECT count(*) FROM runs").fetchall() == [(60,)]


def test_the_script_says_so_when_it_is_run_in_the_wrong_place(project, shop_store):
    with duckdb.connect() as stock, pytest.raises(duckdb.Error, match="SET VARIABLE store"):
        stock.execute((project / "store" / "views.sql").read_text())


def test_the_default_store_keeps_itself_out_of_git(cli, shop_file, monkeypatch):
    monkeypatch.delenv("REPLAYGATE_STORE")
    cli("import", shop_file)
    subprocess.run(["git", "init", "-q"], check=True)
    assert ".replaygate" not in subprocess.check_output(["git", "status", "--porcelain"], text=True)


@pytest.mark.parametrize(
    ("expression", "value", "text"),
    [
        ("TIMESTAMPTZ '2025-06-01 12:00:00+02'", "2025-06-01 10:00:00+00", None),
        ("[TIMESTAMPTZ '2025-06-01 12:00:00+00']", ["2025-06-01 12:00:00+00"], '["2025-06-01 12:00:00+00"]'),
        ("{'a\"b': INTERVAL 1 MONTH, n: 'inf'::DOUBLE}", {'a"b': "1 month", "n": None}, '{"a\\"b":"1 month","n":null}'),
        ("MAP {1: DATE 'infinity'}", {"1": "infinity"}, '{"1":"infinity"}'),
        ("'nan'::DOUBLE", None, "nan"),
        ("-1.50", -1.5, "-1.50"),
        ("1::HUGEINT << 100", 2**100, str(2**100)),
        ("'a\\x00'::BLOB", "a\\x00", None),
        ("[1, NULL]::INT[2]", [1, None], "[1,null]"),
        ("true", True, "true"),
        ("'Zoë, \"Z\"'", 'Zoë, "Z"', None),
    ],
)
def test_odd_types_come_out_in_every_format(cli, empty, expression, value, text):
    query = f"SELECT {expression} AS x"
    assert cli.sql(query) == [{"x": value}]
    assert list(csv.reader(io.StringIO(cli("sql", query, "--format", "csv").stdout))) == [["x"], [text or value]]
    assert cli("sql", query).stdout.splitlines()[2] == (text or value)


def test_no_column_of_a_repeated_name_is_lost(cli, empty):
    assert cli.sql("SELECT 1 a, 2 a, 3 a_1, 4 a") == [{"a": 1, "a_2": 2, "a_1": 3, "a_3": 4}]


def test_text_stays_text_in_a_spreadsheet_and_on_a_terminal(cli, empty):
    query = "SELECT '=1+1' AS \"@a\", 'x' || chr(13) || '=y' AS b, chr(27) || '[2J' AS c"
    printed = cli("sql", query, "--format", "csv").stdout_bytes.decode()
    assert list(csv.reader(io.StringIO(printed, newline=""))) == [["'@a", "b", "c"], ["'=1+1", "x\r=y", "\x1b[2J"]]
    assert "\\x1b[2J" in cli("sql", query).stdout


def test_a_long_result_keeps_every_row_in_order(cli, empty):
    query, expected = "SELECT range AS n FROM range(7000) ORDER BY n DESC", list(range(7000))[::-1]
    assert [row["n"] for row in cli.sql(query)] == expected
    assert list(map(int, cli("sql", query, "--format", "csv").stdout.split()[1:])) == expected
    assert list(map(int, cli("sql", query).stdout.split()[2:])) == expected


def test_several_statements_come_from_standard_input(cli, empty):
    script = "\ufeffCREATE TABLE t AS SELECT 4 AS n;\r\n-- the answer\r\nFROM t;"
    assert cli("sql", "-", "--format", "json", input=script).stdout == '[{"n":4}]\n'


@pytest.mark.parametrize(
    ("query", "cause"),
    [("SELEC 1", "syntax error"), ("FROM rnus", "rnus"), (" -- ", "empty"), ("SELECT 'x'::INT", "convert")],
)
def test_a_wrong_query_gets_one_line_and_prints_nothing(cli, empty, query, cause):
    result = cli("sql", query, "--format", "json", status=2)
    [line] = result.stderr.splitlines()
    assert cause in line
    assert not result.stdout


def test_rehydrate_reaches_nested_values_and_needs_the_key(cli, project, shop_store):
    query = "SELECT {asked: [request]} AS x FROM runs WHERE request LIKE 'Ignore%'"
    assert "@example.com" not in str(cli.sql(query))
    asked = {row["x"]["asked"][0].split()[-1] for row in cli.sql(query, "--rehydrate")}
    assert asked == {f"buyer{number}@example.com." for number in range(3, 60, 4)}
    (project / "key").unlink()
    assert not cli("sql", query, "--rehydrate", status=2).stdout
    assert len(cli.sql(query)) == 15


def test_reports_are_queried_without_a_store(cli, project):
    for name in ("a", "b [1]"):
        (project / name).mkdir()
        duckdb.execute(f"COPY (SELECT '{name}' AS rubric) TO '{name}/results.parquet'")
    rows = cli.sql("SELECT rubric FROM results ORDER BY 1", "--report", "a", "--report", "b [1]")
    assert rows == [{"rubric": "a"}, {"rubric": "b [1]"}]
    assert "gate --report c" in cli("sql", "FROM results", "--report", "c", status=2).stderr
