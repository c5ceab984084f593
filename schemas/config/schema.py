"""The JSON Schema of `replaygate.toml`, for editors."""

from typing import Any

from replaygate.schemas.config import Config


def json_schema() -> dict[str, Any]:
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return dialect | Config.model_json_schema() | {"title": "replaygate.toml"}
