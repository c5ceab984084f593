"""Reads files that were written before a column was added. The column then holds its field's default."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
from msgspec import NODEFAULT, Struct
from msgspec.structs import fields

from replaygate.schemas.errors import UserError
from replaygate.schemas.messages import Part
from replaygate.schemas.run import Retrieval, Run, Step, ToolCall
from replaygate.schemas.store.tables import SCHEMAS
from replaygate.schemas.trace import Span

# By the name of the table, or of the column, whose rows they are.
_RECORDS: dict[str, type[Struct]] = {
    "runs": Run,
    "steps": Step,
    "tool_calls": ToolCall,
    "retrievals": Retrieval,
    "spans": Span,
    "parts": Part,
}


def conformed(table: str, rows: pa.Table, columns: Sequence[str] | None = None) -> pa.Table:
    """The rows with today's columns, or with those of them that are named."""
    schema = pa.schema(map(SCHEMAS[table].field, columns)) if columns else SCHEMAS[table]
    if rows.schema == schema:
        return rows
    if not rows.num_rows:
        return schema.empty_table()
    records = _filled(table, rows.to_struct_array().combine_chunks(), pa.struct(schema))
    return pa.Table.from_struct_array(records)


def default_of(owner: str, name: str) -> Any:
    for field in fields(_RECORDS[owner]) if owner in _RECORDS else ():
        if field.name == name and field.default_factory is not NODEFAULT:
            return field.default_factory()
        if field.name == name and field.default is not NODEFAULT:
            return field.default
    return None


def _filled(owner: str, values: pa.Array, kind: pa.DataType) -> pa.Array:
    if values.type == kind:
        return values
    if pa.types.is_list(kind):
        items = _filled(owner, values.values, kind.value_type)
        return pa.ListArray.from_arrays(values.offsets, items, kind, mask=values.is_null())
    if not pa.types.is_struct(kind):
        return values.cast(kind)
    held = {field.name for field in values.type}
    if held - {field.name for field in kind}:
        # Rewriting such rows would drop what the later version recorded.
        raise UserError("A later replaygate has written to this store; upgrade this one.")
    children = [
        _filled(field.name, values.field(field.name), field.type)
        if field.name in held
        else pa.repeat(pa.scalar(default_of(owner, field.name), field.type), len(values))
        for field in kind
    ]
    return pa.StructArray.from_arrays(children, fields=list(kind))
