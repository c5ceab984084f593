"""The JSON Schema of `replaygate.toml`, for editors."""

import ast
import inspect
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core.core_schema import ModelSchema

from replaygate.schemas.config import Config


def json_schema() -> dict[str, Any]:
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return dialect | Config.model_json_schema(schema_generator=_Described) | {"title": "replaygate.toml"}


class _Described(GenerateJsonSchema):
    """Describes settings by their docstrings. `use_attribute_docstrings` would read them at every command's start."""

    def model_schema(self, schema: ModelSchema) -> JsonSchemaValue:
        table = super().model_schema(schema)
        for setting, meaning in _docstrings(schema["cls"]):
            table["properties"][setting]["description"] = meaning
        return table


def _docstrings(section: type) -> Iterator[tuple[str, str]]:
    [definition] = ast.parse(inspect.getsource(section)).body
    for pair in pairwise(ast.iter_child_nodes(definition)):
        match pair:
            case ast.AnnAssign(target=ast.Name(id=setting)), ast.Expr(value=ast.Constant(value=str(meaning))):
                yield setting, inspect.cleandoc(meaning)
