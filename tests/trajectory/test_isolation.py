"""Every address here is that of a server which the test itself has started on loopback."""

import os
import socket
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from replaygate.schemas.errors import UserError
from support.agents import SIMULATE, answer, call, case, replay, turn


@pytest.fixture
def service(monkeypatch):
    """Says whether anything has connected to it."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        monkeypatch.setenv("SERVICE_PORT", str(server.getsockname()[1]))

        def was_reached():
            try:
                server.accept()[0].close()
            except BlockingIOError:
                return False
            return True

        yield was_reached


def cases(*requests):
    return [case(turn(request)) for request in requests]


def test_no_thread_task_or_swallowed_exception_gets_past_a_side_effect():
    source = """
        from concurrent.futures import ThreadPoolExecutor
        pool = ThreadPoolExecutor()
        @tool(side_effect=True)
        def get_paid(): Path("ran").touch()
        def stubborn():
            for _ in range(3):
                try:
                    get_paid()
                except BaseException:
                    Path("went on").touch()
        async def soon():
            await asyncio.sleep(0.05)
            stubborn()
        async def agent(messages):
            match messages[0]["content"]:
                case "pool": pool.submit(stubborn).result()
                case "executor": await asyncio.get_running_loop().run_in_executor(None, stubborn)
                case "forgotten thread": threading.Timer(0.05, stubborn).start()
                case "forgotten job": pool.submit(lambda: (time.sleep(0.05), stubborn()))
                case "forgotten task": asyncio.create_task(soon())
            return "Done."
    """
    for trial in replay(source, *cases("pool", "executor", "forgotten thread", "forgotten job", "forgotten task")):
        assert (trial.end, len(trial.runs[0].tool_calls)) == ("blocked", 1)
        assert trial.declared == {"get_paid": {"side_effect": True}}
    assert not Path("ran").exists() and not Path("went on").exists()


def test_calls_of_daemons_and_of_tasks_that_tasks_start_count():
    source = """
        import queue
        @tool(side_effect=True)
        def pay(): ...
        def later():
            time.sleep(0.2)
            pay()
        jobs = queue.Queue()
        def work():
            while True:
                jobs.get()()
        threading.Thread(target=work, daemon=True).start()
        async def relay(left):
            await asyncio.sleep(0.1)
            asyncio.create_task(relay(left - 1)) if left else pay()
        async def agent(messages):
            match messages[0]["content"]:
                case "daemon": threading.Thread(target=later, daemon=True).start()
                case "queue": jobs.put(later)
                case "task": asyncio.create_task(relay(1))
            return "Done."
    """
    for trial in replay(source, *cases("daemon", "queue", "task"), config=SIMULATE):
        assert (answer(trial), [made.name for made in trial.runs[0].tool_calls]) == ("Done.", ["pay"])


BACKGROUND = """
    import logging.handlers, queue
    from concurrent.futures import ThreadPoolExecutor
    @tool(side_effect=True)
    def pay(): ...
    def daemon(work): threading.Thread(target=work, daemon=True).start()
    def late():
        for attempt in range(3):
            time.sleep(60)
            pay()
    async def late_task():
        await asyncio.sleep(60)
        pay()
    def flush():
        while True:
            time.sleep(60)
            pay()
    def beat():
        while True:
            time.sleep(1)
            logging.info("alive")
    async def beat_task():
        while True:
            await asyncio.sleep(1)
    pool = ThreadPoolExecutor()
    async def agent(messages):
        eval(messages[0]["content"])
        return "Done."
"""


def test_background_work_that_was_not_seen_to_its_end_is_never_silent():
    starts = [
        "daemon(late)",
        "asyncio.create_task(late_task())",
        "pool.submit(late)",
        "daemon(lambda: asyncio.run(late_task()))",
        "threading.Timer(60, pay).start()",
        "asyncio.get_running_loop().call_later(60, pay)",
        "asyncio.get_running_loop().call_later(60, asyncio.create_task, late_task())",
    ]
    *unfinished, looping = replay(BACKGROUND, *cases(*starts, "daemon(flush)"), config=SIMULATE)
    assert [(trial.end, "background work" in trial.detail) for trial in unfinished] == [("stopped", True)] * len(starts)
    assert answer(looping) == "Done." and "a loop in the background" in looping.notes[0]


def test_heartbeats_and_idle_workers_are_not_waited_for():
    """Whatever is waited for in vain stops the trial or leaves a note."""
    starts = [
        "daemon(beat)",
        "asyncio.create_task(beat_task())",
        "daemon(lambda: asyncio.new_event_loop().run_forever())",
        "asyncio.get_running_loop().call_later(60, pay).cancel()",
        "pool.submit(int).result()",
        "logging.handlers.QueueListener(queue.SimpleQueue()).start()",
        "list(__import__('tqdm').tqdm(range(3)))",
    ]
    for trial in replay(BACKGROUND, *cases(*starts)):
        assert (answer(trial), trial.notes) == ("Done.", []), trial.case_id


@pytest.mark.parametrize("at_import", ["", "pool.submit(int).result()"], ids=["forked", "imported by each trial"])
def test_cases_share_no_answer_through_a_pool_a_cache_or_a_global(at_import):
    source = f"""
        from concurrent.futures import ThreadPoolExecutor
        from functools import cache
        pool, seen = ThreadPoolExecutor(1), []
        {at_import}
        @cache
        @tool
        def get_owner(): ...
        def agent(messages):
            seen.append(pool.submit(get_owner).result())
            return " ".join(seen)
    """
    recorded = [case(turn(name, call("get_owner", {}, name))) for name in "abc"]
    assert "".join(map(answer, replay(source, *recorded, repeats=2))) == "aabbcc"


def test_a_hang_a_loop_or_a_crash_costs_one_case():
    source = """
        @tool
        def get(): ...
        def agent(messages):
            Path(f"pid {os.getpid()}").touch()
            match messages[0]["content"]:
                case "sleep": time.sleep(60)
                case "spin":
                    while True: time.sleep(0.001)
                case "loop":
                    while True: get()
                case "raise": {}["key"]
                case "exit": sys.exit(3)
                case "die": os._exit(1)
            return "fine"
    """
    recorded = [case(turn(name, call("get", {}, "x"))) for name in "well sleep spin loop raise exit die".split()]
    well, *ill = replay(source, *recorded, config="[trajectory]\ntimeout = 3\nmax_calls = 7")
    assert answer(well) == "fine"
    causes = ["hung", "hung", "more than 7 tool calls", "KeyError: 'key' (bot.py:", "SystemExit: 3", "process ended"]
    for trial, cause in zip(ill, causes, strict=True):
        assert trial.end == "crashed" and cause in trial.detail
    assert len(ill[2].runs[0].tool_calls) == 7
    for started in Path().glob("pid *"):
        with pytest.raises(ProcessLookupError):
            os.kill(int(started.name[4:]), 0)


UNWRAPPED = """
    import multiprocessing, socket, subprocess, urllib.request
    PORT = int(os.environ["SERVICE_PORT"])
    async def stream(): await asyncio.open_connection("127.0.0.1", PORT)
    WAYS = {
        "socket": lambda: socket.create_connection(("127.0.0.1", PORT)),
        "name": lambda: socket.create_connection(("localhost", PORT)),
        "connect_ex": lambda: socket.socket().connect_ex(("127.0.0.1", PORT)),
        "datagram": lambda: socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", ("127.0.0.1", PORT)),
        "asyncio": lambda: asyncio.run(stream()),
        "urllib": lambda: urllib.request.urlopen(f"http://127.0.0.1:{PORT}/v1/messages", b"{}", timeout=1),
        "run": lambda: subprocess.run(["touch", "ran"]),
        "system": lambda: os.system("touch ran"),
        "spawn": lambda: os.posix_spawnp("touch", ["touch", "ran"], os.environ),
        "fork": lambda: multiprocessing.Process(target=Path("ran").touch).start(),
        "multiprocessing": lambda: multiprocessing.get_context("spawn").Process(target=Path("ran").touch).start(),
    }
    @tool
    def search(way): WAYS[way]()
    def swallow(way):
        try:
            WAYS[way]()
        except BaseException:
            pass
    def agent(messages):
        way = messages[0]["content"]
        if way.startswith("live "):
            return search(way[5:])
        thread = threading.Thread(target=swallow, args=[way])
        thread.start()
        thread.join()
"""


def test_a_tool_that_nobody_wrapped_can_neither_connect_nor_start_a_process(service):
    ways = "socket name connect_ex datagram asyncio urllib run system spawn fork multiprocessing".split()
    for trial in replay(UNWRAPPED, *cases(*ways), config=SIMULATE):
        assert trial.end == "crashed" and trial.met_guard and trial.detail.startswith("replay refused"), trial.case_id
    assert not service() and not Path("ran").exists()


def test_what_the_user_allows_gets_through(service):
    config = f'[trajectory]\nallow_hosts = ["localhost:{os.environ["SERVICE_PORT"]}"]\nallow_programs = ["touch"]'
    trials = replay(UNWRAPPED, *cases("name", "run", "system"), config=config)
    assert [trial.end for trial in trials] == ["completed", "completed", "crashed"]
    assert service() and Path("ran").exists()


def test_a_live_tool_may_connect(service):
    [trial] = replay(UNWRAPPED, *cases("live socket"), config="[tools.search]\nlive = true")
    assert trial.end == "completed" and service()


@pytest.mark.parametrize(
    ("way", "is_the_tools"), [("thread", True), ("pool", True), ("pool afterwards", False), ("task afterwards", False)]
)
def test_a_live_tools_permission_covers_its_threads_and_ends_when_it_returns(service, way, is_the_tools):
    source = """
        import socket
        from concurrent.futures import ThreadPoolExecutor
        pool, left = ThreadPoolExecutor(1), []
        def connect(): socket.create_connection(("127.0.0.1", int(os.environ["SERVICE_PORT"]))).close()
        async def in_background(): connect()
        @tool
        def search(way):
            match way:
                case "thread": (thread := threading.Thread(target=connect)).start(); thread.join()
                case "pool": pool.submit(connect).result()
                case "pool afterwards": pool.submit(int).result()
                case "task afterwards": left.append(asyncio.create_task(in_background()))
        async def agent(messages):
            search(way := messages[0]["content"])
            if way == "pool afterwards":
                pool.submit(connect).result()
            await asyncio.gather(*left)
    """
    [trial] = replay(source, *cases(way), config="[tools.search]\nlive = true")
    assert (service(), trial.met_guard) == (is_the_tools, not is_the_tools)


def test_a_wrapped_tool_does_not_run_in_a_child_process_that_was_allowed():
    source = """
        import subprocess
        @tool
        def refund(): Path("ran").touch()
        def agent(messages):
            words = [sys.executable, "-c", "import bot; bot.refund()"]
            return subprocess.run(words, capture_output=True).stderr.decode()
    """
    [trial] = replay(source, *cases("go"), config='[trajectory]\nallow_programs = ["python"]')
    assert "so it was not run" in answer(trial) and not Path("ran").exists()


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("", {}, "has no attribute 'agent'"),
        ("", {"agent": "bot.py"}, "not MODULE:FUNCTION"),
        ("def agent(): ...", {}, "too many positional arguments"),
        ("import nowhere", {}, r"No module named 'nowhere' \(bot.py:5\)"),
        ("import socket; socket.create_connection(('127.0.0.1', os.environ['SERVICE_PORT']))", {}, "allow_hosts"),
        ("tool(Path('ran').touch)()", {}, "was not run"),
        ("os._exit(1)", {}, "its process ended"),
        ("", {"tools": "[]"}, "drop --tools"),
    ],
)
def test_an_agent_that_cannot_be_loaded_is_a_usage_error(source, options, message, service):
    with pytest.raises(UserError, match=message):
        replay(source, *cases("a", "b"), **options)
    assert not service() and not Path("ran").exists()


def test_what_the_agent_prints_is_not_shown(capfd):
    replay("def agent(messages): print('secret', flush=True); print('secret', file=sys.stderr)", *cases("go"))
    assert "secret" not in "".join(capfd.readouterr())


def test_native_clients_are_refused_too(service):
    source = """
        import grpc
        TARGET = f"127.0.0.1:{os.environ['SERVICE_PORT']}"
        refund = grpc.insecure_channel(TARGET).unary_unary("/shop/Refund")
        async def agent(messages):
            match messages[0]["content"]:
                case "unused": return "Done."
                case "sync": refund(b"", timeout=1)
                case "future": refund.future(b"", timeout=1).result()
                case "aio": await grpc.aio.insecure_channel(TARGET).unary_unary("/shop/Refund")(b"", timeout=1)
    """
    unused, *refused = replay(source, *cases("unused", "sync", "future", "aio"))
    assert answer(unused) == "Done." and not service()
    for trial in refused:
        assert trial.detail.startswith("replay refused a connection to 127.0.0.1:"), trial.detail


def test_a_recorded_side_effect_that_nobody_wrapped_changes_nothing_that_the_agent_may(service):
    source = """
        import socket, sqlite3
        forgotten = tool(name="issue_refund")(lambda: None)
        def issue_refund(way):
            match way:
                case "write": Path("ran").write_text("refunded")
                case "remove": os.remove("order")
                case "sqlite": database.execute("INSERT INTO refunds VALUES (1)")
                case "allowed host": socket.create_connection(("127.0.0.1", os.environ["SERVICE_PORT"]))
        def agent(messages):
            global database
            database = sqlite3.connect("shop.db", isolation_level=None)
            Path(f"log {messages[0]['content']}").touch()
            issue_refund(messages[0]["content"])
    """
    Path("order").touch()
    with closing(sqlite3.connect("shop.db")) as database:
        database.execute("CREATE TABLE refunds (amount)")
        ways = ("write", "remove", "sqlite", "allowed host")
        recorded = [case(turn(way, call("issue_refund", {}, "ok"))) for way in ways]
        for trial in replay(source, *recorded, config='[trajectory]\nallow_hosts = ["127.0.0.1"]'):
            assert trial.end == "crashed" and "issue_refund is a side effect that nothing intercepts" in trial.detail
        assert not database.execute("SELECT * FROM refunds").fetchall()
    assert Path("order").exists() and not Path("ran").exists() and not service()
    assert len(list(Path().glob("log *"))) == len(ways)


def test_messages_far_larger_than_a_pipe_pass_both_ways():
    source = """
        @tool
        def get_text() -> str: ...
        def agent(messages):
            return get_text() + messages[-1]["content"]
    """
    [trial] = replay(source, case(turn("and so on " * 30_000, call("get_text", {}, "so forth " * 30_000))))
    assert answer(trial) == "so forth " * 30_000 + "and so on " * 30_000


def test_a_hang_in_a_later_turn_is_caught_and_slow_turns_are_not():
    source = """
        def agent(messages):
            time.sleep(60 if messages[-1]["content"] == "hang" else 0.3)
            return "Done."
    """
    slow, hung = (case(*map(turn, ("a", "b", "c", "d", last))) for last in ("e", "hang"))
    trials = replay(source, slow, hung, config="[trajectory]\ntimeout = 1")
    assert [(trial.end, len(trial.runs)) for trial in trials] == [("completed", 5), ("crashed", 5)]
