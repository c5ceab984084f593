import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from replaygate.ingest.receiver.journal import Journal, default_folder
from replaygate.ingest.scrubbing.databases import database_of
from replaygate.schemas import keys
from replaygate.schemas.caches import cache_folder
from replaygate.schemas.store.files import LocalFiles
from replaygate.schemas.store.store import Store
from replaygate.schemas.store.tables import identifiers_from
from support.receiver import receiving

ADA = "I'm Ada Garcia, ada@mail.org, about ORD-11111. I wrote to help@shop.com."
ADA_AGAIN = "Where is ORD-11111? Call me on +1-202-555-0143."
BOB = "I'm Bob Garcia, bob@mail.org, about ORD-22222. I wrote to help@shop.com."


def put(attributes, values):
    for key, value in values.items():
        field = "int_value" if isinstance(value, int) else "string_value"
        setattr(attributes.add(key=key).value, field, value)


def chat(number, text, span=1, **attributes):
    request = ExportTraceServiceRequest()
    spans = request.resource_spans.add().scope_spans.add().spans
    spans.add(trace_id=bytes([number]) * 16, span_id=bytes([span]) * 8, name="chat")
    spans[0].start_time_unix_nano = spans[0].end_time_unix_nano = 1_750_000_000 * 10**9 + number
    messages = json.dumps([{"role": "user", "parts": [{"type": "text", "content": text}]}])
    put(spans[0].attributes, {"gen_ai.operation.name": "chat", "gen_ai.input.messages": messages, **attributes})
    return request


@pytest.fixture
def send(cli):
    def send(*requests):
        Path("in.pb").write_bytes(b"".join(request.SerializeToString() for request in requests))
        cli("import", "in.pb")

    return send


def in_clear():
    return repr([pq.ParquetFile(path).read().to_pylist() for path in Path("store").rglob("*.parquet")])


def in_vault():
    """Every value in any file, whether or not a manifest names it."""
    rows = [row for path in Path("store/vault").rglob("*.parquet") for row in pq.ParquetFile(path).read().to_pylist()]
    return {identifier.value for row in rows for identifier in identifiers_from(row, Store("store").keys.vault)}


def requests(cli, *options):
    return [row["request"] for row in cli.sql("SELECT request FROM runs ORDER BY trace_id", *options)]


def test_every_place_and_type_is_scrubbed(send):
    nested = json.dumps(json.dumps({"to": "nested@mail.org"}))
    request = chat(
        1,
        "Hi",
        **{
            "key@mail.org": "x",
            "nested": nested,
            "paid_with": 4111111111111111,
            "request": '{"authorization_token": "hunter2"}',
        },
    )
    resource = request.resource_spans[0]
    span = resource.scope_spans[0].spans[0]
    span.name, span.status.message = "chat name@mail.org", "no status@mail.org"
    put(resource.resource.attributes, {"owner": "resource@mail.org"})
    put(resource.scope_spans[0].scope.attributes, {"owner": "scope@mail.org"})
    put(span.events.add(name="exception").attributes, {"exception.message": "event@mail.org"})
    put(span.links.add(trace_id=b"t" * 16, span_id=b"s" * 8).attributes, {"why": "link@mail.org"})
    span.attributes.add(key="list").value.array_value.values.add(string_value="array@mail.org")
    send(request)
    assert not [value for value in ("mail.org", "4111111111111111", "hunter2") if value in in_clear()]
    places = "key nested name status resource scope event link array".split()
    assert in_vault() == {"4111111111111111", *(f"{place}@mail.org" for place in places)}


def test_bytes_and_doubles_do_not_disguise_a_value(cli, send):
    request = chat(1, "I'm ada@mail.org, customer 771204.")
    attributes = request.resource_spans[0].scope_spans[0].spans[0].attributes
    attributes.add(key="sent").value.bytes_value = b"to ada@mail.org"
    attributes.add(key="subject").value.double_value = 771204
    attributes.add(key="digest").value.bytes_value = b"\xff\xfe"
    file = attributes.add(key="file").value.kvlist_value.values
    put(file, {"mime_type": "text/csv"})
    file.add(key="data").value.bytes_value = b"a,b"
    send(request)
    assert not [value for value in ("ada@", "771204") if value in in_clear()]
    [span] = cli.sql("SELECT attributes::VARCHAR AS attributes FROM spans", "--rehydrate")
    stored = json.loads(span["attributes"])
    assert (stored["sent"], stored["digest"], stored["file"]["data"]) == ("to ada@mail.org", "//4=", "YSxi")


def test_tokens_are_stable_across_restarts(cli, send):
    send(chat(1, "a@example.com"))
    send(chat(2, "b@example.com"), chat(3, "a@example.com"))
    first, other, again = requests(cli)
    assert first == again != other
    assert cli("rehydrate", input=f"{first}\r\n{other}").stdout_bytes == b"a@example.com\r\nb@example.com"


def test_tool_definitions_stay_intact(cli, send):
    about = "The order id, such as 'ORD-00001'; write to e.g. 'jane@example.com'."
    tools = [{"name": "find", "parameters": {"properties": {"user_id": {"default": "u_1234", "description": about}}}}]
    send(chat(1, "Hi", **{"gen_ai.tool.definitions": json.dumps(tools)}))
    assert "ORD-00001" in in_clear()
    assert not in_vault()


@pytest.mark.parametrize("value", ["ada@mail.org", "ADA@mail.org ", "Ada Garcia", "ORD-11111"])
def test_forget_erases_one_person(cli, send, value):
    send(chat(1, ADA), chat(2, ADA_AGAIN), chat(3, BOB))
    tokens = requests(cli)
    output = cli("forget", value).output
    assert "values 4, conversations 2" in output
    assert value not in output
    assert in_vault() == {None, "Bob", "Garcia", "bob@mail.org", "ORD-22222", "help@shop.com"}
    assert requests(cli) == tokens
    assert requests(cli, "--rehydrate")[2] == BOB


def test_late_spans_and_backfills_do_not_bring_a_person_back(cli, send):
    send(chat(1, ADA))
    tokens = requests(cli)
    cli("forget", "-", input="ada@mail.org\n")
    send(chat(1, ADA), chat(1, ADA, span=2), chat(4, ADA), chat(5, "I'm Eve Garcia."))
    assert in_vault() == {None, "Eve", "Garcia"}
    assert requests(cli)[:2] == tokens * 2
    assert "ada@" not in in_clear()


def test_forget_reaches_what_a_journal_holds(cli, send):
    send(chat(3, BOB))
    store = Store("store")
    journal = Journal(default_folder(store), store)
    journal.append(journal.frames.pack("traces", chat(1, ADA).SerializeToString()))
    journal.close()
    cli("forget", "ada@mail.org")
    assert len(requests(cli)) == 2
    assert "ada@mail.org" not in in_vault()
    assert not list(default_folder(store).glob("*.journal"))


def test_forget_and_rotation_beside_a_running_receiver(cli):
    with receiving() as client:
        client.call(chat(1, ADA).SerializeToString())
        cli("forget", "ada@mail.org")
        cli("rotate-key")
        client.call(chat(1, ADA, span=2).SerializeToString())
        client.call(chat(3, "I'm Bob Stone.").SerializeToString())
    assert in_vault() == {None, "Bob", "Stone"}


@pytest.mark.parametrize("value", ["Garcia", "nobody@mail.org"])
def test_forget_refuses_what_is_ambiguous_or_unknown(cli, send, value):
    send(chat(1, ADA), chat(3, BOB))
    assert value not in cli("forget", value, status=2).output
    cli("forget", "ada@mail.org", "--dry-run")
    assert None not in in_vault()


def test_a_value_is_still_restored_when_its_first_holder_is_forgotten(cli, send):
    send(chat(1, ADA), chat(2, BOB))
    cli("forget", "ada@mail.org")
    assert cli("rehydrate", requests(cli)[1]).stdout.strip() == BOB


def test_forget_only_one_value(cli, send):
    send(chat(1, ADA))
    cli("forget", "--only", "ada@mail.org")
    assert in_vault() == {None, "Ada", "Garcia", "ORD-11111", "help@shop.com"}


def test_rotation_changes_no_token_and_locks_out_the_old_key(cli, send, monkeypatch):
    send(chat(1, ADA))
    cli("import", "in.pb", "--store", "other")
    Path("old").write_bytes(Path("key").read_bytes())
    cli("rotate-key")
    send(chat(2, ADA))
    assert len(set(requests(cli))) == 1
    assert requests(cli, "--rehydrate", "--store", "other") == [ADA]
    assert Path("key").stat().st_mode & 0o777 == 0o600
    monkeypatch.setenv("REPLAYGATE_KEY_FILE", "old")
    assert "not this store's key" in cli("rehydrate", requests(cli)[0], status=2).output


@pytest.mark.parametrize("writes", range(3))
def test_a_rotation_that_is_cut_off_loses_nothing(cli, send, monkeypatch, writes):
    send(chat(1, ADA))
    allowed = iter(range(writes))

    def failing(write):
        def attempt(*args, **options):
            if next(allowed, None) is None:
                raise OSError("power cut")
            return write(*args, **options)

        return attempt

    with monkeypatch.context() as patch:
        patch.setattr(keys, "write_durably", failing(keys.write_durably))
        patch.setattr(LocalFiles, "write", failing(LocalFiles.write))
        cli("rotate-key", status=2)
    assert requests(cli, "--rehydrate") == [ADA]


def turn(number, *said, speaker=None):
    """One model call of a conversation in which the user and the agent speak by turns. The last text is its reply."""
    messages = [
        {"role": "assistant", "name": speaker, "parts": [{"type": "text", "content": text}]}
        if at % 2
        else {"role": "user", "parts": [{"type": "text", "content": text}]}
        for at, text in enumerate(said)
    ]
    recorded = {"gen_ai.input.messages": json.dumps(messages[:-1]), "gen_ai.output.messages": json.dumps(messages[-1:])}
    return chat(number, "", **recorded, **{"gen_ai.conversation.id": "talk"})


ASKED = ("I want a refund.", "What is your date of birth?")


DIALOGUES = {
    "next turn": [turn(1, *ASKED), turn(2, *ASKED, "3 May 1980", "Thanks.")],
    "next turn without history": [turn(1, *ASKED), turn(2, "3 May 1980", "Thanks.")],
    "after a side call": [turn(1, *ASKED), turn(2, "Suggest a title.", "Refund"), turn(3, "3 May 1980", "Thanks.")],
    "asked again": [turn(1, *ASKED, "Why?", ASKED[1], "3 May 1980", "Thanks.")],
    "answered again": [turn(1, "3 May 1980", "Sorry?", *ASKED, "3 May 1980", "Thanks.")],
    "answered late": [turn(1, *ASKED, "One moment.", "Of course.", "3 May 1980", "Thanks.")],
    "named agent": [turn(1, *ASKED, "3 May 1980", "Thanks.", speaker="refunds")],
    "wrapped": [turn(1, *ASKED, '{"channel": "web", "text": "3 May 1980"}', "Thanks.")],
    "transcript": [turn(1, f"AI: {ASKED[1]}\nHuman: 3 May 1980\nAI:", "Thanks.")],
}


@pytest.mark.parametrize("order", ["together", "apart", "apart in reverse", "together in reverse"])
@pytest.mark.parametrize("name", DIALOGUES)
def test_a_bare_answer_is_known_by_its_question(send, name, order):
    turns = DIALOGUES[name][:: -1 if "reverse" in order else 1]
    for write in [turns] if "together" in order else [[one] for one in turns]:
        send(*write)
    assert "May 1980" not in in_clear()
    assert in_vault() == {"talk", "3 May 1980"}


@pytest.mark.parametrize("step", [1, -1], ids=["stated first", "stated last"])
def test_a_credential_is_removed_from_turns_of_other_writes_and_not_kept(send, step):
    for one in [turn(1, "My password is k7!Vexq&2", "Noted."), turn(2, "Any news?", "I tried k7!Vexq&2.")][::step]:
        send(one)
    send(turn(3, "Try 'k7!Vexq&2' again", "No luck."))
    assert "Vexq" not in in_clear()
    assert in_clear().count("<secret>") >= 3
    assert in_vault() == {"talk"}


def test_what_was_forgotten_is_not_written_in_clear_by_a_later_turn(cli, send):
    record = '{"last_name": "Zorblat", "customer_id": "771204", "dob": "1975-06-04", "email": "z@mail.org"}'
    send(turn(1, record, "Shall I erase this?"))
    cli("forget", "z@mail.org")
    send(turn(2, "Yes", "Goodbye, zorblat. We have erased 771204 and 4 June 1975."))
    assert not [value for value in ("orblat", "erased 771204", "June 1975") if value in in_clear()]
    assert in_vault() <= {None, "talk"}


@pytest.mark.parametrize("value", ["k7!Vexq&2", "Zorblat"], ids=["credential", "forgotten"])
def test_a_trace_that_joins_its_conversation_late_reveals_what_only_a_hash_is_kept_of(cli, send, value):
    send(chat(1, "Hi", **{"gen_ai.conversation.id": "talk", "note": f"tried {value} today"}))
    send(chat(2, '{"last_name": "Zorblat", "email": "z@mail.org", "password": "k7!Vexq&2"}'))
    cli("forget", "z@mail.org")
    send(chat(2, "Hi", span=2, **{"gen_ai.conversation.id": "talk"}))
    assert value not in in_clear()
    assert in_vault() == {None, "talk"}


def test_the_conversation_is_the_main_agents_or_the_resources(cli, send):
    helper, main = (chat(1, "Hi", n, **{"session.id": name}) for n, name in ((1, "helper-1"), (2, "user_pii_7")))
    main.resource_spans[0].scope_spans[0].spans[0].end_time_unix_nano += 10
    put((alone := chat(2, "Hello")).resource_spans[0].resource.attributes, {"session.id": "user_pii_7"})
    send(helper, main, alone)
    assert cli.sql("SELECT DISTINCT conversation_id AS id FROM runs", "--rehydrate") == [{"id": "user_pii_7"}]
    assert "user_pii_7" not in in_clear()


def test_a_tool_definition_written_for_one_user_is_scrubbed(send):
    about = "Pays from the account of Sarah Johnson (customer_id: 771204)."
    send(chat(1, "Hi", **{"gen_ai.tool.definitions": json.dumps([{"name": "pay", "description": about}])}))
    assert in_vault() == {"Sarah", "Johnson", "771204"}


def test_a_last_question_has_no_answer(send):
    request = turn(1, "I want a refund.", "Could you please give me your user id?")
    request.resource_spans[0].scope_spans[0].spans[0].name = "call_llm"
    send(request)
    assert in_vault() == {"talk"}


def test_compiled_triggers_are_cached_and_a_damaged_cache_is_made_again():
    def ends():
        found = []
        database_of([(b"needle", 1, 0)], literal=True).scan(b"a needle", lambda _, __, end, *___: found.append(end))
        return found

    assert ends() == [8]
    [path] = cache_folder().iterdir()
    written = path.stat().st_mtime_ns
    assert (ends(), path.stat().st_mtime_ns) == ([8], written)
    size = path.write_bytes(path.read_bytes()[:100])
    assert ends() == [8]
    assert path.stat().st_size > size
