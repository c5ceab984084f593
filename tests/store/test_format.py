"""A store outlives the version that wrote it."""

import json
import shutil

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from replaygate.schemas.errors import UserError
from replaygate.schemas.store import parquet
from replaygate.schemas.store.loading import load_runs
from replaygate.schemas.store.manifest import latest
from replaygate.schemas.store.segments import read_table
from replaygate.schemas.store.store import FORMAT, Store, empty_file
from replaygate.schemas.store.tables import SCHEMAS
from support.frozen import FROZEN, digests
from support.shop import shop_traffic
from support.stores import run_number, store_of


def set_format(project, number):
    header = project / "store" / "store.json"
    header.write_text(json.dumps(json.loads(header.read_text()) | {"format": number}))


def rewrite(project, table, change):
    for path in (project / "store" / table).rglob("*.parquet"):
        rows = change(pq.ParquetFile(path).read())
        path.write_bytes(parquet.encoded(table, rows.schema, [rows]))


def test_the_format_goes_up_when_the_columns_change():
    for table, schema in SCHEMAS.items():
        kept = pq.read_schema(FROZEN / f"format-{FORMAT}" / "store" / empty_file(table))
        assert kept == schema, "Raise FORMAT, and run tests/store/frozen/remake.py."


@pytest.mark.parametrize("folder", sorted(FROZEN.glob("format-*")), ids=lambda folder: folder.name)
def test_a_store_of_each_format_opens_whole_and_takes_more(cli, project, folder):
    shutil.copytree(folder, project, dirs_exist_ok=True)
    expected = json.loads((project / "digests.json").read_text())
    assert any(segment.superseded for segment in latest(Store("store").files).segments)
    for _ in range(2):
        assert {view: digests(cli, view, columns) for view, columns in expected.items()} == expected
        rows = cli.sql("SELECT trace_id, model_calls FROM runs")
        runs = load_runs(Store("store"), [row["trace_id"] for row in rows])
        assert {run.trace_id: len(run.steps) for run in runs} == {row["trace_id"]: row["model_calls"] for row in rows}
        cli("compact")
    (project / "more.pb").write_bytes(shop_traffic(2, first=100))
    cli("import", "more.pb")
    assert "Froze 10 gate cases" in cli("freeze", "--size", 10).stdout


def test_columns_that_older_files_lack_read_as_their_defaults(cli, project, shop_store):
    def without_error_flags(rows):
        kind = pa.list_(pa.struct([field for field in rows["parts"].type.value_type if field.name != "is_error"]))
        return rows.set_column(rows.column_names.index("parts"), "parts", pa.array(rows["parts"].to_pylist(), kind))

    rewrite(project, "runs", lambda rows: rows.drop_columns(["traits", "terminal_state", "final_answer"]))
    rewrite(project, "tool_calls", lambda rows: rows.drop_columns(["depth", "refused"]))
    rewrite(project, "messages", without_error_flags)
    set_format(project, FORMAT - 1)
    old = cli.sql("SELECT trace_id FROM runs WHERE trajectory = 'get_order > issue_refund'")[0]["trace_id"]
    (project / "more.pb").write_bytes(shop_traffic(4, first=100))
    cli("import", "more.pb")
    counts = """SELECT count(*) AS runs, count(final_answer) AS answers, count_if(traits = []) >= 60 AS bare,
        count(terminal_state) AS states,
        (SELECT count_if(depth = 0 AND NOT refused) = count(*) FROM tool_calls) AS calls
        FROM runs"""
    for _ in range(2):
        assert cli.sql(counts) == [{"runs": 64, "answers": 4, "bare": True, "states": 64, "calls": True}]
        with duckdb.connect() as stock:
            stock.execute("SET VARIABLE store = 'store';" + (project / "store" / "views.sql").read_text())
            assert stock.sql(counts).fetchall() == [(64, 4, True, 64, True)]
        [run] = load_runs(Store("store"), [old])
        assert (run.traits, run.terminal_state, run.final_answer, run.tool_calls[0].depth) == ([], "answered", None, 0)
        assert run.steps[0].prompt[0].parts[0].is_error is False
        cli("compact")


def test_what_a_later_version_wrote_is_never_dropped(cli, project):
    store_of([run_number(1)], [run_number(2)])
    rewrite(project, "runs", lambda rows: rows.append_column("later", pa.array([7] * len(rows), pa.int64())))
    assert "upgrade" in cli("compact", status=2).stderr
    assert cli.sql("SELECT later FROM runs") == [{"later": 7}] * 2
    set_format(project, FORMAT + 1)
    assert "upgrade" in cli("runs", status=2).stderr


@pytest.mark.parametrize("lost", ["store.json", "manifest"])
def test_a_store_that_has_lost_a_part_is_not_taken_for_an_empty_one(cli, project, shop_store, shop_file, lost):
    (project / "store" / lost).rename(project / "aside")
    assert lost in cli("import", shop_file, status=2).stderr
    cli("compact", status=2)
    (project / "aside").rename(project / "store" / lost)
    assert len(cli.sql("FROM runs")) == 60


def test_a_damaged_file_is_named(cli, project):
    store_of([run_number(1)])
    [path] = (project / "store" / "runs").glob("day=*/*")
    path.write_bytes(path.read_bytes()[:-100])
    assert path.name in cli("sql", "FROM runs", status=2).stderr
    path.write_bytes(b"")
    with pytest.raises(UserError, match=f"{path.name} is damaged"):
        load_runs(Store("store"), [f"{1:032x}"])


def test_runs_are_found_among_many_row_groups_and_bulky_rows_get_small_ones(monkeypatch):
    monkeypatch.setattr(parquet, "_GROUP_BYTES", 50_000)
    runs = [run_number(number, request="x" * 2000 * (number < 100)) for number in range(3000)]
    store = store_of(runs[:100], runs[100:])
    bulky, plain = latest(store.files).segments
    assert pq.read_metadata(store.files.open(bulky.file("runs"))).num_row_groups > 3
    assert read_table(store.files, plain, "runs").num_rows == 2900
    wanted = runs[::97]
    assert load_runs(store, [run.trace_id for run in wanted]) == wanted


def test_a_read_starts_again_when_compaction_takes_its_files(cli):
    store, seen = store_of([run_number(1)], [run_number(2)]), []

    def read(manifest):
        if not seen:
            cli("compact")
        seen.append(len(manifest.segments))
        return sum(read_table(store.files, segment, "runs").num_rows for segment in manifest.segments)

    assert (store.consistently(read), seen) == (2, [2, 1])
