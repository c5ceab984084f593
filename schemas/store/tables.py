"""The store's tables. Their columns are the fields of the records, so the two cannot drift apart."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any, Literal, get_args, get_origin

import msgspec
import pyarrow as pa
from msgspec.structs import fields

from replaygate.schemas.keys import Cipher
from replaygate.schemas.messages import Message, Part
from replaygate.schemas.run import Retrieval, Run, Step, ToolCall
from replaygate.schemas.tokens import Identifier
from replaygate.schemas.trace import Span, Trace

Row = dict[str, Any]


class Snapshot(msgspec.Struct):
    """All that the store holds of one trace."""

    trace: Trace
    run: Run | None
    """None if no agent took part in the trace."""
    identifiers: list[Identifier]
    """Of a credential among them, only the token is stored."""


_SCALARS = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_(), Message: pa.int32()}
REFERENCES = (_SCALARS[Message], pa.list_(_SCALARS[Message]))
RUN_LISTS: dict[str, type[msgspec.Struct]] = {"steps": Step, "tool_calls": ToolCall, "retrievals": Retrieval}


def _arrow_type(annotation: Any) -> pa.DataType:
    """A message is stored once in `messages`, and named elsewhere by its `seq` there."""
    if annotation in _SCALARS:
        return _SCALARS[annotation]
    if get_origin(annotation) is Literal:
        return pa.string()
    inner = _arrow_type(get_args(annotation)[0])
    return pa.list_(inner) if get_origin(annotation) is list else inner


def _columns(record: type[msgspec.Struct]) -> dict[str, pa.DataType]:
    own = (field for field in fields(record) if field.name != "trace_id" and field.name not in RUN_LISTS)
    return {field.name: _arrow_type(field.type) for field in own}


_STRINGS = pa.list_(pa.string())
_COLUMNS = {
    "runs": _columns(Run),
    **{table: _columns(record) for table, record in RUN_LISTS.items()},
    "spans": _columns(Span),
    "messages": {"seq": pa.int64(), "role": pa.string(), "parts": pa.list_(pa.struct(_columns(Part)))},
    "vault": {
        "conversation_id": pa.string(),
        **dict.fromkeys(("tokens", "kinds", "shapes"), _STRINGS),
        "sealed": pa.binary(),
        "secrets": _STRINGS,
        "characters": pa.int64(),
    },
}
SCHEMAS = {
    table: pa.schema({"trace_id": pa.string(), "revision": pa.int64(), **columns})
    for table, columns in _COLUMNS.items()
}
RUN_TABLES = ("runs", *RUN_LISTS, "messages")
TRACE_TABLES = ("spans", "messages")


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
    lists = {table: _records(tables[table], record, messages) for table, record in RUN_LISTS.items()}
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
    listed = table["parts"].combine_chunks()
    parts = map(Part, *(column.to_pylist() for column in listed.flatten().flatten()))
    messages = defaultdict(list)
    columns = table["trace_id"], table["role"], listed.value_lengths()
    for trace_id, role, count in zip(*(column.to_pylist() for column in columns), strict=True):
        messages[trace_id].append(Message(role, tuple(islice(parts, count))))
    return messages


def _records(table: pa.Table, record: type, messages: Mapping[str, list[Message]]) -> dict[str, list[Any]]:
    trace_ids, columns = table["trace_id"].to_pylist(), {}
    for name in table.schema.names[2:]:
        columns[name] = values = table[name].to_pylist()
        if table[name].type in REFERENCES:
            for at, used in enumerate(values):
                if used is not None:
                    own = messages.get(trace_ids[at], [])
                    values[at] = own[used] if type(used) is int else [own[seq] for seq in used]
    records = defaultdict(list)
    for trace_id, row in zip(trace_ids, zip(*columns.values(), strict=True), strict=True):
        records[trace_id].append(record(**dict(zip(columns, row, strict=True))))
    return records
