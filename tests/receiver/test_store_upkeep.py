import os
import pickle
import random
import subprocess
import sys
import time
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from pathlib import Path

import pytest

from replaygate.ingest import amending, compaction, importer, index, upkeep, writer
from replaygate.ingest.assembler import Assembler, write_batch
from replaygate.ingest.importer import import_files, shares_of
from replaygate.ingest.otlp import from_protobuf
from replaygate.ingest.upkeep import Upkeep
from replaygate.ingest.writer import Writer
from replaygate.schemas.config import load_config
from replaygate.schemas.store import loading
from replaygate.schemas.store.files import LocalFiles
from replaygate.schemas.store.manifest import KEPT_MANIFESTS, commit, latest
from support.otlp import START_NS, chat, request, span, tool
from support.receiver import count, eventually, on_disk, receiving, store

SECRET = "Quillfeather"
REVEALS = {"last_name": SECRET}


@pytest.fixture
def write():
    own = Writer(store(), load_config())

    def write(*spans, by=own):
        assembler = Assembler(b"key")
        assembler.add(from_protobuf("traces", request(*spans)))
        written = write_batch(by, assembler.pending)
        assert not written.failed
        return {int(trace_id, 16) for trace_id in written.spans}

    return write


def other_writer():
    return Writer(store(), load_config())


def segments():
    return latest(store().files).segments


def run_files():
    return list(Path("store/runs").glob("day=*/*.parquet"))


def once_before(monkeypatch, owner, name, action):
    """Do something just before the next call of a function, as another process might."""
    function = getattr(owner, name)

    def call(*arguments):
        monkeypatch.setattr(owner, name, function)
        action()
        return function(*arguments)

    monkeypatch.setattr(owner, name, call)


def test_a_turn_rewrites_only_the_earlier_turns_that_show_what_it_reveals(cli, write, monkeypatch):
    write(chat(1, conversation="talk-1"), chat(2, asked=f"It says {SECRET} on it", conversation="talk-1"))
    loaded, traces_at = [], amending.traces_at
    monkeypatch.setattr(amending, "traces_at", lambda *a: loaded.extend(traces := traces_at(*a)) or traces)
    assert write(chat(3, asked="Mine is ada@example.com", conversation="talk-1")) == {3} and not loaded
    assert SECRET in on_disk()
    assert write(chat(4, conversation="talk-1"), tool(4, 2, REVEALS)) == {2, 4} and len(loaded) == 1
    assert write(chat(5, asked=f"Still {SECRET}", conversation="talk-1")) == {5}
    assert write(chat(4, conversation="talk-1")) == set() and len(loaded) == 1

    tidy = Upkeep(store())
    tidy.step(0)
    assert any(segment.superseded for segment in segments())
    tidy.step(10)
    assert SECRET not in on_disk()
    assert str(cli.sql("SELECT request FROM runs", "--rehydrate")).count(SECRET) == 2


def test_a_span_that_comes_again_counts_only_with_a_later_end(cli, write):
    running, ended = chat(1, asked="running"), chat(1, asked="ended")
    running.end_time_unix_nano = 0
    assert [write(running), write(ended), write(running)] == [{1}, {1}, set()]
    assert cli.sql("SELECT request FROM runs") == [{"request": "ended"}]


def test_a_trace_that_joins_its_conversation_late_reveals_to_it(write):
    write(chat(1, asked=f"It says {SECRET} on it", conversation="talk-1"), tool(2, 2, REVEALS))
    assert write(chat(2, conversation="talk-1")) == {1, 2}
    compaction.purge(store())
    assert SECRET not in on_disk()


def test_any_split_among_writers_and_compactions_gives_the_same_store(cli, write, monkeypatch):
    spans = [chat(t, n, f"{SECRET} asks {n}", f"talk-{t % 3}") for t in range(1, 10) for n in (1, 2)]
    spans += [tool(trace, 3, REVEALS) for trace in (1, 2, 3)]
    query = "SELECT r.*, m.role, m.content FROM runs r JOIN messages m USING (trace_id) ORDER BY trace_id, m.seq"
    write(*spans)
    expected = cli.sql(query)
    monkeypatch.setenv("REPLAYGATE_STORE", str(Path("second").resolve()))
    store()

    def work(seed):
        own = other_writer()
        shuffled = random.Random(seed).sample(spans, len(spans))
        for at in range(0, len(spans), 3):
            write(*shuffled[at : at + 3], by=own)
            if seed == 0:
                compaction.compact(store())
                compaction.sweep(store(), 0)

    with ThreadPoolExecutor() as pool:
        workers, seen = [pool.submit(work, seed) for seed in range(3)], 0
        while not all(worker.done() for worker in workers):
            [row] = cli.sql("SELECT count(*) AS n, count(DISTINCT (trace_id, span_id)) AS different FROM spans")
            assert row["different"] == row["n"] >= seen
            seen = row["n"]
    assert not any(worker.result() for worker in workers)
    cli("compact")
    assert cli.sql(query) == expected and count(cli, "spans") == len(spans)
    assert SECRET not in on_disk()


def test_files_and_manifests_stay_few(cli, write):
    tidy = Upkeep(store())
    for number in range(1, upkeep.FAN_IN + 3):
        write(chat(number))
        tidy.wake()
        tidy.step(number)
    assert len(segments()) == 3 and len(list(Path("store/manifest").iterdir())) <= KEPT_MANIFESTS
    assert len(run_files()) > upkeep.FAN_IN, "a running query may still need them"
    tidy.step(2000)
    tidy.step(3000)
    assert len(run_files()) == 1 and count(cli, "runs") == upkeep.FAN_IN + 2


def test_a_run_amended_during_a_merge_is_not_doubled(cli, write, monkeypatch):
    write(chat(1))
    write(chat(2))
    once_before(monkeypatch, compaction, "commit", lambda: write(chat(1, 2)))
    assert compaction.merge(store(), segments())
    assert (count(cli, "runs"), count(cli, "spans")) == (2, 3)


def test_a_sweep_cannot_take_the_files_of_a_commit_under_way(cli, write, monkeypatch):
    once_before(monkeypatch, compaction, "commit", lambda: compaction.sweep(store(), 0))
    write(chat(1))
    assert count(cli, "runs") == len(run_files()) == 1


@pytest.mark.parametrize("landed", [False, True])
def test_a_commit_of_unknown_outcome_keeps_its_files_until_they_are_old(cli, write, monkeypatch, landed):
    def unanswered(*arguments, create=LocalFiles.create):
        if landed:
            create(*arguments)
        raise TimeoutError

    with monkeypatch.context() as patch, pytest.raises(TimeoutError):
        patch.setattr(LocalFiles, "create", unanswered)
        write(chat(1))
    assert (count(cli, "runs"), len(run_files())) == (landed, 1)
    write(chat(1))
    cli("compact")
    assert len(run_files()) == 2 - landed
    for path in Path("store").rglob("*.parquet"):
        os.utime(path, (0, 0))
    cli("compact")
    assert count(cli, "runs") == len(run_files()) == 1


def test_a_commit_that_meets_its_own_first_attempt_has_succeeded(cli, write, monkeypatch):
    create = LocalFiles.create
    monkeypatch.setattr(LocalFiles, "create", lambda *arguments: create(*arguments) and create(*arguments))
    assert write(chat(1)) == {1} and count(cli, "runs") == 1


def test_a_commit_overtaken_by_many_is_not_taken_for_done(cli, write, monkeypatch):
    def overtake():
        for _ in range(KEPT_MANIFESTS + 1):
            commit(store().files, lambda manifest: list(manifest.segments))

    once_before(monkeypatch, LocalFiles, "create", overtake)
    write(chat(1))
    assert count(cli, "runs") == 1


def test_a_new_writer_reads_no_table_of_a_large_segment_until_a_key_matches(cli, write, monkeypatch):
    monkeypatch.setattr(index, "_RUNS_WORTH_A_FILE", 3)
    write(chat(1), chat(2), chat(3))
    assert other_writer().holds([f"{2:032x}", f"{4:032x}"]) == {f"{2:032x}"}
    opened, open_file = [], LocalFiles.open
    monkeypatch.setattr(LocalFiles, "open", lambda files, name: opened.append(name) or open_file(files, name))
    assert write(chat(4), by=other_writer()) == {4} and not opened
    assert write(chat(2, 2), by=other_writer()) == {2} and count(cli, "runs") == 4


def test_many_late_spans_are_amended_in_several_commits(cli, write, monkeypatch):
    monkeypatch.setattr(writer, "_AMENDED_PER_COMMIT", 2)
    write(*(chat(number) for number in range(1, 6)))
    write(*(chat(number, 2) for number in range(1, 8)))
    assert (len(segments()), count(cli, "runs"), count(cli, "spans")) == (4, 7, 12)


@pytest.mark.parametrize("arriving", ["late spans", "a turn of each conversation", "a turn of their one conversation"])
def test_small_spans_do_not_bring_many_large_traces_into_memory_at_once(cli, write, monkeypatch, arriving):
    talks = dict.fromkeys(range(1, 13), "talk") if "one" in arriving else {n: f"talk-{n}" for n in range(1, 13)}
    for numbers in (range(1, 5), range(5, 13)):
        write(*(chat(n, asked=f"note {n} " * 1500 + SECRET * (n % 6 == 0), conversation=talks[n]) for n in numbers))
    loaded, tables_at = [], loading.tables_at

    def recording(own, places, names):
        loaded.append(len(amending.revisions_in(places)) if "messages" in names else 0)
        return tables_at(own, places, names)

    monkeypatch.setattr(amending, "_LOADED_BYTES", 25_000)
    for module in (amending, loading):
        monkeypatch.setattr(module, "tables_at", recording)
    if arriving == "late spans":
        assert write(*(tool(n, 2, REVEALS) for n in talks)) == talks.keys()
    else:
        turns = [own for n in talks for own in (chat(20 + n, conversation=talks[n]), tool(20 + n, 2, REVEALS))]
        assert write(*turns) == {6, 12, *(20 + n for n in talks)}
    compaction.purge(store())
    assert 2 <= max(loaded) <= 3 and SECRET not in on_disk()
    assert count(cli, "spans") == (24 if arriving == "late spans" else 36)


def test_compact_merges_each_day_and_drops_old_ones_beside_a_receiver(cli, write):
    now = time.time_ns()
    for number, start_ns in enumerate([START_NS, START_NS, now, now, now], 1):
        write(chat(number, asked=f"question {number}", start_ns=start_ns))
    assert "segments 2" in cli("compact").stdout and count(cli, "runs") == 5
    with receiving() as receiver:
        receiver.call(request(chat(6, start_ns=now)))
        cli("compact", "--keep-days", 2)
        eventually(lambda: receiver.metric("backlog_records") == 0)
    assert count(cli, "runs") == 4 and "question 1" not in on_disk()


class Twice(Executor):
    """As a cluster may be: it pickles each task, and runs it again elsewhere."""

    def submit(self, task, *arguments):
        future = Future()
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir("/")
            patch.delenv("REPLAYGATE_KEY_FILE")
            for _ in range(2):
                task, arguments = pickle.loads(pickle.dumps((task, arguments)))
                result = task(*arguments)
        future.set_result(result)
        return future


@pytest.mark.parametrize("way", ["processes", "cluster"])
def test_a_divided_import_joins_traces_and_conversations_across_its_shares(cli, monkeypatch, way):
    Path("in").mkdir()
    for number in range(1, 9):
        spans = chat(number, asked=f"It says {SECRET}", conversation="talk-1"), span(9 - number, 2)
        Path(f"in/{number}.pb").write_bytes(request(*spans, *[tool(8, 3, REVEALS)] * (number == 8)))
    monkeypatch.setattr(importer, "SHARE_BYTES", 1000)
    monkeypatch.setattr(importer, "_CLUSTER_SHARE_BYTES", 1000)
    monkeypatch.setattr(importer, "_cores", lambda: 2)
    executor = Twice() if way == "cluster" else None
    imported = import_files([Path("in")], store(), load_config(), executor)
    assert (imported.records, imported.skipped) == (17, [])
    assert SECRET not in on_disk()
    compaction.compact(store(), executor=executor)
    assert (count(cli, "runs"), count(cli, "spans"), len(segments())) == (8, 17, 1)


@pytest.mark.skipif(importer._cores() < 2, reason="one core needs no worker")
def test_a_killed_import_leaves_no_worker():
    store()
    with Path("large.jsonl").open("wb") as large:
        large.truncate(2 * importer.SHARE_BYTES)
    os.mkfifo("pipe")
    words = [sys.executable, "-m", "replaygate.cli", "import", "large.jsonl", "pipe"]
    # The pipe is the worker's share, and opens once the worker reads it.
    with subprocess.Popen(words, stdout=subprocess.PIPE) as process, Path("pipe").open("wb"):
        process.kill()
        process.communicate(timeout=30)  # The worker holds the output open while it lives.


def test_shares_cover_each_byte_once():
    rng = random.Random(1)
    for _ in range(200):
        sizes = {Path(str(number)): rng.choice([0, 1, rng.randrange(100)]) for number in range(rng.randint(1, 6))}
        pieces = [piece for share in shares_of(sizes, rng.randint(1, 9)) for piece in share]
        for path, size in sizes.items():
            own = [range(size + 5)[piece.start : piece.stop] for piece in pieces if piece.path == path]
            assert [at for stretch in own for at in stretch] == list(range(size + 5))


def test_a_trace_whose_root_overtook_its_spans_is_due_once_it_has_rested():
    assembler = Assembler(b"key")

    def due_after(now, *spans):
        assembler.add(from_protobuf("traces", request(*spans)), now)
        return {int.from_bytes(key) for key in assembler.take(assembler.looks_whole)}

    assert due_after(1, chat(1, 2), span(1, start_ns=START_NS + 2), span(2), chat(3, 2)) == {1}
    assert due_after(2, chat(2, 2)) == set()
    assert due_after(10, chat(4, 2)) == set()
    assert due_after(11, chat(4, 3)) == {2}
