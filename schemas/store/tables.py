"""The store's tables. Their columns are the fields of the records, so the two cannot drift apart."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain, repeat
from typing import Any, Literal, get_args, get_origin

import msgspec
import pyarrow as pa
from msgspec.structs import astuple, fields

from replaygate.schemas.keys import Cipher
from replaygate.schemas.messages import Message, Part
from replaygate.schemas.run import Retrieval, Run, Step, ToolCall
from replaygate.schemas.texts import messages_of
from replaygate.schemas.tokens import Identifier
from replaygate.schemas.trace import Span, Trace

Row = dict[str, Any]


class Snapshot(msgspec.Struct):
    """All that the store holds of one trace."""

    trace: Trace
    run: Run | None
    """None if no agent took part in the trace."""
    identifiers: list[Identifier]


_SCALARS = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_(), Message: pa.int32()}
_RUN_LISTS: dict[str, type[msgspec.Struct]] = {"steps": Step, "tool_calls": ToolCall, "retrievals": Retrieval}


def _arrow_type(annotation: Any) -> pa.DataType:
    """A message is stored once in `messages`, and named elsewhere by its `seq` there."""
    if annotation in _SCALARS:
        return _SCALARS[annotation]
    if get_origin(annotation) is Literal:
        return pa.string()
    inner = _arrow_type(get_args(annotation)[0])
    return pa.list_(inner) if get_origin(annotation) is list else inner


def _columns(record: type[msgspec.Struct]) -> dict[str, pa.DataType]:
    own = (field for field in fields(record) if field.name != "trace_id" and field.name not in _RUN_LISTS)
    return {field.name: _arrow_type(field.type) for field in own}


_STRINGS = pa.list_(pa.string())
_COLUMNS = {
    "runs": _columns(Run),
    **{table: _columns(record) for table, record in _RUN_LISTS.items()},
    "spans": _columns(Span),
    "messages": {"seq": pa.int64(), "role": pa.string(), "parts": pa.list_(pa.struct(_columns(Part)))},
    "vault": {
        "conversation_id": pa.string(),
        **dict.fromkeys(("tokens", "kinds", "shapes"), _STRINGS),
        "sealed": pa.binary(),
    },
}
SCHEMAS = {
    table: pa.schema({"trace_id": pa.string(), "revision": pa.int64(), **columns})
    for table, columns in _COLUMNS.items()
}
RUN_TABLES = ("runs", *_RUN_LISTS, "messages")
TRACE_TABLES = ("spans", "messages")


def to_tables(snapshots: Sequence[Snapshot], first_revision: int, vault: Cipher) -> dict[str, pa.Table]:
    """Rows stand in the order of the snapshots, whose revisions count up from `first_revision`."""
    rows: dict[str, list[list[tuple[Any, ...]]]] = {table: [] for table in SCHEMAS}
    numberings: list[dict[Message | None, int | None]] = []
    for snapshot in snapshots:
        trace, run = snapshot.trace, snapshot.run
        messages = messages_of(run, trace) if run else messages_of(trace)
        numberings.append({None: None, **{message: seq for seq, message in enumerate(messages)}})
        rows["runs"].append([astuple(run)[1 : -len(_RUN_LISTS)]] if run else [])
        for table in _RUN_LISTS:
            rows[table].append(list(map(astuple, getattr(run, table, ()))))
        rows["spans"].append(list(map(astuple, trace.spans)))
        rows["messages"].append([(seq, m.role, list(map(astuple, m.parts))) for seq, m in enumerate(messages)])
        rows["vault"].append([(trace.conversation_id, *sealed(snapshot.identifiers, vault))])

    trace_ids = pa.array([snapshot.trace.trace_id for snapshot in snapshots], pa.string())
    tables = {}
    for table, groups in rows.items():
        owners = list(chain.from_iterable(map(repeat, range(len(groups)), map(len, groups))))
        arrays = [
            trace_ids.take(pa.array(owners, pa.int32())),
            pa.array([first_revision + owner for owner in owners], pa.int64()),
        ]
        columns = list(zip(*chain.from_iterable(groups), strict=True)) or [()] * len(_COLUMNS[table])
        for arrow_type, column in zip(_COLUMNS[table].values(), columns, strict=True):
            values: Sequence[Any] = column
            if arrow_type == _SCALARS[Message]:
                values = [numberings[owner][message] for owner, message in zip(owners, column, strict=True)]
            elif arrow_type == pa.list_(_SCALARS[Message]):
                pairs = zip(owners, column, strict=True)
                values = [list(map(numberings[owner].__getitem__, prompt)) for owner, prompt in pairs]
            arrays.append(pa.array(values, arrow_type))
        tables[table] = pa.Table.from_arrays(arrays, schema=SCHEMAS[table])
    return tables


def sealed(identifiers: Sequence[Identifier], vault: Cipher) -> tuple[list[str], list[str], list[str], bytes]:
    """The `tokens`, `kinds`, `shapes` and `sealed` columns of a vault row."""
    return (
        [identifier.token for identifier in identifiers],
        [identifier.kind for identifier in identifiers],
        [identifier.shape for identifier in identifiers],
        vault.seal(msgspec.msgpack.encode([identifier.value for identifier in identifiers])),
    )


def identifiers_from(row: Row, vault: Cipher) -> list[Identifier]:
    values = msgspec.msgpack.decode(vault.open(row["sealed"]))
    return list(map(Identifier, row["tokens"], row["kinds"], row["shapes"], values))


def runs_from(tables: Mapping[str, pa.Table]) -> list[Run]:
    messages = _messages(tables["messages"])
    lists = {table: _records(tables[table], record, messages) for table, record in _RUN_LISTS.items()}
    return [
        Run(**row | {table: records[row["trace_id"]] for table, records in lists.items()})
        for row in tables["runs"].drop_columns("revision").to_pylist()
    ]


def traces_from(tables: Mapping[str, pa.Table]) -> list[Trace]:
    spans = _records(tables["spans"], Span, _messages(tables["messages"]))
    return list(map(Trace, spans.keys(), spans.values()))


def texts_from(tables: Mapping[str, pa.Table]) -> dict[str, set[str]]:
    """What `texts_of` gives for each trace, without building its records."""
    spans, messages = tables["spans"], tables["messages"]
    listed = messages["parts"].combine_chunks()
    parts, holders = listed.flatten(), messages["trace_id"].take(listed.value_parent_indices())
    texts = defaultdict(set)
    for owners, columns in (
        (spans["trace_id"], spans.select(Span.TEXTS).columns),
        (holders, map(parts.field, Part.TEXTS)),
    ):
        filled = [column.to_numpy(zero_copy_only=False) for column in columns if column.null_count < len(column)]
        for trace_id, *own in zip(owners.to_numpy(), *filled, strict=True):
            texts[trace_id].update(own)
    return {trace_id: own - {None, ""} for trace_id, own in texts.items()}


def _messages(table: pa.Table) -> dict[str, list[Message]]:
    messages = defaultdict(list)
    for row in table.to_pylist():
        messages[row["trace_id"]].append(Message(row["role"], tuple([Part(**part) for part in row["parts"]])))
    return messages


def _records(table: pa.Table, record: type, messages: Mapping[str, list[Message]]) -> dict[str, list[Any]]:
    singles = [field.name for field in table.schema if field.type == _SCALARS[Message]]
    lists = [field.name for field in table.schema if pa.types.is_list(field.type)]
    records = defaultdict(list)
    for row in table.drop_columns("revision").to_pylist():
        trace_id = row.pop("trace_id")
        for name in singles:
            row[name] = None if row[name] is None else messages[trace_id][row[name]]
        for name in lists:
            row[name] = [messages[trace_id][seq] for seq in row[name]]
        records[trace_id].append(record(**row))
    return records
